"""Masks as people save them all read to the same classes, and masks that can't be read say why."""

import numpy as np
import pytest
from PIL import Image

from models.actions.check import check_dataset
from models.data.images import decode
from models.tasks.segmentation.masks import class_map, values

NAMES = ["sky", "road", "café"]
RGB = np.array([(70, 130, 180), (128, 64, 128), (220, 20, 60)], np.uint8)
LISTED = {"classes.txt": "sky\nroad\ncafé\n"}
MAPPED = {"labelmap.txt": "sky:70,130,180\nroad:128,64,128\ncafé:220,20,60\n"}
THREE = np.repeat([[0, 0, 0, 1, 1, 1, 2, 2, 2, 2]], 8, axis=0).astype(np.uint8)
TWO = (np.mgrid[:8, :8][1] >= 5).astype(np.uint8)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(root / name)


def photo(shade, like=THREE):
    return Image.new("RGB", like.size if isinstance(like, Image.Image) else like.shape[1::-1], (9 * shade, 90, 30))


def check(root, masks, files=None, suffix="png", **options):
    for number, mask in enumerate(masks):
        write(root, {f"images/{number}.jpg": photo(number, mask), f"masks/{number}.{suffix}": mask})
    write(root, files or {})
    return check_dataset(root, "segmentation", options=options)


def read(root, checked):
    """Each labelled sample's pixels, as indices into the classes."""
    assert checked.manifest, checked.findings[0]
    index = {name: place for place, name in enumerate(checked.manifest.classes)}
    return [
        class_map(values(decode(root / sample.files["mask"].path), sample.label["encoding"]), sample.label, index)
        for sample in checked.manifest.samples
        if sample.label
    ]


def codes(checked):
    return {finding.code for finding in checked.findings}


def with_palette(numbers, colours):
    image = Image.fromarray(numbers.astype(np.uint8))
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


@pytest.mark.parametrize(
    ("mask", "files", "options"),
    [
        pytest.param(THREE, LISTED, {}, id="index"),
        pytest.param(THREE.astype(np.uint16), LISTED, {}, id="16 bits"),
        pytest.param(np.dstack([THREE] * 3), LISTED, {}, id="index in three channels"),
        pytest.param(with_palette(THREE, RGB), LISTED, {}, id="palette"),
        pytest.param(with_palette(2 - THREE, RGB[::-1]), MAPPED, {}, id="renumbered palette"),
        pytest.param(THREE + 1, LISTED, {}, id="from one"),
        pytest.param(np.array([0, 128, 255], np.uint8)[THREE], LISTED, {}, id="visible greys"),
        pytest.param(THREE * 7 + 3, {"classes.csv": "id,name\n3,sky\n10,road\n17,café"}, {}, id="sparse values"),
        pytest.param(THREE, {}, {"classes": NAMES}, id="names in options"),
        pytest.param(RGB[THREE], MAPPED, {}, id="colour"),
        pytest.param(Image.fromarray(RGB[THREE]).convert("RGBA"), MAPPED, {}, id="colour with alpha"),
        pytest.param(RGB[THREE], {}, {"colour_map": dict(zip(NAMES, RGB.tolist(), strict=True))}, id="map in options"),
    ],
)
def test_every_kind_of_mask_reads_to_the_same_classes(tmp_path, mask, files, options):
    checked = check(tmp_path, [mask], files, **options)
    np.testing.assert_array_equal(read(tmp_path, checked)[0], THREE)
    assert checked.manifest.classes == NAMES
    assert checked.manifest.samples[0].label["pixels"] == {"sky": 24, "road": 24, "café": 32}


