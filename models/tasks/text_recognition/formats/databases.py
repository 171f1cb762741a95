"""LMDB databases with the keys `num-samples`, `image-000000001` and `label-000000001`."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import lmdb
from lmdb.verify import VerifyError, verify

from models.core.errors import DataError
from models.data.manifest import Sample
from models.data.names import printable, split_in
from models.data.scan import Scan


def database_names(scan: Scan) -> list[str]:
    return [name for name in scan.names if PurePosixPath(name).name.lower() == "data.mdb"]


def read_database(scan: Scan, name: str) -> list[Sample]:
    path = str(scan.path(name))
    try:
        # The library maps the file and trusts its pointers, so a damaged one would end the process.
        if problems := verify(path, subdir=False):
            raise VerifyError(problems[0])
        with lmdb.open(path, subdir=False, readonly=True, lock=False) as database, database.begin() as records:
            return list(_samples(scan, name, records))
    except (VerifyError, lmdb.Error) as error:
        cause = str(error).replace(path, name)[:200]
        message = f"{name} is not a whole LMDB database ({cause}). Copy it again, or upload the images with a gt.txt."
        raise DataError("corrupt_database", message, name) from None


def _samples(scan: Scan, name: str, records: lmdb.Transaction) -> Iterator[Sample]:
    found, split = 0, split_in(name, scan.wrapper, any_word=True)
    for key, content in records.cursor():
        number = bytes(key).removeprefix(b"image-")
        if number == key or not number.isdigit():
            continue
        found += 1
        member = scan.extract(name, f"image-{number.decode()}", bytes(content))
        written = scan.decode_text(member, bytes(records.get(b"label-" + number) or b""))
        text = printable(written).replace("\xa0", " ").strip()
        if file := scan.image(member):
            yield Sample(member, {"image": file}, {"text": text} if text else None, split)
    declared = bytes(records.get(b"num-samples") or b"").strip()
    if not found:
        raise DataError(
            "no_usable_data", f"{name} has no keys such as image-000000001. Convert the images again.", name
        )
    if declared != str(found).encode():
        message = f"It holds {found} images, which were all read, but its num-samples is {declared[:20]!r}."
        scan.note("warning", "wrong_sample_count", name, message)
