"""How a dataset is recognised as one for skeleton sequences."""

from models.data.recognition import Evidence, Listing, Strength


def evidence(files: Listing) -> Evidence | None:
    if poses := files.matching(files.ending_in(".json"), r'"pose(3d|25d)"\s*:'):
        return Evidence(Strength.SAMPLES, "body poses", poses[0])
    # Arrays that are named after images are their depth maps or, as Ultralytics writes them, their cached pixels.
    if any(files.paths[name].stem in files.stems for name in files.ending_in(".npy")):
        return None
    return files.as_samples("NumPy arrays", ".npy")