@pytest.mark.parametrize(
    ("name", "content", "coloured"),
    [
        ("classes.txt", "\ufeffsky\r\nroad\r\ncafé\r\n\r\n", False),
        ("classes.txt", "sky\nroad\ncafé".encode("utf-16"), False),
        ("classes.txt", "sky\nroad\ncafe\u0301", False),
        ("classes.txt", "sky, road, café", False),
        ("labels.txt", "__ignore__\nsky\nroad\ncafé", False),
        ("classes.txt", "# our classes\n0 sky\n1 road\n2 café", False),
        ("classes.txt", "0: sky\n1: road\n2: café", False),
        ("_classes.csv", "Pixel Value, Class\n0, sky\n1, road\n2, café", False),
        ("classes.csv", "Street scenes;\n\nName;ID\nsky;0\nroad;1\ncafé;2\n;\n", False),
        ("id2label.json", '{"0": "sky", "1": "road", "2": "café"}', False),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nsky:70,130,180::\nroad:128,64,128::\ncafé:220,20,60::",
            True,
        ),
        ("labelmap.txt", "sky:70;130;180::\nroad:128.0,64.0,128.0::\ncafé:220\t20\t60::", True),
        ("colormap.json", '{"sky": [70.0, 130.0, 180.0], "road": ["128", "64", "128"], "café": "220,20,60"}', True),
        ("label_colors.txt", "70 130 180\tsky\n128 64 128\troad\n220 20 60\tcafé", True),
        ("class_dict.csv", "name,r,g,b\nsky,70,130,180\nroad,128,64,128\ncafé,220,20,60", True),
        ("colormap.json", '{"sky": "#4682B4", "road": [128, 64, 128], "café": "#dc143c"}', True),
    ],
)
def test_class_lists_are_read_as_people_write_them(tmp_path, name, content, coloured):
    checked = check(tmp_path, [RGB[THREE] if coloured else THREE], {name: content})
    np.testing.assert_array_equal(read(tmp_path, checked)[0], THREE)
    assert checked.manifest.classes == NAMES


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (TWO * 255, "png"),
        (TWO.astype(bool), "png"),
        (TWO.astype(np.uint16) * 65535, "png"),
        (np.dstack([TWO * 255] * 3), "bmp"),
        (np.dstack([TWO * 0] * 3 + [TWO * 255]), "png"),
        (TWO * 255, "jpg"),
    ],
    ids=["0 and 255", "one bit", "16 bits", "three channels", "alpha only", "JPEG"],
)
def test_white_in_a_black_and_white_mask_is_a_class(tmp_path, mask, suffix):
    checked = check(tmp_path, [mask], {"classes.txt": "crack"}, suffix)
    np.testing.assert_array_equal(read(tmp_path, checked)[0], TWO)
    assert checked.manifest.classes == ["background", "crack"]
    assert "binary_masks" in codes(checked)


@pytest.mark.parametrize("options", [{"ignore_index": 255}, {"binary": False}])
def test_white_is_ignored_when_the_user_says_so(tmp_path, options):
    checked = check(tmp_path, [TWO * 255], **options)
    np.testing.assert_array_equal(read(tmp_path, checked)[0], -TWO.astype(int))


@pytest.mark.parametrize(
    ("value", "files", "options", "code"),
    [
        (255, LISTED, {}, "ignored_value"),
        (3, {"classes.txt": "sky\nroad\ncafé\nVoid"}, {}, "ignored_class"),
        (3, {"classes.txt": "sky\nroad\ncafé\nunlabelled"}, {}, "ignored_class"),
        (3, {"classes.txt": "sky\nroad\ncafé\n__ignore__"}, {}, "ignored_class"),
        (11, LISTED, {"ignore_index": 11}, None),
    ],
)
def test_ignored_pixels_belong_to_no_class(tmp_path, value, files, options, code):
    mask, expected = THREE.copy(), THREE.astype(int)
    mask[0], expected[0] = value, -1
    checked = check(tmp_path, [mask], files, **options)
    np.testing.assert_array_equal(read(tmp_path, checked)[0], expected)
    assert checked.manifest.classes == NAMES
    assert codes(checked) == ({code} if code else set())


@pytest.mark.parametrize("content", ["", "id,name\n", "class\n"])
def test_a_class_list_without_classes_is_pointed_out(tmp_path, content):
    checked = check(tmp_path, [THREE], {"classes.csv": content})
    assert checked.manifest.classes == ["class_0", "class_1", "class_2"]
    assert ("bad_class_list", "classes.csv") in {(finding.code, finding.file) for finding in checked.findings}


@pytest.mark.parametrize(
    ("content", "names"),
    [('id,name\n0,"open\nsky"\n1,road\n2,car', ["open sky", "road", "car"]), ("id\n0\n1\n2", ["0", "1", "2"])],
)
def test_a_line_break_in_a_cell_or_a_lone_heading_shifts_no_class(tmp_path, content, names):
    assert check(tmp_path, [THREE], {"classes.csv": content}).manifest.classes == names


def test_an_ignored_index_is_not_silently_dropped_for_colour_masks(tmp_path):
    assert codes(check(tmp_path, [RGB[THREE]], MAPPED, ignore_index=2)) == {"unused_option"}


def test_a_blended_edge_in_a_colour_mask_is_ignored_with_a_finding(tmp_path):
    mask = RGB[THREE.repeat(2, 0)]
    mask[0, 3] = (99, 97, 154)
    checked = check(tmp_path, [mask], MAPPED)
    assert np.argwhere(read(tmp_path, checked)[0] < 0).tolist() == [[0, 3]]
    assert codes(checked) == {"unknown_mask_value"}


