"""Unpacks zip and tar archives. Only plain files and folders are ever created, and only inside the target."""

import errno
import io
import lzma
import shutil
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Literal

from models.core.contract import DataLimits
from models.core.errors import DataError
from models.data.manifest import Finding
from models.data.names import is_clutter, printable
from models.data.text import ENCODING_ADVICE, decode_name

_BLOCK = 2**20
_MOST_FINDINGS = 1000
_MOST_FOLDERS = 64
_LONGEST_HEADER = 2**20
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_ZIP_UNICODE_PATH = 0x7075
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError, RecursionError)
_NAME_FAULTS = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.EILSEQ)
_Kind = Literal["file", "folder", "link", "other"]


@dataclass(frozen=True)
class _Entry:
    name: str
    kind: _Kind
    size: int
    open: Callable[[], IO[bytes] | None]
    target: str = ""
    """For a link, the entry that it stands for."""
    is_unicode: bool = False
    """Whether the archive says that the name is UTF-8. Other names hold their original bytes (see `decode_name`)."""


def unpack(archive: Path, folder: Path, limits: DataLimits, encoding: str | None = None) -> list[Finding]:
    """Unpack into an empty folder, and return what was left out. Raises DataError for an unusable archive.

    If one name is not UTF-8, all are read in `encoding`, since short names can be valid UTF-8 by chance.
    """
    try:
        return _unpack(archive, folder, limits, "utf-8")
    except DataError as error:
        if error.code != "bad_encoding" or not encoding:
            raise
    shutil.rmtree(folder)
    return _unpack(archive, folder, limits, encoding)


def _unpack(archive: Path, folder: Path, limits: DataLimits, encoding: str) -> list[Finding]:
    folder.mkdir(parents=True, exist_ok=True)
    writer = _Writer(folder, limits)
    example = ""
    try:
        for count, entry in enumerate(_entries(archive), 1):
            if count > limits.entries:
                raise DataError("too_many_entries", f"The archive has more than {limits.entries} entries. Split it.")
            if not entry.is_unicode:
                entry = _decoded(entry, encoding)
                example = example if entry.name.isascii() else printable(entry.name)[-200:]
            writer.add(entry)
        writer.copy_links()
    except NotImplementedError as error:
        raise DataError("unsupported_archive", f"The archive can't be read ({error}). Pack it as tar.gz.") from None
    except (*_DAMAGE, OSError) as error:
        # Decompressors report damage as an OSError without a number, and a damaged offset makes a seek invalid.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        message = f"The archive is damaged or incomplete ({printable(str(error))[:200]}). Pack and upload it again."
        raise DataError("broken_archive", message) from None
    if encoding != "utf-8":
        message = f"File names were read as {encoding}, giving '{example}'."
        writer.findings.append(Finding("info", "encoding_used", None, message))
    return writer.findings


def _decoded(entry: _Entry, encoding: str) -> _Entry:
    try:
        return replace(entry, name=decode_name(entry.name, encoding), target=decode_name(entry.target, encoding))
    except UnicodeDecodeError as error:
        if any(map(is_clutter, _parts(entry.name) or ())):
            return entry
        name = printable(error.object.decode(errors="backslashreplace"))[:1000]
        message = (
            f"The name {name} is not {encoding}. Pack the archive with UTF-8 names, or {ENCODING_ADVICE}. "
            "Windows writes a zip's names in cp850 in Western Europe, cp852 in Central Europe and cp866 in Russia."
        )
        raise DataError("bad_encoding", message, name) from None


def _entries(archive: Path) -> Iterator[_Entry]:
    with archive.open("rb") as stream:
        start = stream.read(512)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")):
        return _zip_entries(archive)
    if (
        start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ"))
        or start[257:262] == b"ustar"
        or tarfile.is_tarfile(archive)
    ):
        return _tar_entries(archive)
    raise DataError(
        "not_an_archive", "The file is not a zip or tar archive. Pack the dataset's folder as zip or tar.gz."
    )


