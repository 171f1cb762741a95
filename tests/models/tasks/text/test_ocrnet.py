import itertools
import math

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.interpolate import RBFInterpolator

from models.core.errors import JobError
from models.data.manifest import Sample
from models.tasks.text_recognition.dataset import WordDataset
from models.tasks.text_recognition.evaluator import WordAccuracy
from models.tasks.text_recognition.ocrnet.decoders import AttentionDecoder, CtcDecoder
from models.tasks.text_recognition.ocrnet.network import TextReader
from models.tasks.text_recognition.ocrnet.rectifier import Rectifier, edge_points, spline_weights
from models.tasks.text_recognition.postprocess import decode_text, fitted
from tests.support.jobs import Yard
from tests.support.labels import write
from tests.support.views import random_view, trained_on
from tests.support.writing import word


def outputs(ids, probs=()):
    return {"ids": np.array(ids), "probs": np.array(probs)}


def test_ids_become_text():
    assert decode_text(outputs([1, 1, 0, 1, 2, 2], [0.5, 1, 0.5, 1, 1, 1]), ["a", "b"], "ctc") == {
        "text": "aab",
        "score": 0.25,
    }
    assert decode_text(outputs([2, 2, 3, 1, 0]), ["a", "b"], "attention")["text"] == "aab"


def test_word_accuracy_and_character_error_rate(words, resolved):
    evaluator = WordAccuracy(*resolved(words))
    assert evaluator.compute().metrics == {"word_accuracy": None, "cer": None}
    # Ids 1 to 4 are 1, 7, O and X. The edits: none; a swap of case; one lost and one added; everything lost.
    for truth, ids in (("17", [1, 2]), ("oX", [3, 4]), ("17OX", [2, 3, 4, 1]), ("77", [0, 0])):
        evaluator.update(Sample("a", {}, {"text": truth}), outputs(ids))
    scores = evaluator.compute()
    assert scores.metrics == {"word_accuracy": 1 / 4, "cer": 5 / 10}
    assert scores.details["per_class"]["7"] == {"precision": 1, "recall": 0.5, "support": 4}
    assert {"labelled": "o", "predicted": "O", "count": 1} in scores.details["confusions"]


def test_the_ctc_loss_sums_over_every_path_that_spells_the_text():
    torch.manual_seed(0)
    decoder, columns = CtcDecoder(8, 2), torch.randn(1, 4, 8)
    probs = decoder(columns)[0].softmax(1).tolist()
    paths = [
        path for path in itertools.product(range(3), repeat=4) if [i for i, _ in itertools.groupby(path) if i] == [2, 2]
    ]
    total = sum(math.prod(probs[step][index] for step, index in enumerate(path)) for path in paths)
    # The second text doesn't fit in four steps, and costs nothing.
    texts, lengths = torch.tensor([[1, 1, 0, 0, 0], [0, 0, 0, 0, 0]]), torch.tensor([2, 3])
    loss = decoder.loss(columns.repeat(2, 1, 1), texts, lengths, lengths)
    assert loss.item() == pytest.approx(-math.log(total) / 2 / 2, rel=1e-5)


@pytest.mark.parametrize(("texts", "padded"), [([[2, 0], [1]], 2), ([[2, 0, 1, 1, 0], [0]], 8)])
def test_the_attention_loss_is_the_mean_over_characters_and_ends_whatever_the_padding(texts, padded):
    torch.manual_seed(0)
    decoder, columns = AttentionDecoder(32, 3, depth=2, dropout=0, steps=6, max_length=5), torch.randn(2, 6, 32)
    costs = []
    for text, own in zip(texts, columns, strict=True):
        ids = [index + 2 for index in text]
        logits, _ = decoder(torch.tensor([[0, *ids]]), decoder.placed(own[None]), [])
        costs += [-row[wanted].item() for row, wanted in zip(logits[0].log_softmax(1), [*ids, 1], strict=True)]
    batch = torch.tensor([text + [0] * (padded - len(text)) for text in texts])
    loss = decoder.loss(columns, batch, torch.tensor([len(text) for text in texts]))
    assert loss.item() == pytest.approx(np.mean(costs), rel=1e-5)


def test_autocast_never_reaches_the_lstm(words, resolved):
    config, _ = resolved(words)
    network, seen = TextReader(config, None), []
    network.sequence[0].register_forward_hook(
        lambda _, given, made: seen.append((torch.is_autocast_enabled("cpu"), given[0].dtype, made[0].dtype))
    )
    with torch.autocast("cpu", torch.bfloat16):
        network({"images": torch.zeros(2, 3, *config.spec.data.image_size)})
    assert seen == [(False, torch.float32, torch.float32)]


@torch.no_grad()
def test_attention_writes_step_by_step_what_it_predicts_in_one_causal_pass():
    torch.manual_seed(0)
    decoder, columns = AttentionDecoder(32, 3, depth=2, dropout=0, steps=6, max_length=5), torch.randn(16, 6, 32)
    decoder.classify[1].bias[1] -= 0.8  # So that texts end at different steps.
    ids, probs = decoder.write(columns)
    logits, _ = decoder(torch.nn.functional.pad(ids[:, :-1], (1, 0)), decoder.placed(columns), [])
    written = ids > 0
    torch.testing.assert_close(logits.softmax(2).gather(2, ids[..., None])[..., 0][written], probs[written])
    after_the_end = (ids == 1).cumsum(1) - (ids == 1).int() > 0
    assert after_the_end.any() and written[:, 2].any()
    assert torch.equal(after_the_end, ~written)


