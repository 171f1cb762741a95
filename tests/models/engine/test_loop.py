import pytest
import torch
from safetensors.torch import load_file

from models.core.errors import JobError, Stopped
from models.core.validation import merged
from models.engine.losses import LossMonitor
from models.engine.model_file import build_network, load_model
from models.nets.backbones import Backbone
from models.pipeline import Scores
from models.tasks import PIPELINES
from models.tasks.classification.classification.network import Classifier
from models.tasks.classification.evaluator import Accuracy
from tests.support.jobs import Recorder

pytestmark = pytest.mark.usefixtures("confusions_found_once")

# 24 samples in batches of 8: three steps an epoch.
BASE = {"preset": "tiny", "data": {"batch_size": 8}, "train": {"epochs": 4}}
NO_BATCH_NORM = {"model": {"backbone": "test_convnext"}, "train": {"optimizer": "sgd", "epochs": 2}}


def spec(*changes, **train):
    result = BASE
    for change in (*changes, {"train": train}):
        result = merged(result, change)
    return result


def weights(done):
    return load_file(done.output / "model.safetensors")


def scripted_scores(monkeypatch, scores):
    scores = iter(scores)
    monkeypatch.setattr(Accuracy, "compute", lambda self: Scores({"top1": next(scores)}))


def test_the_tiny_preset_learns(classifier):
    assert classifier.metrics == {"top1": 1.0}


def test_a_batch_norm_that_gets_a_single_value_names_the_fix(colours):
    with pytest.raises(JobError, match=r"Raise data\.batch_size"):
        colours.run("train", spec({"data": {"batch_size": 1, "image_size": 16}}))


def test_the_seed_decides_the_weights(colours):
    first, second = (weights(colours.run("train", spec({"seed": seed}, epochs=1))) for seed in (1, 2))
    assert not torch.equal(first["linear.weight"], second["linear.weight"])


@pytest.mark.parametrize(
    ("changes", "stops"),
    [
        ({"train": {"ema": 0.9, "clip_norm": 1}, "data": {"augment": {"min_area": 0.5, "colour": 0.3}}}, [4, 6, 11]),
        ({"train": {"optimizer": "sgd", "schedule": "step", "accumulate": 2}}, [3]),
        ({"model": {"frozen": True}, "data": {"cached_views": 3}}, [5]),
        ({"train": {"head_epochs": 2, "epochs": 2}}, [4, 6, 7]),
        ({"data": {"workers": 1}}, [5]),
    ],
)
def test_stopping_anywhere_changes_nothing(colours, changes, stops):
    unbroken = colours.run("train", spec(changes))
    checkpoints = colours.folder("checkpoints")
    for stop in stops:
        with pytest.raises(Stopped):
            colours.run("train", spec(changes), heard=Recorder(stop_at_step=stop), checkpoints=checkpoints)
    resumed = colours.run("train", spec(changes), checkpoints=checkpoints)
    assert f"step {stops[-1]}." in dict(resumed.heard.events)["resumed"]
    torch.testing.assert_close(weights(resumed), weights(unbroken), rtol=0, atol=0)
    assert resumed.report["training"]["best_step"] == unbroken.report["training"]["best_step"]


def test_checkpoints_come_on_time_and_the_best_only_when_it_changed(colours, monkeypatch):
    scripted_scores(monkeypatch, [0.9, 0.1, 0.9])
    heard = colours.run("train", spec(epochs=2, checkpoint_seconds=0)).heard
    assert ["best.safetensors" in names for names in heard.checkpoints] == [False, False, True, False, False, False]


def test_a_checkpoint_leaves_out_frozen_weights(colours):
    checkpoints = colours.folder("checkpoints")
    colours.run("train", spec({"model": {"frozen": True}}, epochs=1, checkpoint_seconds=0), checkpoints=checkpoints)
    names = list(load_file(checkpoints / "latest.safetensors"))
    assert "weights/linear.weight" in names
    assert not [name for name in names if "backbone" in name]


def test_a_frozen_run_resumes_on_the_same_weights_only_whatever_their_class_is_called(colours, monkeypatch):
    frozen, checkpoints = spec({"model": {"frozen": True}}, epochs=2), colours.folder("checkpoints")
    with pytest.raises(Stopped):
        colours.run("train", frozen, heard=Recorder(stop_at_step=2), checkpoints=checkpoints)
    monkeypatch.setattr(Backbone, "_get_name", lambda self: "Renamed")
    assert "resumed" in dict(colours.run("train", frozen, checkpoints=checkpoints).heard.events)
    monkeypatch.setattr(torch, "manual_seed", lambda seed: torch.default_generator.manual_seed(seed + 1))
    with pytest.raises(JobError) as failure:
        colours.run("train", frozen, checkpoints=checkpoints)
    assert failure.value.code == "weights_changed"


