from models.data.recognition import Evidence, Listing, Strength


def evidence(files: Listing) -> Evidence | None:
    return Evidence(Strength.LABELS, "a list of counts", "counts.json") if "counts.json" in files.paths else None
