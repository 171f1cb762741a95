"""Which files make up each frame, and its split."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from models.data.names import printable, split_in, split_named
from models.data.scan import Scan

_LABEL_FOLDERS = ("label_2", "label", "labels", "label_all", "annotations")
_CALIBRATION_FOLDERS = ("calib", "calibs", "calibration")


@dataclass(frozen=True)
class Frame:
    cloud: str
    label: str | None
    calibration: str | None
    split: str


def find_frames(scan: Scan) -> list[Frame]:
    names = {name.lower(): name for name in scan.names}
    # Split folders often count their frames from 0 each, so a stem says nothing there.
    listed = {} if any(split_in(name) == "val" for name in scan.names) else _split_lists(scan)
    frames = []
    for name in scan.names:
        path = PurePosixPath(name.lower())
        if path.suffix != ".bin" or "gt_database" in path.parts:
            continue
        label = _beside(names, path, _LABEL_FOLDERS) or names.get(str(path.with_suffix(".txt")))
        split = listed.get(path.stem) or split_in(name, scan.wrapper) or ""
        frames.append(Frame(name, label, _beside(names, path, _CALIBRATION_FOLDERS), split))
    # KITTI's tools add copies that are cut to the camera's view.
    return [frame for frame in frames if not _is_copy(names, frame.cloud.lower())]


def stray_labels(scan: Scan, frames: list[Frame]) -> list[str]:
    used = {frame.label for frame in frames}
    texts = [name for name in scan.names if name.lower().endswith(".txt") and name not in used]
    return [name for name in texts if PurePosixPath(name).parent.name.lower() in _LABEL_FOLDERS]


def _is_copy(names: dict[str, str], cloud: str) -> bool:
    return "velodyne_reduced/" in cloud and cloud.replace("velodyne_reduced/", "velodyne/") in names


def _beside(names: dict[str, str], cloud: PurePosixPath, folders: tuple[str, ...]) -> str | None:
    """The text file of the same stem, where one of the cloud's folders has another name: lidar/val, or val/lidar."""
    parts = cloud.with_suffix(".txt").parts
    for depth in reversed(range(len(parts) - 1)):
        for folder in folders:
            if found := names.get("/".join([*parts[:depth], folder, *parts[depth + 1 :]])):
                return found
    return None


def _split_lists(scan: Scan) -> dict[str, str]:
    """By stem. KITTI's test.txt repeats the numbers of labelled frames, so train and val come first."""
    stems = {PurePosixPath(name.lower()).stem for name in scan.names if name.lower().endswith(".bin")}
    # A spreadsheet saves 000007 as 7.
    numbered = {stem.lstrip("0"): stem for stem in sorted(stems) if stem.isdecimal()}
    listed: dict[str, str] = {}
    for split in ("val", "train", "test"):
        for name in scan.names:
            path = PurePosixPath(name.lower())
            if path.suffix == ".txt" and split_named(path.stem) == split:
                written = _stems_in(scan.text(name))
                found = [stem if stem in stems else numbered.get(stem.lstrip("0")) for stem in written]
                for stem in filter(None, found):
                    listed.setdefault(stem, split)
                if written and not any(found) and split != "test":
                    message = "None of its lines names a cloud of the dataset. Give one file's name a line."
                    scan.note("warning", "unused_list", name, message)
    return listed


def _stems_in(text: str) -> list[str]:
    """Each line is tried whole, for names with spaces, and word by word. Comments are left out."""
    lines = [line.strip() for line in printable(text).lower().split("\n") if not line.lstrip().startswith("#")]
    entries = (entry.strip("\"',; ") for line in lines for entry in (line, *re.split(r"[\s,;]+", line)))
    files = (entry.replace("\\", "/").rpartition("/")[2] for entry in entries)
    return [stem for file in files if (stem := file.removesuffix(".bin").removesuffix(".txt"))]
