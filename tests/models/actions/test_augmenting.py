"""Augmentation that turns one class into another is found from the data, and switched off."""

import math

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from models.actions.starting import first_config
from models.core.contract import JobRequest
from models.core.errors import Stopped
from models.core.resolution import complete_spec
from models.data.augmentation.confusion import confused_classes
from models.data.dataset import Dataset
from models.engine.device import Device
from models.tasks import choose_pipeline
from models.tasks.classification.dataset import ClassificationDataset
from tests.support import clouds, motion
from tests.support.jobs import Recorder, Yard

SIDE = 96


def paper(rng, level=None):
    colour = rng.integers(170, 240, 3) if level is None else level
    return Image.fromarray((colour + rng.normal(0, 6, (SIDE, SIDE, 3))).clip(0, 255).astype(np.uint8))


def write(pen, letter, corner, size, fill):
    pen.text(corner, letter, fill, ImageFont.load_default(size), stroke_width=1)
    return pen.textbbox(corner, letter, ImageFont.load_default(size), stroke_width=1)


def letter(name, rng):
    """Anywhere, in any size and ink, a little turned, and beside a blot."""
    image = paper(rng)
    pen = ImageDraw.Draw(image)
    pen.circle(rng.integers(0, SIDE, 2).tolist(), 4, tuple(rng.integers(60, 200, 3)))
    write(pen, name, rng.integers((8, 0), (55, 35)).tolist(), int(rng.integers(32, 56)), tuple(rng.integers(0, 90, 3)))
    return image.rotate(rng.uniform(-8, 8), Image.Resampling.BILINEAR, fillcolor=image.getpixel((0, 0)))


def disc(ground, ink):
    def draw(name, rng):
        image = paper(rng, np.array(ground[name]) + rng.uniform(-3, 3))
        ImageDraw.Draw(image).circle(rng.integers(30, 66, 2).tolist(), int(rng.integers(15, 28)), ink[name])
        return image

    return draw


def folders(home, names, draw=letter, count=24, task="classification"):
    rng = np.random.default_rng(0)
    for split, images in (("train", count), ("val", 10)):
        for name in names:
            (folder := home / "data" / split / name).mkdir(parents=True)
            for number in range(images):
                draw(name, rng).save(folder / f"{name}{number}.png", compress_level=0)
    return Yard(home / "yard", home / "data", task)


def start(yard, augment=None, parent=None, **request):
    """The config that a training would start with, and the events about augmentation."""
    info, heard = choose_pipeline(yard.task, None), Recorder()
    request = ({} if parent else {"preset": "tiny"}) | request | ({"data": {"augment": augment}} if augment else {})
    spec = complete_spec(info, "train", request, parent and parent.spec.model_dump(mode="json"))
    job = JobRequest("train", info.name, spec.spec, yard.dataset, None, None, None, overrides=spec.overrides)
    config = first_config(job, Dataset(yard.dataset), parent, Device("cpu", 1), heard)
    return config, {code: message for code, message in heard.events if code.startswith("augmentation")}


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    return folders(tmp_path_factory.mktemp("mirrored"), "bdox")


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    """No mirrored letter is another of them, though most are no longer themselves."""
    return folders(tmp_path_factory.mktemp("ordinary"), "bkfx")


def test_flips_go_only_where_a_mirror_gives_another_class(mirrored, ordinary):
    config, events = start(mirrored, preset="edge")
    assert (config.spec.data.augment.flip, config.spec.data.augment.colour) == (0, 0.1)
    assert "each other: 'b' and 'd'. So data.augment.flip is 0" in events["augmentation_off"]
    config, events = start(ordinary, preset="edge")
    assert (config.spec.data.augment.flip, config.spec.data.augment.colour, events) == (0.5, 0.1, {})


def test_names_count_for_nothing(tmp_path):
    assert not start(folders(tmp_path, ["left", "right"], lambda name, rng: letter("b", rng)))[1]


def test_the_request_stands_with_a_warning(mirrored):
    config, events = start(mirrored, {"flip": 0.5})
    assert config.spec.data.augment.flip == 0.5
    assert list(events) == ["augmentation_changes_labels"]


def test_a_child_decides_again(mirrored, ordinary):
    def flip(*arguments, **request):
        return start(*arguments, **request)[0].spec.data.augment.flip

    off, on, never = start(mirrored)[0], start(ordinary)[0], start(mirrored, {"flip": 0})[0]
    assert [flip(ordinary, parent=each) for each in (off, on, never)] == [0.5, 0.5, 0]
    assert [flip(mirrored, parent=each) for each in (off, on)] == [0, 0]
    assert [flip(mirrored, asked, on, preset="edge") for asked in (None, {"flip": 0.5})] == [0, 0.5]
    assert start(ordinary, parent=off, preset="edge")[0].spec.data.augment.colour == 0.1


def test_a_resumed_job_keeps_the_decision(mirrored):
    spec, checkpoints = {"preset": "tiny", "train": {"epochs": 1}}, mirrored.folder("checkpoints")
    with pytest.raises(Stopped):
        mirrored.run("train", spec, heard=Recorder(stop_at_step=2), checkpoints=checkpoints)
    heard = mirrored.run("train", spec, checkpoints=checkpoints).heard
    assert "resumed" in dict(heard.events)
    assert heard.spec["data"]["augment"]["flip"] == 0


GREY, DARK = {"a": 128, "b": 128}, {"a": (40, 40, 40), "b": (40, 40, 40)}