@pytest.mark.parametrize(
    ("mask", "files", "suffix", "code", "words"),
    [
        (
            np.where(THREE == 2, 33, THREE).astype(np.uint8),
            LISTED,
            "png",
            "unknown_mask_value",
            "0.png holds the value 33",
        ),
        (THREE, {"classes.txt": "sky\nroad"}, "png", "unknown_mask_value", "Add `background`"),
        (RGB[THREE], LISTED, "png", "missing_colour_map", "labelmap.txt"),
        (RGB[THREE] // 2, MAPPED, "png", "unknown_mask_value", r"the colour (110, 10, 30)"),
        (RGB[THREE], MAPPED, "jpg", "not_a_mask", "Save masks as PNG"),
        (THREE, LISTED, "jpg", "not_a_mask", "Save masks as PNG"),
        (THREE.astype(np.float32) / 4, LISTED, "tif", "not_a_mask", "holds fractions"),
        (THREE, {"classes.txt": "0,sky\n1,road\n1,café"}, "png", "bad_class_list", "have the same value"),
        (THREE, {"classes.json": '["sky", '}, "png", "bad_class_list", "classes.json is not valid JSON (line 1"),
    ],
)
def test_masks_that_cannot_be_trusted_are_refused_with_the_fix(tmp_path, mask, files, suffix, code, words):
    checked = check(tmp_path, [mask], files, suffix)
    assert checked.manifest is None
    assert checked.findings[0].code == code
    assert words in checked.findings[0].message


@pytest.mark.parametrize(
    ("image", "mask", "format"),
    [
        ("images/{split}/{n}.jpg", "masks/{split}/{n}.png", "masks"),
        ("my set/{split}/Images/{n}.JPG", "my set/{split}/Labels/{n}.PNG", "masks"),
        ("img_dir/{split}/{n}.jpg", "ann_dir/{split}/{n}.png", "masks"),
        ("{split}/{n}.jpg", "{split}_labels/{n}_L.png", "masks"),
        ("{split}/{n}.jpg", "{split}annot/{n}.png", "masks"),
        ("{split}/{n}_sat.jpg", "{split}/{n}_mask.png", "masks"),
        ("{split}/{n}.jpg", "{split}/{n}.png", "masks"),
        ("leftImg8bit/{split}/ulm/{n}_leftImg8bit.png", "gtFine/{split}/ulm/{n}_gtFine_labelIds.png", "masks"),
        ("{split}/{n}_jpg.rf.1f.jpg", "{split}/{n}_jpg.rf.1f_mask.png", "roboflow"),
        ("JPEGImages/{split}{n}.jpg", "SegmentationClass/{split}{n}.png", "voc"),
    ],
)
def test_layouts_are_recognised_and_each_image_gets_its_own_mask(tmp_path, image, mask, format):
    expected = {}
    for shade, (split, n) in enumerate([("train", 1), ("train", 2), ("val", 1)]):
        names = [pattern.format(split=split, n=n) for pattern in (image, mask)]
        write(tmp_path, {names[0]: photo(shade), names[1]: np.roll(THREE, shade, 1), "__MACOSX/._1.png": b"x"})
        expected[names[0]] = (names[1], split)
    if format == "roboflow":
        write(tmp_path, {f"{split}/_classes.csv": "Pixel Value, Class\n0, a\n1, b\n2, c" for split in ("train", "val")})
    if format == "voc":
        lists = {"ImageSets/Segmentation/train.txt": "train1\ntrain2\n", "ImageSets/Segmentation/val.txt": "val1\r\n"}
        write(tmp_path, lists | {"ImageSets/Main/val.txt": "train1", "SegmentationObject/val1.png": THREE})
    manifest = check_dataset(tmp_path, "segmentation").manifest
    assert {sample.main.path: (sample.files["mask"].path, sample.split) for sample in manifest.samples} == expected
    assert manifest.format == format


def test_broken_pairs_are_listed_and_the_rest_is_kept(tmp_path):
    files = {
        "images/lone.jpg": photo(7),
        "masks/orphan.png": THREE,
        "masks/1.png": THREE[:4],
        "masks/2.png": b"\x89PNG",
    }
    checked = check(tmp_path, [THREE] * 3, LISTED | files)
    assert {(finding.code, finding.file) for finding in checked.findings} == {
        ("missing_mask", "images/lone.jpg"),
        ("missing_image", "masks/orphan.png"),
        ("size_mismatch", "masks/1.png"),
        ("corrupt_image", "masks/2.png"),
        ("unused_files", "images/1.jpg"),
    }
    assert checked.manifest.splits() == {"train": 1, "unlabelled": 1}
    assert check_dataset(tmp_path, "segmentation", options={"skip_corrupt": False}).manifest is None


def test_a_mask_is_compared_with_its_image_as_exif_turns_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write(tmp_path, {"masks/upright.png": THREE.T, "masks/stored.png": THREE, "images/_": ""})
    for name in ("upright", "stored"):
        photo(1).save(tmp_path / "images" / f"{name}.jpg", exif=exif)
    checked = check_dataset(tmp_path, "segmentation")
    assert [sample.key for sample in checked.manifest.samples] == ["images/upright.jpg"]
    assert any(finding.file == "masks/stored.png" and "EXIF" in finding.message for finding in checked.findings)


def test_a_made_split_puts_a_rare_class_on_both_sides(tmp_path):
    manifest = check(tmp_path, [THREE] * 2 + [THREE.clip(max=1)] * 10, LISTED).manifest
    assert sorted(sample.split for sample in manifest.samples if "café" in sample.label["pixels"]) == ["train", "val"]


def test_a_stripe_is_as_wide_as_it_was_drawn(tmp_path):
    assert check(tmp_path, [THREE], LISTED).manifest.details["widths"]["road"] == 3