def test_accumulating_two_halves_is_one_whole_batch(colours):
    whole = colours.run("train", spec(NO_BATCH_NORM))
    halves = colours.run("train", spec(NO_BATCH_NORM, {"data": {"batch_size": 4}}, accumulate=2))
    torch.testing.assert_close(weights(halves), weights(whole), atol=1e-5, rtol=1e-4)


def test_early_stopping_publishes_the_best_weights(colours, monkeypatch):
    constant = {"train": {"schedule": "constant", "warmup": 0}}
    scripted_scores(monkeypatch, [0.1, 0.5, 0.5])
    two_epochs = colours.run("train", spec(constant, epochs=2))
    scripted_scores(monkeypatch, [0.1, 0.5, 0.4, 0.3, 0.5])
    stopped = colours.run("train", spec(constant, epochs=9, patience=2))
    training = stopped.report["training"]
    assert (training["epochs"], training["best_step"], training["stopped_early"]) == (4, 6, True)
    torch.testing.assert_close(weights(stopped), weights(two_epochs), rtol=0, atol=0)


def test_the_moving_average_is_what_gets_published(colours):
    plain, averaged = (colours.run("train", spec(epochs=1, ema=ema)) for ema in (None, 0.9))
    assert plain.heard.curves["loss"] == averaged.heard.curves["loss"]
    assert not torch.equal(weights(plain)["linear.weight"], weights(averaged)["linear.weight"])


def test_a_loss_that_is_not_finite_fails_with_its_cause(colours):
    with pytest.raises(JobError, match=r"cross_entropy loss became nan at step \d.*Lower train.lr") as failure:
        colours.run("train", spec(lr=1e30, optimizer="sgd"))
    assert failure.value.code == "loss_not_finite"
    assert not list(colours.last_output.iterdir())


def memory_for(monkeypatch, samples):
    losses = Classifier.losses

    def limited(self, features, targets):
        if len(targets["classes"]) > samples:
            torch.empty(2**60, dtype=torch.uint8)
        return losses(self, features, targets)

    monkeypatch.setattr(Classifier, "losses", limited)


def test_running_out_of_memory_halves_the_batch_and_accumulates(colours, monkeypatch):
    roomy = colours.run("train", spec(NO_BATCH_NORM))
    memory_for(monkeypatch, 2)
    cramped = colours.run("train", spec(NO_BATCH_NORM))
    assert "batches of 8 now run in parts of 2" in dict(cramped.heard.events)["batch_halved"]
    torch.testing.assert_close(weights(cramped), weights(roomy), atol=1e-5, rtol=1e-4)


def test_no_memory_for_one_sample_is_a_clear_failure(colours, monkeypatch):
    memory_for(monkeypatch, 0)
    with pytest.raises(JobError, match=r"data\.image_size") as failure:
        colours.run("train", spec(NO_BATCH_NORM))
    assert failure.value.code == "out_of_memory"


def test_a_long_jobs_loss_curve_starts_dense_and_stays_small():
    watch = LossMonitor(heard := Recorder(), steps=20_000, lag=8)
    for step in range(1, 20_001):
        watch.add(step, 1, 0.1, {"only": torch.tensor(float(step))})
    watch.check()
    curve = heard.curves["loss"]
    assert list(curve)[:17] == [*range(1, 17), 18] and len(curve) < 300
    assert (curve[18], curve[20_000]) == (17.5, 19_950.5)


def test_frozen_layers_stay_as_they_were(colours, classifier):
    before = load_file(classifier.output / "model.safetensors")
    child = colours.run("train", {"train": {"epochs": 1, "frozen_layers": 0.5}}, parent=classifier)
    after = load_file(child.output / "model.safetensors")
    kept = {name.removeprefix("backbone.body.net.") for name in before if torch.equal(before[name], after[name])}
    assert {"conv1.0.weight", "bn1.weight", "layer1.0.conv1.weight"} <= kept
    assert not {"layer4.0.conv1.weight", "linear.weight"} & kept


def test_random_layers_are_not_frozen(colours):
    trained = colours.run("train", spec(epochs=1, frozen_layers=0.5))
    # A batch norm's gain starts at 1.
    assert (load_file(trained.output / "model.safetensors")["backbone.body.net.bn1.weight"] != 1).any()


@pytest.mark.parametrize(("weights", "kept"), [("default", True), (None, False)])
def test_only_a_pretrained_backbones_norms_are_frozen(classifier, weights, kept):
    config = load_model(classifier.output / "model.safetensors", PIPELINES).config
    network = build_network(config.with_settings(model={"weights": weights}, train={"frozen_norms": True}), None)
    network.train().encode({"images": 255 * torch.rand(2, 3, 32, 32)})
    assert bool(network.backbone.body.net.bn1.running_mean.any()) != kept