def test_the_spline_is_scipys():
    torch.manual_seed(0)
    points, at = edge_points(10), 2 * torch.rand(50, 2) - 1
    moved = points + 0.2 * torch.randn(10, 2)
    wanted = RBFInterpolator(points.numpy(), moved.numpy(), kernel="thin_plate_spline")(at.numpy())
    np.testing.assert_allclose(spline_weights(points, at) @ moved, wanted, atol=1e-5)


@torch.no_grad()
def test_the_rectifier_starts_as_no_change_and_follows_its_points():
    rectifier, images = Rectifier((16, 40), 6).eval(), 255 * torch.rand(2, 3, 16, 40)
    torch.testing.assert_close(rectifier(images), images, atol=0.01, rtol=0)
    rectifier.shifts.bias[::2] = 3 * 2 / 40
    torch.testing.assert_close(rectifier(images)[..., :-3], images[..., 3:], atol=0.01, rtol=0)


def test_padding_keeps_a_narrow_images_shape_and_squeezes_a_wide_one():
    image = Image.fromarray(np.repeat([[0] * 4 + [200] * 4], 4, 0).astype(np.uint8)).convert("RGB")
    assert fitted(image, {"height": 4, "width": 12, "resize": "pad"})[0, 0].tolist() == [0] * 4 + [200] * 8
    assert fitted(image, {"height": 4, "width": 6, "resize": "pad"}).shape == (3, 4, 6)


@pytest.mark.parametrize("fit", [{}, {"resize": "pad", "image_size": [32, 256]}])
@pytest.mark.parametrize(("augment", "same"), [(None, True), ({}, False)])
def test_augmentation_is_repeatable_and_can_be_switched_off(words, resolved, augment, same, fit):
    config, dataset = resolved(words, preset="fast", data={"augment": augment} | fit)
    task_dataset, sample = WordDataset(config, dataset), dataset.split("train")[0]
    views = [random_view(task_dataset, sample, 0) for _ in range(2)] + task_dataset.views(sample)
    first, again, plain = (trained_on(task_dataset, sample, view)[0]["images"] for view in views)
    assert torch.equal(first, again)
    # A small image is enlarged on the device, which doesn't round as Pillow does.
    assert ((first - plain).abs().max() <= 1) == same


@pytest.fixture
def long_labels(tmp_path):
    labels = {"fits.png": "ab" * 13, "long.png": "ab" * 15, "doubled.png": "a" * 14}
    listed = "".join(f"{name}\t{text}\n" for name, text in labels.items())
    files = {name: word("1", name) for name in [*labels, "v.png"]} | {"train.txt": listed, "val.txt": "v.png\ta\n"}
    write(tmp_path / "data", files)
    return Yard(tmp_path / "yard", tmp_path / "data", "text_recognition")


@pytest.mark.parametrize(
    ("spec", "named", "fix"),
    [
        ({"data": {"image_size": [32, 104]}}, ["doubled.png", "long.png"], "a width of 120"),
        ({"model": {"decoder": "attention", "max_length": 26}}, ["long.png"], "model.max_length"),
    ],
)
def test_labels_that_are_too_long_are_named_before_training(long_labels, spec, named, fix):
    with pytest.raises(JobError, match=fix) as failure:
        long_labels.run("train", {"preset": "tiny"} | spec)
    assert failure.value.code == "label_too_long"
    assert [name for name in ("doubled.png", "fits.png", "long.png") if name in failure.value.message] == named


@pytest.mark.parametrize("backbone", ["text_tiny", "test_resnet"])
def test_the_chosen_width_has_a_step_for_every_character(long_labels, resolved, backbone):
    config, _ = resolved(long_labels, model={"backbone": backbone})
    ids = TextReader(config, None)({"images": torch.zeros(2, 3, *config.spec.data.image_size)})["ids"]
    assert (config.spec.data.image_size, ids.shape) == ((32, 160), (2, 40))


def test_a_reader_with_convolutions_for_context_exports_without_loops_or_branches(words):
    trained = words.run("train", {"preset": "tiny", "model": {"context": "convolution", "depth": 2}})
    exported = words.run("export", parent=trained)
    assert exported.metrics["word_accuracy"] >= 0.75
    assert not {"LSTM", "If", "Resize", "BatchNormalization"} & set(exported.report["operators"])


@pytest.mark.parametrize("model", [{}, {"decoder": "attention", "rectifier": True}], ids=["ctc", "rectified attention"])
def test_the_exported_file_reads_new_words(words, model):
    trained = words.run("train", {"preset": "tiny", "model": model, "data": {"resize": "pad"}})
    exported = words.run("export", parent=trained)
    assert exported.metrics["word_accuracy"] >= 0.75
    assert ("GridSample" in exported.report["operators"]) == bool(model)
