"""Images with more bits, bands or pages than 8-bit RGB has, through a dataset's check."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from models.actions.check import check_dataset
from models.actions.previews import draw_previews
from models.core.contract import DataLimits
from models.data.images import load_rgb
from models.data.manifest import Manifest
from tests.support.pictures import TURNED_HEIC, blob, class_folders

pytestmark = pytest.mark.filterwarnings("ignore:.*stored as RGB:DeprecationWarning")
RAMP = np.linspace(0, 1, 24 * 32).reshape(24, 32)
COLOUR_RAMP = np.dstack([RAMP, RAMP[::-1], RAMP[:, ::-1]])


def place(root, name):
    (path := root / name).parent.mkdir(parents=True, exist_ok=True)
    return path


def checked(root, images, base=None):
    for name, values in images.items():
        tifffile.imwrite(place(root, name), values)
    return check_dataset(root, "classification", base=base)


def both_classes(values):
    return {f"train/{name}/{index}.tif": values for name in "ab" for index in range(6)} | {"val/b/0.tif": values[::-1]}


def warned(result):
    return {each.code: each.file for each in result.findings if each.severity != "info"}


def assert_shows(path, pixel_range, expected):
    np.testing.assert_allclose(load_rgb(path, pixel_range), np.atleast_3d(expected) + np.zeros(3), atol=0.51)


def write_png(path, values, orientation=1):
    """Pillow can't write 16-bit colour."""
    (exif := Image.Exif())[0x0112] = orientation
    header = struct.pack(">IIBBxxx", values.shape[1], values.shape[0], 16, {3: 2, 4: 6}[values.shape[2]])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = [b"IHDR" + header, b"eXIf" + exif.tobytes()[6:], b"IDAT" + rows, b"IEND"]
    packed = ((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))


@pytest.mark.parametrize("layout", [{}, {"byteorder": ">"}, {"byteorder": ">", "compression": "zlib"}])
@pytest.mark.parametrize("ramp", [RAMP, COLOUR_RAMP], ids=["grey", "rgb"])
@pytest.mark.parametrize(
    ("dtype", "black"),
    [("i1", -128), ("u2", 51_200), ("i2", -100), ("u4", 2**31 - 9), ("i4", -9), ("f4", -40), ("f8", 3)],
)
def test_every_type_of_tiff_value_is_scaled_by_the_range(tmp_path, dtype, black, ramp, layout):
    levels = np.rint(ramp * 255)
    turned = [(0x0112, "H", 1, 6)]
    tifffile.imwrite(path := tmp_path / "a.tif", (levels + black).astype(dtype), extratags=turned, **layout)
    assert_shows(path, (black, black + 255), np.rot90(levels, -1))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_colour_png_keeps_its_low_byte_and_its_orientation(tmp_path, orientation):
    levels = np.rint(COLOUR_RAMP * 255).astype(np.uint8)
    write_png(tmp_path / "deep.png", levels.astype(int) + 1024, orientation)
    (image := Image.fromarray(levels)).getexif()[0x0112] = orientation
    assert_shows(tmp_path / "deep.png", (1024, 1279), np.asarray(ImageOps.exif_transpose(image)))


def test_netpbm_deep_cut_outs_and_inverted_grey(tmp_path):
    levels = np.rint(COLOUR_RAMP * 255)
    (tmp_path / "a.ppm").write_bytes(b"P6\n# camera\n32 24\n65535\n" + levels.astype(">u2").tobytes())
    assert_shows(tmp_path / "a.ppm", (0, 255), levels)
    write_png(tmp_path / "a.png", np.dstack([levels, (RAMP > 0.5) * 65535]))
    assert_shows(tmp_path / "a.png", (0, 255), np.where(RAMP[..., None] > 0.5, levels, 255))
    tifffile.imwrite(tmp_path / "a.tif", (levels[..., 0] * 257).astype("u2"), photometric="miniswhite")
    assert_shows(tmp_path / "a.tif", (0, 65535), 255 - levels[..., 0])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((RAMP * 4000).astype("u2"), (0, 4095)),
        ((COLOUR_RAMP * 1000).astype("u2"), (0, 1023)),
        ((RAMP * 250).astype("u2"), (0, 255)),
        ((RAMP * 0.9).astype("f4"), (0, 1)),
        (np.where(RAMP > 0.5, 51_500, 51_300).astype("u2"), (51_280, 51_520)),
        (np.where(RAMP > 0.5, 400, -600).astype("i2"), (-700, 500)),
    ],
)
def test_the_range_is_a_usual_one_or_else_the_datas_own(tmp_path, values, expected):
    result = checked(tmp_path / "data", both_classes(values))
    result.manifest.write(tmp_path / "manifest")
    assert result.manifest.pixel_range == expected
    assert Manifest.read(tmp_path / "manifest") == result.manifest


