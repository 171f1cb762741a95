"""The batched augmentation, against Pillow and against what can be seen in its own output."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from models.core.cache_entries import Room
from models.core.config import ModelConfig
from models.core.resolution import complete_spec
from models.data.augmentation.colours import restyled
from models.data.augmentation.draws import Augmented, Look, Pane, Recipe, View, draw
from models.data.augmentation.pictures import Picture, PictureCache
from models.data.dataset import Dataset
from models.data.manifest import File, Sample
from models.data.pixels import stretch
from models.engine.batches import Feed
from models.engine.device import Device
from models.engine.meter import Meter
from models.engine.plan import Plan
from models.pipeline import load_pipeline
from models.tasks import PIPELINES
from tests.support.jobs import Recorder
from tests.support.views import batch_of, mirrored, random_view, trained_on

PAINTS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}


def task_dataset_of(pipeline, images, **data):
    entry = PIPELINES[pipeline]
    spec = entry.spec.model_validate(complete_spec(entry, "train", {"preset": "tiny", "data": data}).spec)
    dataset = SimpleNamespace(picture=lambda sample: images[sample.key], scaled_to=lambda _: dataset, prefetch=iter)
    dataset.region = lambda sample, window: images[sample.key].crop(window)
    return load_pipeline(PIPELINES[pipeline]).task_dataset(
        ModelConfig(PIPELINES[pipeline], spec, list(PAINTS)), dataset
    )


def sample_of(key, image, label):
    return Sample(key, {"image": File(key, key.encode().hex().ljust(64, "0"), 0, *image.size)}, label, "train")


def noise(size):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8))


@pytest.mark.parametrize(("size", "rounding"), [((97, 61), 0), ((32, 24), 0), ((13, 9), 1)])
def test_without_augmentation_training_sees_what_predictions_do(size, rounding):
    image = noise(size)
    task_dataset, sample = (
        task_dataset_of("classification", {"a": image}, image_size=[24, 32]),
        sample_of("a", image, None),
    )
    wanted = stretch(image, 24, 32).astype(float)
    plain = Augmented((Pane.plain(sample, View((0, 0, *size))),))
    np.testing.assert_allclose(trained_on(task_dataset, sample, plain)[0]["images"], wanted, atol=rounding + 1e-3)
    turned = trained_on(task_dataset, sample, mirrored(sample, (0, 0, *size)))[0]["images"]
    np.testing.assert_allclose(turned, wanted[..., ::-1], atol=rounding + 1e-3)


def test_any_affine_map_gives_pillows_pixels():
    image = noise((40, 40))
    task_dataset, sample = task_dataset_of("classification", {"a": image}, image_size=40), sample_of("a", image, None)
    recipe = Recipe(flip=0.5, min_area=0.3, stretch=1.5, margin=0.2, rotate=180, warp=0.2, shift=0.1, scale=0.3)
    for seed in range(10):
        view = draw([(sample, View((0, 0, 40, 40)))], recipe, np.random.default_rng(seed))
        in_pixels = np.divide(view.panes[0].matrix, [40, 40, 1] * 2).tolist()
        wanted = image.transform((40, 40), Image.Transform.AFFINE, in_pixels, Image.Resampling.BILINEAR)
        got = trained_on(task_dataset, sample, view)[0]["images"].permute(1, 2, 0)
        np.testing.assert_allclose(got, np.asarray(wanted), atol=1.01)


def test_a_crop_keeps_its_share_of_the_area_and_its_anchor():
    recipe, rng, areas = Recipe(min_area=0.1), np.random.default_rng(0), []
    for _ in range(2000):
        view = draw([(None, View((0, 0, 200, 100), anchor=(150, 30)))], recipe, rng)
        left, top, right, bottom = np.round(view.panes[0].reach, 6)
        assert 0 <= left < 150 < right <= 200 and 0 <= top < 30 < bottom <= 100
        areas.append((right - left) * (bottom - top) / 20_000)
    assert 0.1 <= min(areas) < 0.12 and max(areas) > 0.98 and np.mean(areas) == pytest.approx(0.55, abs=0.02)


def test_each_image_of_a_batch_gets_its_own_colours():
    image, factors = noise((11, 9)), [(1.0, 1.0, 1.0), (1.3, 0.7, 1.0), (0.6, 1.4, 0.2)]
    pixels = torch.tensor(np.asarray(image)).permute(2, 0, 1).float().expand(3, -1, -1, -1)
    got = restyled(pixels, torch.tensor([Look(*each) for each in factors]), Recipe(colour=0.5))
    for own, (brightness, contrast, saturation) in zip(got, factors, strict=True):
        wanted = ImageEnhance.Contrast(ImageEnhance.Brightness(image).enhance(brightness)).enhance(contrast)
        wanted = ImageEnhance.Color(wanted).enhance(saturation)
        np.testing.assert_allclose(own.permute(1, 2, 0), np.asarray(wanted), atol=3)


def test_blur_gamma_noise_and_erasing_each_touch_only_their_own_image():
    image = Image.new("RGB", (64, 32), (51, 51, 51))
    image.paste((204, 204, 204), (20, 8, 44, 24))
    pixels = torch.tensor(np.asarray(image)).permute(2, 0, 1).float()
    looks = [Look(), Look(blur=2 / 32), Look(gamma=2), Look(noise=0.05), Look(erased_right=0.25, erased_bottom=0.5)]
    recipe = Recipe(blur=0.1, ink=2, noise=0.1, erase=1)
    same, blurred, darker, grainy, erased = restyled(pixels.expand(5, -1, -1, -1), torch.tensor(looks), recipe)
    torch.testing.assert_close(same, pixels)
    np.testing.assert_allclose(blurred[0], np.asarray(image.filter(ImageFilter.GaussianBlur(2)))[..., 0], atol=3)
    assert [darker[0, 0, 0], darker[0, 16, 32]] == pytest.approx([10.2, 163.2], abs=0.01)
    assert (grainy - pixels).std() == pytest.approx(0.05 * 153, rel=0.05)
    mean = 51 + 153 * 24 * 16 / (64 * 32)
    assert ((erased[0] - mean).abs() < 0.01).nonzero().max(0).values.tolist() == [15, 15]


def painted_objects():
    """Four pictures of different sizes, each with one rectangle in the colour of its class."""
    images, samples = {}, []
    for number, (name, paint) in enumerate(PAINTS.items()):
        images[name] = image = Image.new("RGB", (90 + 30 * number, 140 - 20 * number))
        box = [20 + 5 * number, 15, 70 + 10 * number, 65]
        ImageDraw.Draw(image).rectangle([*box[:2], box[2] - 1, box[3] - 1], fill=paint)
        samples.append(sample_of(name, image, {"objects": [{"class": name, "box": box}]}))
    return images, samples


MOSAICS = {"image_size": [96, 128], "augment": {"mosaic": 1, "scale": 0.4, "min_area": 0.6, "margin": 0.1}}


def test_a_mosaics_boxes_lie_on_the_objects_of_all_four_images():
    images, samples = painted_objects()
    task_dataset, kept = task_dataset_of("fcos", images, **MOSAICS), []
    for seed in range(25):
        view = draw(
            [(each, *task_dataset.views(each)) for each in samples], task_dataset.recipe, np.random.default_rng(seed)
        )
        inputs, targets = batch_of(
            task_dataset, [(samples[0], view), (samples[0], random_view(task_dataset, samples[0], 0))]
        )
        boxes, bright = targets["boxes"][0].numpy() * [128, 96, 128, 96], inputs["images"][0].numpy() > 127
        seen = (targets["valid"] | targets["ignored"])[0].numpy()
        found = dict(zip(targets["labels"][0][seen].tolist(), boxes[seen], strict=True))
        for label, paint in enumerate(PAINTS.values()):
            rows, columns = np.nonzero((bright == np.array(paint, bool)[:, None, None]).all(0))
            if len(rows):
                wanted = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
                np.testing.assert_allclose(found[label], wanted, atol=1)
            elif label in found:
                assert (found[label][2:] - found[label][:2]).min() < 1.5
        kept.append(int(targets["valid"][0].sum()))
        assert targets["labels"][1][targets["valid"][1]].tolist() == [0]
    assert max(kept) == 4


def test_pictures_on_the_device_and_streamed_ones_give_the_same_bits(tmp_path):
    images, samples = painted_objects()
    data = MOSAICS | {"image_size": [64, 96]}  # Small enough that some of the images are aliased.
    task_dataset = task_dataset_of("fcos", {name: noise(image.size) for name, image in images.items()}, **data)
    task_dataset.recipe = replace(task_dataset.recipe, rotate=30, mosaic=0.5)
    plan, feeds = Plan(task_dataset.config.spec, task_dataset, samples * 8), []
    for frugal in (False, True):
        feeds.append(Feed(task_dataset, Device("cpu", 1, low_memory=frugal)))
        feeds[-1].hold_pictures(plan.coverage, True, tmp_path, Room(2**30), Meter(Recorder(), "loading", None))
    assert [feed.resident for feed in feeds] == [True, False]
    (phase,) = plan.phases
    for turns in plan.turns(phase, 0, 0):
        torch.testing.assert_close(*(feed.load(plan.items(phase, turns), True) for feed in feeds), rtol=0, atol=0)


def test_mosaics_stop_for_the_last_epochs():
    images, samples = painted_objects()
    task_dataset = task_dataset_of("fcos", images, **MOSAICS)
    spec = task_dataset.config.spec
    plan = Plan(spec.model_copy(update={"train": spec.train.model_copy(update={"epochs": 20})}), task_dataset, samples)
    (phase,) = plan.phases
    panes = [{len(view.panes) for _, view in plan.items(phase, turns)} for turns in plan.turns(phase, 0, 0)]
    assert panes == [{4}] * 17 + [{1}] * 3


def test_mixup_blends_images_and_labels_by_the_same_shares():
    images = {name: Image.new("RGB", (20, 20), PAINTS[name]) for name in ("red", "green", "blue")}
    task_dataset = task_dataset_of("classification", images, augment={"mixup": 1})
    samples = [sample_of(name, image, {"class": name}) for name, image in images.items()]
    inputs, targets = batch_of(
        task_dataset, [(each, random_view(task_dataset, each, at)) for at, each in enumerate(samples)]
    )
    shares = targets["classes"][:, :3]
    torch.testing.assert_close(inputs["images"].mean((2, 3)) / 255, shares)
    assert ((shares.diagonal() >= 0.5) & (shares.diagonal() < 1)).all()


def grain(size):
    return noise(size).convert("L").convert("RGB")


def by_opencv(image, height, width):
    return cv2.resize(np.asarray(image), (width, height), interpolation=cv2.INTER_LINEAR).transpose(2, 0, 1)


def planned(image, frozen=False, **data):
    """The task's dataset, and the items of one epoch over 40 copies of an image."""
    task_dataset = task_dataset_of("classification", {str(at): image for at in range(40)}, image_size=[24, 32], **data)
    samples = [sample_of(str(at), image, {"class": "red"}) for at in range(40)]
    plan = Plan(task_dataset.config.with_settings(model={"frozen": frozen}).spec, task_dataset, samples)
    (phase,) = plan.phases
    turns = [turn for step in plan.turns(phase, 0, 0) for turn in step if turn.epoch == 0]
    return task_dataset, plan.items(phase, turns)