def _zip_entries(archive: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(archive) as packed:
        for info in packed.infolist():
            name, is_unicode = _zip_name(info)
            if info.flag_bits & _ZIP_ENCRYPTED:
                raise DataError(
                    "encrypted_archive", "The archive has a password. Pack it again without one.", printable(name)
                )
            if stat.S_ISLNK(info.external_attr >> 16):
                with packed.open(info) as link:
                    target = f"{name}/../{link.read(4096).decode(errors='surrogateescape')}"
                yield _Entry(name, "link", 0, lambda: None, target, is_unicode)
            else:
                kind: _Kind = "folder" if name.endswith(("/", "\\")) else "file"
                yield _Entry(name, kind, info.file_size, partial(packed.open, info), is_unicode=is_unicode)


def _zip_name(info: zipfile.ZipInfo) -> tuple[str, bool]:
    """The name, and whether it is marked as UTF-8. macOS and older Linux tools write UTF-8 without the mark."""
    if info.flag_bits & _ZIP_UTF8:
        return info.filename, True
    raw, extra = info.orig_filename.encode("cp437"), info.extra
    # WinRAR and Info-ZIP add the name in UTF-8, after a version and the checksum of the name that it stands for.
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _ZIP_UNICODE_PATH and field[5:] and field[:5] == struct.pack("<BI", 1, zlib.crc32(raw)):
            return field[5:].decode(errors="replace"), True
    return raw.decode(errors="surrogateescape"), False


class _BoundedHeader(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        # tarfile reads long names and extended headers into memory, whatever size they claim.
        extends = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK, tarfile.XHDTYPE, tarfile.XGLTYPE, b"X")
        if self.size < 0 or (self.type in extends and self.size > _LONGEST_HEADER):
            raise tarfile.ReadError("a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_entries(archive: Path) -> Iterator[_Entry]:
    with tarfile.open(archive, tarinfo=_BoundedHeader, encoding="utf-8") as packed:
        while info := packed.next():
            packed.members.clear()  # type: ignore[attr-defined]
            if info.issym() or info.islnk():
                target = f"{info.name}/../{info.linkname}" if info.issym() else info.linkname
                yield _Entry(info.name, "link", 0, lambda: None, target)
            else:
                kind: _Kind = "file" if info.isreg() else "folder" if info.isdir() else "other"
                yield _Entry(info.name, kind, info.size, partial(packed.extractfile, info))
        # tarfile takes a cut-off or garbled header for the end, and a compressor's checksum comes last of all.
        stream: IO[bytes] = packed.fileobj  # type: ignore[assignment]
        if stream.tell() != packed.offset + tarfile.BLOCKSIZE or stream.read(tarfile.BLOCKSIZE).strip(b"\0"):
            raise tarfile.ReadError("it ends in the middle")
        stream.read(16 * _BLOCK)


def _parts(name: str) -> list[str] | None:
    """The path's parts inside the archive, or None if it climbs out. A leading slash or drive letter is dropped."""
    parts: list[str] = []
    for index, part in enumerate(printable(name).replace("\\", "/").split("/")):
        if part == "..":
            if not parts:
                return None
            parts.pop()
        elif part not in ("", ".") and not (index == 0 and len(part) == 2 and part[1] == ":"):
            parts.append(part)
    return parts


class _Writer:
    def __init__(self, folder: Path, limits: DataLimits) -> None:
        self._folder = folder
        self._limits = limits
        self._written = 0
        self._links: list[_Entry] = []
        self.findings: list[Finding] = []

    def add(self, entry: _Entry) -> None:
        self._written += entry.size
        if self._written > self._limits.unpacked_bytes:
            limit = self._limits.unpacked_bytes
            raise DataError(
                "archive_too_large", f"The archive unpacks to more than the limit of {limit} bytes. Split it."
            )
        parts = _parts(entry.name)
        if parts is None:
            self._skip(entry, "unsafe_path", "Its path leads out of the archive.")
        elif entry.kind == "folder" or not parts or any(map(is_clutter, parts)):
            return
        elif entry.kind == "link":
            self._links.append(entry)
        elif entry.kind == "other" or len(parts) > _MOST_FOLDERS:
            self._skip(entry, "unreadable_entry", f"It is not a plain file within {_MOST_FOLDERS} levels of folders.")
        else:
            self._write(entry, self._folder.joinpath(*parts))

    def copy_links(self) -> None:
        """A link to another file of the archive becomes a copy of it. tar stores hard-linked files this way."""
        for link in self._links:
            parts = _parts(link.target)
            source = self._folder.joinpath(*parts or ())
            try:
                size = source.stat().st_size if source.is_file() else None
            except OSError:
                size = None
            if size is None:
                self._skip(link, "unsafe_path", "It links to no file of the archive. Pack the file itself (tar -h).")
            else:
                self.add(_Entry(link.name, "file", size, partial(io.FileIO, source)))

    def _write(self, entry: _Entry, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            target = path.open("xb")
        except OSError as error:
            if error.errno not in _NAME_FAULTS:
                raise
            self._skip(entry, "duplicate_name", "Its name is too long, or an earlier entry has taken it.")
            return
        source = entry.open()
        assert source is not None
        with target, source:
            shutil.copyfileobj(source, target, _BLOCK)

    def _skip(self, entry: _Entry, code: str, why: str) -> None:
        if len(self.findings) < _MOST_FINDINGS:
            self.findings.append(Finding("warning", code, printable(entry.name)[:1000], f"Skipped. {why}"))