def test_only_the_sound_pixels_of_training_images_decide(tmp_path):
    clean = np.full((300, 400), 20, "f4")
    clean[100:200, 100:200] = 30
    spoilt = clean.copy()
    spoilt[5, 5], spoilt[9, 9], spoilt[20, 20], spoilt[:, 51] = 9000, -500, np.inf, 700
    spoilt[-60:], spoilt[-120:-60, :90] = np.nan, -9999
    images = both_classes(spoilt) | {"train/a/broken.tif": clean * 50, "val/a/0.tif": clean + 99}
    result = checked(tmp_path, images)
    assert result.manifest.pixel_range == (19, 31)
    assert warned(result)["clipped_image"] == "train/a/broken.tif"
    shown = np.asarray(load_rgb(tmp_path / "train/a/0.tif", (19, 31)))[..., 0]
    assert [shown[at] for at in ((0, 0), (150, 150), (5, 5), (9, 9), (-1, 0))] == [21, 234, 255, 0, 0]


def test_a_small_warm_object_is_not_clipped(tmp_path):
    scene = np.tile(np.array([1000, 1100], "u2").repeat(100), (200, 1))
    scene[50:53, 50:53] = 1250
    assert checked(tmp_path, both_classes(scene)).manifest.pixel_range == (975, 1275)


def test_deep_images_beside_8_bit_ones_look_like_them(tmp_path):
    dim = np.rint(RAMP * 60 + 90)
    result = checked(tmp_path, both_classes(dim.astype("u1")) | {"train/a/deep.tif": (dim * 257).astype("u2")})
    for name in ("0", "deep"):
        assert_shows(tmp_path / f"train/a/{name}.tif", result.manifest.pixel_range, dim)


def test_two_scales_in_one_dataset_are_named(tmp_path):
    full = both_classes((RAMP * 60_000).astype("u2"))
    dim = checked(tmp_path, full | {"train/a/dim.tif": (RAMP * 255).astype("u2")})
    assert warned(dim)["flat_image"] == "train/a/dim.tif"
    floats = checked(tmp_path, {"train/b/float.tif": RAMP.astype("f4")})
    assert (floats.manifest, warned(floats)["mixed_pixel_scales"]) == (None, "train/b/float.tif")


def test_previews_and_versions_use_the_datasets_range(tmp_path):
    base = checked(tmp_path / "base", both_classes(np.where(RAMP > 0.5, 51_500, 51_300).astype("u2")))
    preview = np.asarray(Image.open(tmp_path / draw_previews(base.manifest, base.locate, tmp_path)[0]["picture"]))
    assert (preview[60, 200, 0], preview[200, 200, 0]) == pytest.approx((21, 234), abs=3)
    version = checked(tmp_path / "new", {"train/a/hot.tif": (RAMP * 200 + 60_000).astype("u2")}, base.manifest)
    assert version.manifest.pixel_range == base.manifest.pixel_range
    assert warned(version)["clipped_image"] == "train/a/hot.tif"


def test_without_a_range_the_scale_is_that_of_the_type(tmp_path):
    counts = np.rint(COLOUR_RAMP * 4095).astype("u2")
    for values, expected in (
        (counts[..., 0], counts[..., 0] / 257),
        (counts, counts >> 8),
        (RAMP.astype("f4"), RAMP * 255),
        (RAMP.astype("f4") * 9, RAMP * 9),
        (COLOUR_RAMP, COLOUR_RAMP * 255),
    ):
        tifffile.imwrite(tmp_path / "a.tif", values)
        assert_shows(tmp_path / "a.tif", None, expected)


