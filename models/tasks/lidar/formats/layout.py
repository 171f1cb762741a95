"""Which files make up each frame, and its split."""

from dataclasses import dataclass

from models.data.names import folders_of, split_in
from models.data.pairing import FileIndex, Naming
from models.data.scan import Scan
from models.data.split_lists import ListedSplits, find_split_lists

# Where a cloud has files in two of these folders, the one in the earlier is used.
_LABEL_FOLDERS = ("label_2", "label", "labels", "label_all", "annotations")
_CALIBRATION_FOLDERS = ("calib", "calibs", "calibration")
_ROLES = "|".join(("lidar", "velodyne", "velodyne_reduced", *_LABEL_FOLDERS, *_CALIBRATION_FOLDERS))


@dataclass(frozen=True)
class Frame:
    cloud: str
    label: str | None
    calibration: str | None
    split: str


def find_frames(scan: Scan) -> list[Frame]:
    # KITTI's tools add a database of single objects, and copies of the clouds that are cut to the camera's view.
    clouds = [name for name in scan.with_suffix(".bin") if "gt_database" not in folders_of(name)]
    known = set(map(str.lower, clouds))
    copies = {name.replace("velodyne/", "velodyne_reduced/") for name in known if "velodyne/" in name}
    names = [name for name in clouds if name.lower() not in copies]
    index = FileIndex(scan, names, Naming("cloud", f"^(?:{_ROLES})$", mirrored=True))
    beside = [name for name in scan.with_suffix(".txt") if name.lower().removesuffix("txt") + "bin" in known]
    labels = index.pair(dict.fromkeys(_texts_in(scan, _LABEL_FOLDERS) + beside)) if names else {}
    files = reversed(_texts_in(scan, _CALIBRATION_FOLDERS))
    calibrations = {cloud: name for name in files for cloud in index.paired_with(name)}
    # Split folders often count their frames from 0 each, so a list of numbers can't say which frames it means.
    lists = [] if any(split_in(name) == "val" for name in scan.names) else find_split_lists(scan, labels=set(beside))
    # KITTI's test.txt repeats the numbers of labelled frames, so it counts only for those that no other list has.
    listed = ListedSplits(scan).read(index, [each for each in lists if each[1] != "test"], labels)
    listed.read(index, [each for each in lists if each[1] == "test"], {name for name in labels if not listed.get(name)})
    return [
        Frame(name, labels.get(name), calibrations.get(name), listed.get(name) or split_in(name, scan.wrapper))
        for name in names
    ]


def _texts_in(scan: Scan, folders: tuple[str, ...]) -> list[str]:
    return [name for folder in folders for name in scan.with_suffix(".txt") if folder in folders_of(name)]
