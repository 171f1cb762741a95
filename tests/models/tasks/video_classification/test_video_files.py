import numpy as np
import pytest

from models.actions.check import check_dataset
from models.tasks.video_classification.decoding import read_frames
from tests.support.motion import flow_set, write_frames, write_video

CONTAINERS = [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "mpeg4"), ("webm", "libvpx-vp9"), ("ts", "libx264")]


def counting(frames=40):
    """Frame n is 6n bright, under a noisy strip that gives each frame some bytes."""
    clip = np.broadcast_to(6 * np.arange(frames, dtype=np.uint8)[:, None, None, None], (frames, 64, 64, 3)).copy()
    clip[:, :16] = np.random.default_rng(0).integers(0, 255, (frames, 16, 64, 1))
    return clip


@pytest.mark.parametrize(("suffix", "codec"), CONTAINERS)
def test_the_frames_asked_for_are_the_frames_read(tmp_path, suffix, codec):
    path = write_video(tmp_path / "walk" / f"a.{suffix}", counting(), codec)
    (sample,) = check_dataset(tmp_path, "video_classification").manifest.samples
    assert (sample.main.frames, sample.main.width) == (40, 64)
    frames = dict(read_frames(path, [39, 0, 9, 9, 10, 25], 40))
    assert {index: round(np.asarray(image)[40:].mean() / 6) for index, image in frames.items()} == {
        index: index for index in (0, 9, 10, 25, 39)
    }


@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [*((*kind, {}) for kind in CONTAINERS[:4]), ("mp4", "libx264", {"movflags": "faststart"})],
)
def test_a_truncated_video_is_named(tmp_path, suffix, codec, options):
    whole = write_video(tmp_path / "run" / f"whole.{suffix}", counting(), codec, **options).read_bytes()
    write_video(tmp_path / "walk" / "other.mp4", counting(10))
    (tmp_path / "walk" / f"cut.{suffix}").write_bytes(whole[: len(whole) * 6 // 10])
    checked = check_dataset(tmp_path, "video_classification")
    assert [(each.code, each.file) for each in checked.findings] == [("corrupt_video", f"walk/cut.{suffix}")]
    assert len(checked.manifest.samples) == 2


def test_a_playlist_with_a_videos_name_opens_no_other_file(tmp_path):
    write_video(tmp_path / "run" / "real.mp4", counting(10))
    (tmp_path / "run" / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    checked = check_dataset(tmp_path, "video_classification")
    assert [sample.key for sample in checked.manifest.samples] == ["real.mp4"]


def test_frames_are_in_the_order_of_their_numbers(tmp_path):
    for name in ("run", "walk"):
        write_frames(tmp_path / name / "clip", counting(12))
    sample = check_dataset(tmp_path, "video_classification").manifest.samples[0]
    assert (sample.key, sample.label) == ("run/clip", {"class": "run"})
    assert [file.path for file in sample.files.values()] == [f"run/clip/{number}.png" for number in range(12)]


def test_a_clip_whose_flow_has_lost_a_frame_is_named(tmp_path):
    (flow_set(tmp_path) / "train/leftwards/0/v/3.png").unlink()
    checked = check_dataset(tmp_path, "video_classification")
    assert ("uneven_flow", "train/leftwards/0") in [(each.code, each.file) for each in checked.findings]
    assert checked.manifest.splits() == {"train": 15, "val": 6}


def test_clips_that_start_alike_are_split_and_a_stray_video_costs_none_of_them(tmp_path):
    for number in range(10):
        clip = counting(3)
        clip[1:, -1] = number
        write_frames(tmp_path / ("run", "walk")[number % 2] / str(number), clip)
    write_video(tmp_path / "preview.mp4", counting(3))
    checked = check_dataset(tmp_path, "video_classification")
    assert checked.manifest.splits() == {"train": 8, "val": 2}
    assert [(each.code, each.file) for each in checked.findings if each.severity == "warning"] == [
        ("mixed_formats", "preview.mp4")
    ]