@pytest.mark.parametrize("frozen", [False, True])
def test_by_default_a_large_image_is_seen_both_as_pillow_and_as_opencv_resize_it(frozen):
    image = grain((131, 97))
    task_dataset, items = planned(image, frozen, augment={"flip": 0})
    seen = [trained_on(task_dataset, *item)[0]["images"].numpy() for item in items]
    counts = [
        sum(np.abs(pixels - resize(image, 24, 32)).max() < 2.1 for pixels in seen) for resize in (stretch, by_opencv)
    ]
    assert sum(counts) == len(items) and min(counts) >= 8


def test_a_random_crop_keeps_the_contrast_that_opencv_gives_fine_grain():
    image = grain((131, 97))
    task_dataset, items = planned(image, augment={"aliasing": 1, "min_area": 0.5, "stretch": 1.2})
    contrast = batch_of(task_dataset, items)[0]["images"].std((1, 2, 3))
    np.testing.assert_allclose(contrast, by_opencv(image, 24, 32).std(), rtol=0.15)
    assert stretch(image, 24, 32).std() < contrast.min() / 3


def test_aliasing_moves_nothing_in_a_smooth_image():
    ramp = Image.linear_gradient("L").resize((131, 97)).convert("RGB")
    smooth, aliased = (batch_of(*planned(ramp, augment={"aliasing": share, "min_area": 0.5}))[0] for share in (0, 1))
    assert (aliased["images"] - smooth["images"])[:, :, 2:-2].abs().max() < 1.5


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("size", "asked", "without"),
    [((63, 47), {"min_area": 0.5}, {"min_area": 0.5, "aliasing": 0}), ((131, 97), None, {"flip": 0, "aliasing": 0})],
)
def test_nothing_is_aliased_in_small_images_or_without_augmentation(size, asked, without, frozen):
    first, second = (planned(grain(size), frozen, augment=augment) for augment in (asked, without))
    torch.testing.assert_close(batch_of(*first), batch_of(*second), rtol=0, atol=0)