def bands(count, dtype="u1"):
    return np.dstack([RAMP * 200] * count).astype(dtype)


@pytest.mark.parametrize(
    ("values", "layout", "code"),
    [
        (bands(5).T, {"photometric": "minisblack"}, "extra_pages"),
        (bands(2, "u2").T, {"photometric": "minisblack", "bigtiff": True}, "extra_pages"),
        (bands(4), {"photometric": "rgb", "extrasamples": ["unspecified"]}, "extra_bands"),
        (bands(13, "u2"), {"photometric": "minisblack", "planarconfig": "contig"}, "extra_bands"),
        (bands(3).T, {"photometric": "minisblack", "planarconfig": "separate", "compression": "zlib"}, "extra_bands"),
        (bands(3, "u2").T, {"photometric": "rgb", "planarconfig": "separate"}, "unsupported_image"),
        (bands(4), {"photometric": "rgb"}, "data_in_alpha"),
        (bands(4, "u2") * 20, {"photometric": "rgb"}, "data_in_alpha"),
        (bands(4) * np.uint8([1, 1, 1, 0]), {"photometric": "rgb"}, "data_in_alpha"),
        (np.dstack([bands(3), np.where(RAMP < 0.2, 90, 255)]).astype("u1"), {"photometric": "rgb"}, "data_in_alpha"),
        (np.ones((99, 99, 3), "f4"), {"photometric": "rgb"}, "image_too_large"),
    ],
)
def test_an_image_that_would_lose_data_is_refused_by_name(tmp_path, values, layout, code):
    tifffile.imwrite(class_folders(tmp_path, 1, 1) / "train/red/odd.tif", values, **layout)
    result = check_dataset(tmp_path, "classification", limits=DataLimits(image_pixels=9000))
    assert warned(result) == {code: "train/red/odd.tif"}
    assert len(result.manifest.samples) == 6


def test_a_mask_with_a_page_for_each_class_is_refused(tmp_path):
    blob((200, 0, 0), 0, (32, 24)).save(place(tmp_path, "images/0.png"))
    tifffile.imwrite(place(tmp_path, "masks/0.tif"), np.ones((2, 24, 32), "u1"), photometric="minisblack")
    assert warned(check_dataset(tmp_path, "segmentation"))["extra_pages"] == "masks/0.tif"


def test_thumbnails_and_transparency_are_no_data_but_frames_are(tmp_path):
    folder, photo = class_folders(tmp_path, 2, 1) / "train/red", blob((200, 0, 0), "photo")
    photo.save(folder / "thumbnail.tif", save_all=True, append_images=[photo.reduce(4)])
    photo.save(folder / "phone.jpg", "MPO", save_all=True, append_images=[photo.rotate(9)])
    photo.save(folder / "moving.gif", save_all=True, append_images=[photo.rotate(9)])
    ImageDraw.Draw(shape := Image.new("L", photo.size)).ellipse((8, 8, 38, 32), 255)
    soft = shape.filter(ImageFilter.GaussianBlur(2))
    Image.merge("RGBA", [*photo.split(), soft]).save(folder / "cut_out.png")
    Image.merge("RGBA", [*photo.split(), Image.new("L", photo.size, 200)]).save(folder / "faded.png")
    Image.merge("LA", [Image.new("L", photo.size), soft.point(lambda value: value // 2)]).save(folder / "ink.png")
    result = check_dataset(tmp_path, "classification")
    assert (len(result.manifest.samples), warned(result)) == (15, {"extra_frames": "train/red/moving.gif"})


def test_a_heic_photo_is_read_upright(tmp_path):
    (path := class_folders(tmp_path, 1, 1) / "train/red/IMG_1.HEIC").write_bytes(TURNED_HEIC)
    path.with_name("cut.heic").write_bytes(TURNED_HEIC[:-60])
    result = check_dataset(tmp_path, "classification")
    file = next(file for file in result.manifest.files() if file.path.endswith("HEIC"))
    assert (file.width, file.height, warned(result)) == (32, 64, {"corrupt_image": "train/red/cut.heic"})
    np.testing.assert_allclose(np.asarray(load_rgb(path))[[5, 58], 16], [(255, 0, 0), (0, 0, 255)], atol=4)
