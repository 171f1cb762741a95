"""Copies of a photo and frames of a clip stay on one side of a made split. Images that are only alike don't."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance

from models.actions.check import check_dataset
from models.data.thumbnails import normalised, similar_pairs


def photo(*seed, side=64):
    rng = np.random.default_rng(seed)
    return Image.fromarray(rng.integers(256, size=(5, 5, 3), dtype=np.uint8)).resize((side, side))


def noisy(image, *seed):
    noise = np.random.default_rng(seed).normal(0, 3, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def with_part(image, x, y, colour="black", side=6):
    ImageDraw.Draw(image).rectangle((x, y, x + side, y + side), fill=colour)
    return image


def checked(folder, images, base=None):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name)
    result = check_dataset(folder, "classification", base=base)
    assert result.manifest, result.findings
    return result.manifest, {finding.code: finding for finding in result.findings}


def splits(manifest):
    return {sample.key: sample.split for sample in manifest.samples}


def in_val(manifest):
    return Counter(sample.label["class"] for sample in manifest.samples if sample.split == "val")


def assert_whole_photos(folder, name, image, copies):
    """Two classes of five photos, so val must get all copies of one photo of each."""
    names = {f"{'ab'[n % 2]}/{name(n, copy)}": (n, copy) for n in range(10) for copy in range(copies)}
    manifest, findings = checked(folder, {key: image(*place) for key, place in names.items()})
    sides = defaultdict(set)
    for key, split in splits(manifest).items():
        sides[names[key][0]].add(split)
    assert sorted(map(tuple, sides.values())) == [("train",)] * 8 + [("val",)] * 2
    assert in_val(manifest) == {"a": copies, "b": copies}
    assert f"10 groups of up to {copies}" in findings["copies_grouped"].message


@pytest.mark.parametrize(
    "names",
    [
        ["p{}_jpg.rf.0a1b2c3d4e5f6a7b", "p{}_jpg.rf.ffeeddccbbaa9988", "p{}_JPG.rf.1234567890abcdef"],
        ["{}", "{}_aug1", "{}_aug_12", "aug_0_{}", "{}-augmented"],
        ["IMG_{}_orig", "IMG_{}_flip", "IMG_{}_hflip_rot90", "IMG_{}_rotated_-15", "flipped_IMG_{}", "IMG_{}_flip_h"],
        ["part {}", "part {} (copy)", "part {} - Copy (2)", "part {} copy 2", "Copy of part {}", "part {} - Kopie"],
        ["p{}", "p{}_0", "p{}_v2", "p{} (1)", "p{}_aug_0_4711", "p{}_rotated_30deg", "p{}_horizontal_flip"],
        ["p{}", "aug_4711_p{}", "a_original_p{}.jpg_d0e1f2a3-1b2c-4d5e-8f90-0123456789ab", "augmented/p{}"],
    ],
)
def test_copies_are_known_by_name(tmp_path, names):
    # Both classes number their photos from 0, and no two files look alike.
    assert_whole_photos(tmp_path, lambda n, copy: names[copy].format(n // 2) + ".jpg", photo, len(names))


EDITS = [
    lambda image: image,
    lambda image: image.resize((200, 150)),
    lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    lambda image: image.transpose(Image.Transpose.ROTATE_90),
]


def test_copies_are_known_by_their_look(tmp_path):
    assert_whole_photos(tmp_path, lambda n, copy: f"{n}x{copy}x.jpg", lambda n, copy: EDITS[copy](photo(n)), len(EDITS))


@pytest.mark.parametrize(
    "frame",
    [
        lambda n, time: noisy(photo(n, side=96).crop((2 * time, time, 2 * time + 64, time + 64)), n, time),
        lambda n, time: noisy(with_part(photo(0), 5 * n + 3, 50 - 5 * n, "white", 4), n, time),
        lambda n, time: Image.fromarray(np.asarray(noisy(photo(n), time).convert("L"), np.uint16) * 4),
    ],
    ids=["a camera that pans", "one background for all", "10 bits"],
)
def test_frames_of_a_clip_are_known_by_their_look(tmp_path, frame):
    assert_whole_photos(tmp_path, lambda n, time: f"{n * 8 + time:04}.png", frame, 8)


@pytest.mark.parametrize(
    "image",
    [
        lambda kind, n: with_part(photo(0), n * 7 % 55, n * 11 % 55, ("black", "white")[kind]),
        lambda kind, n: noisy(photo(kind), n),
        lambda kind, n: noisy(with_part(photo(n % 2), 9, 9, side=kind), kind, n),
        lambda kind, n: Image.new("RGB", (32, 32), (200 * kind, n, 0)),
    ],
    ids=["parts on a background", "a look for each class", "two products with a speck", "flat"],
)
def test_images_that_are_all_alike_still_get_their_share_of_val(tmp_path, image):
    images = {f"{'ab'[kind]}/{n}.png": image(kind, n) for kind in range(2) for n in range(40)}
    assert in_val(checked(tmp_path, images)[0]) == {"a": 8, "b": 8}


def test_a_rare_defect_of_one_product_is_in_train_and_in_val(tmp_path):
    images = {f"good/{n}.png": noisy(photo(n % 2), n) for n in range(160)}
    images |= {f"bad/{n}.png": noisy(with_part(photo(0), 9, 9, side=1), n) for n in range(5)}
    assert in_val(checked(tmp_path, images)[0])["bad"] == 1


def test_a_class_whose_name_ends_like_a_copy_is_split(tmp_path):
    images = {f"{name}/leaf_{name}_{n}.jpg": photo(len(name), n) for name in ("rot", "rust") for n in range(10)}
    assert in_val(checked(tmp_path, images)[0]) == {"rot": 2, "rust": 2}


def test_a_class_of_one_photo_is_not_scored_on_its_copies(tmp_path):
    images = {f"a/{n}.jpg": photo(n) for n in range(5)} | {f"b/0_aug{n}.jpg": photo(9, n) for n in range(3)}
    manifest, findings = checked(tmp_path, images)
    assert (in_val(manifest), "'b'" in findings["class_not_in_val"].message) == ({"a": 1}, True)


def test_a_new_copy_joins_the_side_of_the_stored_photo(tmp_path):
    photos = {f"{'ab'[n % 2]}/{n}": photo(n) for n in range(20)}
    base, _ = checked(tmp_path / "base", {f"{name}.png": image for name, image in photos.items()})
    base.write(tmp_path / "manifest")
    new = {f"{name}_flip.png": photo(99, n) for n, name in enumerate(photos)}
    new |= {f"{name}-again.jpg": noisy(image, 0) for name, image in photos.items()}
    version, _ = checked(tmp_path / "new", new, base.read(tmp_path / "manifest"))
    endings = (".png", "_flip.png", "-again.jpg")
    assert splits(version) == {name + end: splits(base)[f"{name}.png"] for name in photos for end in endings}


@pytest.mark.parametrize(
    ("split", "copied", "wanted"),
    [
        ("val", 2, {"train": 16, "val": 4}),
        ("test", 5, {"train": 8, "val": 2, "test": 10}),
        ("val", 10, {"train": 16, "val": 4}),
    ],
)
def test_a_file_is_trained_on_or_scored_and_never_both(tmp_path, split, copied, wanted):
    images = {f"train/{name}/{n}.png": photo(ord(name), n) for name in "ab" for n in range(10)}
    images |= {f"{split}/{name}/{n}.png": photo(ord(name), n) for name in "ab" for n in range(copied)}
    manifest, findings = checked(tmp_path, images)
    assert (manifest.splits(), "split_leak" in findings) == (wanted, True)
    assert len({sample.main.sha256 for sample in manifest.samples}) == len(manifest.samples) == 20


def test_the_search_finds_planted_pairs_among_many_and_no_others():
    rng = np.random.default_rng(0)
    pixels = rng.uniform(0, 255, (5000, 8, 8, 3))
    pixels[4800:] = pixels[:200] + rng.normal(0, 4, (200, 8, 8, 3))
    found = {tuple(sorted(pair)) for pair in similar_pairs(normalised(pixels), 0.985).tolist()}
    assert found == {(index, 4800 + index) for index in range(200)}
