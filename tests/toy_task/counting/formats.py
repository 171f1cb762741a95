"""Images, and a counts.json that maps their names to numbers."""

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from models.core.errors import DataError
from models.core.task import DataOptions
from models.data.names import split_in
from models.data.samples import image_samples
from models.data.scan import Reading, Scan

LABELS = "counts.json"


def read(scan: Scan, format: str | None, options: DataOptions) -> Reading:
    if LABELS not in scan.names:
        raise DataError("no_usable_data", f"The dataset has no {LABELS}. Add one beside the images' folders.")
    try:
        counts = TypeAdapter(dict[str, NonNegativeInt]).validate_json(scan.text(LABELS))
    except ValidationError:
        raise DataError("bad_labels", f"{LABELS} must map each image's name to a whole number.", LABELS) from None
    labels = {name: {"count": count} for name, count in counts.items()}
    entries = ((name, labels.get(name), split_in(name)) for name in scan.image_names)
    return Reading("json", classes=[], samples=image_samples(scan, entries))
