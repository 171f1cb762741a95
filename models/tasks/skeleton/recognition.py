"""How a dataset is recognised as one for skeleton sequences."""

from models.data.recognition import Evidence, Listing, Strength


def evidence(files: Listing) -> Evidence | None:
    if poses := files.matching(files.ending_in(".json"), r'"pose(3d|25d)"\s*:'):
        return Evidence(Strength.SAMPLES, "body poses", poses[0])
    return files.as_samples("NumPy arrays", ".npy")
