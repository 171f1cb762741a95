"""Reads text recognition datasets: list files or LMDB. A label is {"text": text}, and the classes are characters."""

from models.core.errors import DataError
from models.core.task import DataOptions
from models.data.manifest import Sample as Sample
from models.data.samples import image_samples, note_conflicting_copies, note_unlabelled
from models.data.scan import Reading, Scan
from models.tasks.text_recognition.formats.alphabet import alphabet
from models.tasks.text_recognition.formats.databases import database_names, read_database
from models.tasks.text_recognition.formats.lists import read_lists

_LAYOUT = "Put the images beside a gt.txt with lines such as `w1.png<TAB>exit`, or in LMDB folders."


def read(scan: Scan, format: str | None, options: DataOptions) -> Reading:
    databases = [] if format == "list" else database_names(scan)
    # TAO's conversion leaves its database beside the images that it was made from.
    listed = {} if format == "lmdb" else read_lists(scan)
    if databases and not listed:
        format, samples = "lmdb", [sample for name in databases for sample in read_database(scan, name)]
    elif format == "lmdb" or not scan.image_names or (format and not listed):
        raise DataError("no_usable_data", f"No {format or 'image or LMDB'} file was found. {_LAYOUT}")
    else:
        scan.leave_out("info", "unused_database", databases, "The lists were read instead. The format lmdb reads it.")
        format = "list"
        samples = image_samples(scan, ((name, *listed.get(name, (None, ""))) for name in scan.image_names))
    note_unlabelled(scan, samples, "have no text", advice=_LAYOUT)
    note_conflicting_copies(scan, samples, "text")
    return Reading(format, alphabet(scan, [sample for sample in samples if sample.label]), samples)
