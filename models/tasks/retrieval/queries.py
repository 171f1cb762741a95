"""What a dataset's queries are matched against, and which of them have a true match there."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from models.data.manifest import SCORED, Sample
from models.data.samples import note_conflicting_copies
from models.data.scan import Scan

_IMBALANCE = 10


def reference_split(samples: list[Sample], kept: Collection[str] = ()) -> str | None:
    """The split that serves as the gallery, or None for the references of a model that keeps the classes `kept`.

    Queries of classes that are known nowhere else are matched with each other.
    """
    if any(sample.split == "reference" for sample in samples):
        return "reference"
    queries = _classes(samples, "val") or _classes(samples, "test")
    for source, known in (("train", set(_classes(samples, "train"))), (None, set(kept))):
        if known and 2 * sum(name in known for name in queries) >= len(queries):
            return source
    return next((split for split in ("val", "test") if _classes(samples, split)), None)


def why_unscorable(samples: list[Sample]) -> str | None:
    """The cause and its fix, if there are queries and none has a true match."""
    queries, unanswered = len(_classes(samples, "val")), _unanswered(samples, by_camera=True)
    if not queries or len(unanswered) < queries:
        return None
    if len(_unanswered(samples, by_camera=False)) < queries:
        return (
            f"No query has a valid match: each identity, as in {unanswered[0].key}, is in the gallery only from the "
            "query's own camera, and such matches don't count. Add images from other cameras, or upload the dataset "
            'with the options {"protocol": "single_camera"}, whose scores are higher and are labelled as such.'
        )
    return (
        f"No query has a valid match: no other image in the {reference_split(samples)} split has the class of any "
        f"query, such as '{unanswered[0].label['class']}' of {unanswered[0].key}. Add references of those classes."
    )


def with_queries(scan: Scan, samples: list[Sample]) -> list[Sample]:
    """If there is no val split and most references are of classes that train lacks, make them the queries too."""
    samples = _without_own_matches(scan, samples)
    references, trained = _classes(samples, "reference"), set(_classes(samples, "train"))
    if _classes(samples, "val") or not trained or 2 * sum(name in trained for name in references) >= len(references):
        return samples
    scan.note("info", "split_made", None, "There are no queries, so each reference is matched with the others.")
    return [replace(sample, split="val") if sample.split == "reference" else sample for sample in samples]


def _without_own_matches(scan: Scan, samples: list[Sample]) -> list[Sample]:
    """A query that is also a reference would find itself, unless its camera rules that match out."""
    references = {sample.main.sha256: sample.key for sample in samples if sample.split == "reference"}
    kept = []
    for sample in samples:
        twin = references.get(sample.main.sha256)
        if twin and sample.split in SCORED and sample.label and "camera" not in sample.label:
            message = f"The same file is the reference {twin}, and would find itself. So this query is left out."
            scan.note("warning", "split_leak", sample.key, message)
        else:
            kept.append(sample)
    return kept


def note_oddities(scan: Scan, samples: list[Sample]) -> None:
    if cause := why_unscorable(samples):
        # Such a dataset may still be meant for a trained model, so it is training that refuses it.
        scan.note("warning", "no_valid_query", None, cause)
    else:
        for query in _unanswered(samples, by_camera=True):
            message = f"The gallery has no valid match for '{query.label['class']}', so this query is not scored."
            scan.note("warning", "query_without_match", query.key, message)
    queries_last = sorted(filter(lambda sample: sample.label, samples), key=lambda sample: sample.split == "val")
    note_conflicting_copies(scan, queries_last, "class")
    sizes = Counter(_classes(samples, "train")).most_common()
    if sizes and sizes[0][1] >= _IMBALANCE * sizes[-1][1]:
        counts = " and ".join(f"{count} of '{name}'" for name, count in (sizes[0], sizes[-1]))
        scan.note("info", "class_imbalance", None, f"Training images: {counts}. Batches take all classes equally.")


def _unanswered(samples: list[Sample], by_camera: bool) -> list[Sample]:
    source = reference_split(samples)
    cameras: dict[str, Counter[int | None]] = defaultdict(Counter)
    for sample in samples:
        if sample.split == source:
            cameras[sample.label["class"]][sample.label.get("camera")] += 1

    def answers(query: Sample) -> int:
        seen = cameras[query.label["class"]]
        if by_camera and "camera" in query.label:
            return seen.total() - seen[query.label["camera"]]
        return seen.total() - (source == "val")

    return [sample for sample in samples if sample.split == "val" and not answers(sample)]


def _classes(samples: list[Sample], split: str) -> list[str]:
    return [sample.label["class"] for sample in samples if sample.split == split]
