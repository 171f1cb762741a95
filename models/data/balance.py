"""How a dataset's samples are spread over its classes."""

from collections import Counter

from models.data.manifest import Manifest, Sample
from models.data.scan import Scan

_IMBALANCE = 10


def classes_of(sample: Sample) -> list[str]:
    """The class of each thing in a sample's label: of the sample itself, its objects, its regions or its characters."""
    label = sample.label or {}
    if "class" in label:
        return [label["class"]]
    return [*(item["class"] for item in label.get("objects", ())), *label.get("pixels", ()), *label.get("text", "")]


def note_imbalance(scan: Scan, manifest: Manifest, noun: str | None) -> None:
    """`noun` is what is counted. Without one, nothing is said."""
    counts = Counter(name for sample in manifest.samples if sample.split == "train" for name in classes_of(sample))
    if counts and noun:
        (largest, most), (smallest, fewest) = counts.most_common()[0], counts.most_common()[-1]
        if most >= _IMBALANCE * fewest:
            message = (
                f"'{largest}' has {most} training {noun} and '{smallest}' {fewest}. Read the scores class by class."
            )
            scan.note("warning", "class_imbalance", None, message)
