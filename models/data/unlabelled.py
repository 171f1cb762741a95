"""The finding for samples that have no label."""

from models.data.scan import Scan


def note_unlabelled(
    scan: Scan, keys: list[str], alone: bool, fault: str, noun: str = "images", advice: str = ""
) -> None:
    """`alone` says that no sample has a label. Such a dataset is meant for infer, and so gets no warning."""
    if keys:
        message = f"{len(keys)} {noun}, this one first, {fault}. Only infer uses them. {advice}".rstrip()
        code = "unlabelled_images" if noun == "pairs" else f"unlabelled_{noun}"
        scan.note("info" if alone else "warning", code, keys[0], message)
