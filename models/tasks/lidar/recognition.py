"""How a dataset is recognised as one for lidar."""

from models.data.recognition import Evidence, Listing


def evidence(files: Listing) -> Evidence | None:
    return files.as_samples("point clouds", ".bin")
