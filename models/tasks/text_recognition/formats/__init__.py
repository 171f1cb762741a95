"""Reads text recognition datasets: list files or LMDB. A label is {"text": text}, and the classes are characters."""

from models.core.errors import DataError
from models.core.task import DataOptions
from models.data.samples import image_samples, note_conflicting_copies, note_unlabelled
from models.data.scan import Reading, Scan
from models.tasks.text_detection.formats.paddle import leave_out_tool_files, paddle_lists, read_paddle
from models.tasks.text_recognition.formats.alphabet import alphabet
from models.tasks.text_recognition.formats.databases import database_names, read_database
from models.tasks.text_recognition.formats.lists import read_lists

_LAYOUT = "Put the images beside a gt.txt with lines such as `w1.png<TAB>exit`, or in LMDB folders."


def read(scan: Scan, format: str | None, options: DataOptions) -> Reading:
    databases = [] if format == "list" else database_names(scan)
    outlines = paddle_lists(scan)
    pages = read_paddle(scan, outlines)
    leave_out_tool_files(scan)
    # TAO's conversion leaves its database beside the images that it was made from.
    listed = {} if format == "lmdb" else read_lists(scan)
    if outlines and not listed and not databases:
        message = f"{outlines[0]} has the outlines of text on whole pages. Use the task text_detection for it."
        raise DataError("wrong_task", f"{message} This task needs a picture of each word. {_LAYOUT}", outlines[0])
    pages = {name: page for name, page in pages.items() if name not in listed}
    scan.leave_out("info", "extra_files", [*outlines, *pages], "These pages are a dataset for text_detection.")
    if databases and not listed:
        format, samples = "lmdb", [sample for name in databases for sample in read_database(scan, name)]
    elif format == "lmdb" or not scan.image_names or (format and not listed):
        raise DataError("no_usable_data", f"No {format or 'image or LMDB'} file was found. {_LAYOUT}")
    else:
        scan.leave_out("info", "unused_database", databases, "The lists were read instead. The format lmdb reads it.")
        format = "list"
        words = (name for name in scan.image_names if name not in pages)
        samples = image_samples(scan, ((name, *listed.get(name, (None, ""))) for name in words))
    note_unlabelled(scan, samples, "have no text", advice=_LAYOUT)
    note_conflicting_copies(scan, samples, "text")
    return Reading(format, alphabet(scan, [sample for sample in samples if sample.label]), samples)