@pytest.mark.parametrize(
    ("ground", "ink", "colour"),
    [
        pytest.param({"a": 140, "b": 160}, {"a": (35, 35, 35), "b": (40, 40, 40)}, 0, id="brightness"),
        pytest.param({"a": 150, "b": 158}, {"a": (90, 90, 90), "b": (80, 80, 80)}, 0, id="contrast"),
        pytest.param(GREY, {"a": (190, 100, 100), "b": (205, 94, 94)}, 0, id="saturation"),
        pytest.param({"a": 80, "b": 220}, DARK, 0.2, id="far apart"),
        pytest.param(GREY, {"a": (200, 40, 40), "b": (40, 40, 200)}, 0.2, id="hue"),
    ],
)
def test_colour_jitter_goes_where_it_spans_the_gap_between_classes(tmp_path, ground, ink, colour):
    augment = start(folders(tmp_path, "ab", disc(ground, ink), 32), preset="accurate")[0].spec.data.augment
    assert (augment.colour, augment.flip) == (colour, 0.5)


def test_retrieval(tmp_path):
    assert "'p' and 'q'" in start(folders(tmp_path, "pqx", task="retrieval"), preset="edge")[1]["augmentation_off"]


@pytest.mark.parametrize(("other", "pairs"), [((40, 95, 200), {"grey": [("a", "b")]}), ((200, 200, 40), {})])
def test_grey_confuses_hues_of_one_brightness(tmp_path, other, pairs):
    yard = folders(tmp_path, "ab", disc(GREY, {"a": (210, 40, 40), "b": other}))
    assert confused_classes(ClassificationDataset(start(yard)[0], Dataset(yard.dataset)), {"grey": 0.2}) == pairs


@pytest.mark.parametrize(("allowed", "flip"), [(4, 0), (0, 0.5)])
def test_inspection_where_a_part_may_lean_to_one_side_only(tmp_path, allowed, flip):
    rng, rows = np.random.default_rng(0), ["image,golden,label"]
    (root := tmp_path / "data").mkdir()
    for number in range(40):
        label, lean = ("PASS", allowed) if number % 2 else ("leaning", -4)
        x, y = rng.integers(25, 70, 2).tolist()
        for side, tip in (("image", x + 4 * lean), ("golden", x)):
            ImageDraw.Draw(image := paper(rng, 200)).line((x, y + 20, tip, y - 20), (30, 30, 30), 5)
            image.save(root / f"{side}{number}.png")
        rows.append(f"image{number}.png,golden{number}.png,{label}")
    (root / "train.csv").write_text("\n".join(rows))
    assert start(Yard(tmp_path / "yard", root, "inspection"))[0].spec.data.augment.flip == flip


def scenes(home, task, names, by_side=False):
    """Two letters on each image. `by_side` makes all the same letter, whose class is the side that it is on."""
    rng, root = np.random.default_rng(0), home / "data"
    kind = "labels" if task == "detection" else "masks"
    for folder in ("images", kind):
        (root / folder).mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(names if task == "detection" else ["paper", *names]))
    for number in range(30):
        image, mask, lines = paper(rng), np.zeros((SIDE, SIDE), np.uint8), []
        for side, index in enumerate(range(2) if by_side else rng.permutation(len(names))[:2]):
            place = (48 * side + int(rng.integers(2, 20)), int(rng.integers(45))), int(rng.integers(30, 42))
            shape, ink = "o" if by_side else names[index], Image.new("L", (SIDE, SIDE))
            write(ImageDraw.Draw(ink), shape, *place, 255)
            mask[np.asarray(ink) > 127] = index + 1
            left, top, right, bottom = np.array(write(ImageDraw.Draw(image), shape, *place, (30, 30, 30))) / SIDE
            lines.append(f"{index} {(left + right) / 2} {(top + bottom) / 2} {right - left} {bottom - top}")
        image.save(root / "images" / f"{number}.png")
        if task == "detection":
            (root / kind / f"{number}.txt").write_text("\n".join(lines))
        else:
            Image.fromarray(mask).save(root / kind / f"{number}.png")
    return Yard(home / "yard", root, task)


@pytest.mark.parametrize("task", ["detection", "segmentation"])
@pytest.mark.parametrize(("names", "by_side", "flip"), [("pqx", False, 0), ("ab", True, 0), ("pkx", False, 0.5)])
def test_boxes_and_regions_by_their_look_or_their_side(tmp_path, task, names, by_side, flip):
    assert start(scenes(tmp_path, task, names, by_side))[0].spec.data.augment.flip == flip


def test_videos_whose_classes_are_directions(tmp_path):
    yard = Yard(tmp_path / "yard", motion.video_set(tmp_path / "data"), "video_classification")
    assert list(start(yard, {"flip": 0.5})[1]) == ["augmentation_changes_labels"]


@pytest.mark.parametrize(("headings", "flip"), [((1, -1), 0), ((0, 2), 0.5)])
def test_lidar_objects_whose_classes_are_headings(tmp_path, headings, flip):
    rng = np.random.default_rng(0)
    for number in range(20):
        places = rng.uniform((5, -8), (20, 8), (2, 2))
        boxes = [[x, y, -1, 4, 2, 1.5, turns * math.pi / 2] for (x, y), turns in zip(places, headings, strict=True)]
        points = np.concatenate([rng.uniform(-0.7, 0.7, (60, 4)) + np.array([*box[:3], 0.7]) for box in boxes])
        clouds.write_frame(tmp_path / "data" / "train", f"{number:06}", points, zip("ab", boxes, strict=True))
    assert start(Yard(tmp_path / "yard", tmp_path / "data", "lidar"))[0].spec.data.augment.flip == flip
