"""The JSON files of a skeleton dataset."""

from pathlib import PurePosixPath
from typing import Any

from models.core.contract import Json
from models.core.errors import DataError
from models.data.scan import Scan

GRAPH_FILE = "skeleton.json"


def read_json(scan: Scan, file: str) -> Any:
    document = scan.document(file, "bad_json")
    return {key.strip().lower(): value for key, value in document.items()} if isinstance(document, dict) else document


def read_graph(scan: Scan, joints: int) -> Json | None:
    """The bones and the centre joint in skeleton.json, or None without that file."""
    file = next((name for name in scan.names if PurePosixPath(name).name.lower() == GRAPH_FILE), None)
    if file is None:
        return None
    document = read_json(scan, file)
    try:
        edges = [[int(first), int(second)] for first, second in document["edges"]]
        centre = int(document.get("center", document.get("centre", 0)))
    except (LookupError, TypeError, ValueError, OverflowError):
        message = f'{file} must be like {{"edges": [[0, 1], [1, 2]], "center": 1}}.'
        raise DataError("bad_skeleton", message, file) from None
    if wrong := [joint for edge in [*edges, [centre]] for joint in edge if not 0 <= joint < joints]:
        message = f"{file} names joint {wrong[0]}, but the data has {joints} joints. Count them from 0."
        raise DataError("bad_skeleton", message, file)
    return {"edges": edges, "center": centre}