def test_only_the_large_images_of_a_mosaic_are_aliased():
    images = {"large": grain((128, 128)), "small": grain((32, 32))}
    task_dataset = task_dataset_of("fcos", images, image_size=32)
    samples = [sample_of(name, images[name], {"objects": []}) for name in ("large", "small", "small", "small")]
    view = draw([(each, *task_dataset.views(each)) for each in samples], task_dataset.recipe, np.random.default_rng(0))
    both = [(samples[0], replace(view, aliased=aliased)) for aliased in (False, True)]
    smooth, aliased = batch_of(task_dataset, both)[0]["images"]
    rows, columns = (smooth != aliased).any(0).nonzero().T
    assert [columns.max() + 1, rows.max() + 1] == pytest.approx(np.multiply(view.panes[0].frame[2:], 32), abs=0.5)


def test_aliasing_is_part_of_the_names_of_cached_pictures_and_features():
    (on, [(_, view), *_]), (off, _) = (planned(grain((131, 97)), augment={"aliasing": share}) for share in (1, 0))
    assert repr(on.source(view.panes[0])) != repr(off.source(view.panes[0]))
    assert view.aliased and view.key != replace(view, aliased=False).key


@pytest.mark.parametrize("name", [name for name, entry in PIPELINES.items() if entry.export.takes_images])
def test_every_image_preset_that_augments_has_aliasing(name):
    specs = [
        complete_spec(PIPELINES[name], "train", {"preset": preset}).spec for preset in ("auto", "accurate", "edge")
    ]
    assert all(spec["data"]["augment"]["aliasing"] > 0 for spec in specs)


