import numpy as np
import pytest
import torch
from PIL import Image

from models.actions.check import check_dataset
from models.core.contract import DataLimits
from models.data.images import load_rgb
from models.data.pixels import stretch
from models.data.text import decode_text
from tests.support.pictures import class_folders

ORANGE, GREY = (200, 100, 50), (128, 128, 128)


def filled(mode, value):
    return Image.new(mode, (8, 8), value)


@pytest.mark.parametrize(
    ("image", "suffix", "colour"),
    [
        (filled("CMYK", (55, 155, 205, 0)), "jpg", ORANGE),
        (filled("RGB", ORANGE).quantize(), "gif", ORANGE),
        (filled("RGBA", (*ORANGE, 255)), "png", ORANGE),
        (filled("RGBA", (0, 0, 0, 0)), "png", (255, 255, 255)),
        (filled("RGB", ORANGE), "bmp", ORANGE),
        (filled("RGB", ORANGE), "webp", ORANGE),
        (filled("L", 128), "jpg", GREY),
        (filled("LA", (128, 255)), "png", GREY),
        (filled("1", 1), "png", (255, 255, 255)),
        (filled("I;16", 128 * 257), "png", GREY),
        (filled("I;16", 128 * 257), "tif", GREY),
        (filled("F", 128 / 255), "tif", GREY),
    ],
)
def test_every_common_mode_becomes_the_colour_it_shows(tmp_path, image, suffix, colour):
    image.save(path := tmp_path / f"image.{suffix}")
    assert load_rgb(path).getpixel((4, 4)) == pytest.approx(colour, abs=3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "xmp.jpg"])
def test_exif_orientation_turns_the_image(tmp_path, suffix):
    image = Image.new("RGB", (40, 20))
    image.paste((255, 255, 255), (0, 0, 20, 20))
    (exif := Image.Exif())[0x0112] = 6
    metadata = {"xmp": b'<rdf:Description tiff:Orientation="6"/>'} if "xmp" in suffix else {"exif": exif}
    image.save(path := tmp_path / f"turned.{suffix}", **metadata)
    upright = load_rgb(path)
    # Orientation 6 is a quarter turn clockwise, so the left half becomes the top.
    assert upright.size == (20, 40)
    assert upright.getpixel((10, 5))[0] > 250 > 5 > upright.getpixel((10, 35))[0]


def test_resizing_is_antialiased_bilinear_as_in_pytorch():
    board = (np.indices((64, 64)).sum(0) % 2 * 255).astype(np.uint8)
    assert np.abs(stretch(Image.fromarray(board).convert("RGB"), 16, 16)[:, 1:-1, 1:-1] - 127.5).max() <= 1
    noise = np.random.default_rng(0).integers(0, 256, (50, 70, 3), dtype=np.uint8)
    batch = torch.from_numpy(noise).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(batch, (20, 24), mode="bilinear", antialias=True)[0]
    assert np.abs(stretch(Image.fromarray(noise), 20, 24) - expected.numpy()).max() <= 1.01


@pytest.fixture
def with_half_a_jpeg(tmp_path):
    path = class_folders(tmp_path) / "train" / "red" / "half.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return tmp_path


def test_a_corrupt_image_is_skipped_and_named(with_half_a_jpeg):
    checked = check_dataset(with_half_a_jpeg, "classification")
    assert checked.manifest.splits() == {"train": 24, "val": 9}
    assert [(each.code, each.file) for each in checked.findings] == [("corrupt_image", "train/red/half.jpg")]


def test_a_corrupt_image_can_make_the_dataset_invalid(with_half_a_jpeg):
    checked = check_dataset(with_half_a_jpeg, "classification", options={"skip_corrupt": False})
    assert (checked.manifest, checked.findings[0].severity, checked.findings[0].file) == (
        None,
        "error",
        "train/red/half.jpg",
    )


def test_conversions_are_counted_and_huge_images_refused(tmp_path):
    filled("CMYK", 0).save(class_folders(tmp_path) / "train" / "red" / "print.jpg")
    Image.new("1", (100, 100)).save(tmp_path / "train" / "red" / "huge.png")
    findings = {
        each.code: each
        for each in check_dataset(tmp_path, "classification", limits=DataLimits(image_pixels=9999)).findings
    }
    assert "1 CMYK" in findings["converted_to_rgb"].message
    assert findings["image_too_large"].file == "train/red/huge.png"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, end):
    assert decode_text(f"café{end}thé{end}".encode(encoding)) == "café\nthé\n"