@pytest.mark.parametrize("name", ["mal", "optical_inspection", "action_recognition", "ocrnet"])
def test_tasks_with_their_own_pictures_alias_them_as_opencv_does(tiny, name):
    entry, dataset = PIPELINES[name], Dataset(tiny(name).yard.dataset)
    spec = complete_spec(entry, "train", {"preset": "tiny", "data": {"augment": {"aliasing": 1}}}).spec
    pipeline = load_pipeline(entry)
    config = pipeline.resolve(ModelConfig(entry, entry.spec.model_validate(spec), dataset.manifest.classes), dataset)
    task_dataset = pipeline.task_dataset(config.with_settings(data={"image_size": (6, 6), "cached_views": 1}), dataset)
    sample = dataset.split("train")[0]
    view = Plan(task_dataset.config.spec, task_dataset, [sample]).cached_views(sample)[0]
    key, seen = next(iter(trained_on(task_dataset, sample, view)[0].items()))
    errors = []
    for task_dataset.stretch in (by_opencv, stretch):
        wanted = task_dataset.inputs(sample, view.panes[0].view)[key]
        errors.append(np.abs(np.tensordot([0.299, 0.587, 0.114], seen.numpy() - wanted, 1)).mean())
    assert errors[0] < 1.5 and errors[0] < errors[1] / 2


def test_a_cached_picture_is_decoded_once_and_again_after_damage(tmp_path):
    pixels, decoded = np.arange(12, dtype=np.int32).reshape(3, 4), []
    picture = Picture("a", (0, 0, 4, 3), (3, 4), lambda: decoded.append(1) or pixels)
    for times in (1, 1, 2):
        if times == 2:
            next(path for path in tmp_path.rglob("*") if path.is_file()).write_bytes(b"short")
        np.testing.assert_array_equal(PictureCache(tmp_path, [picture]).read(picture), pixels)
        assert len(decoded) == times
