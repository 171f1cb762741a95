import io
import os
import struct
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.core.contract import DataLimits
from models.core.errors import DataError
from models.data.archives import unpack

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def zip_of(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tar_of(files, mode="w:gz"):
    """A value is a file's bytes, or an entry's type and link target."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                archive.addfile(info)
    return packed.getvalue()


def unpacked(content, encoding=None, **limits):
    """The files, and the findings. The target lies deep in a scratch folder, all of which is searched afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        archive, target = Path(scratch) / "upload", Path(scratch).joinpath(*"abcdefgh", "target")
        archive.write_bytes(content)
        try:
            findings = unpack(archive, target, DataLimits(**limits), encoding)
        finally:
            made = [path for path in Path(scratch).rglob("*") if path != archive and path not in target.parents]
            assert all(path.is_relative_to(target) and not path.is_symlink() for path in made)
        return {path.relative_to(target).as_posix(): path.read_bytes() for path in made if path.is_file()}, findings


def refusal(content, encoding=None, **limits):
    with pytest.raises(DataError) as failure:
        unpacked(content, **limits)
    return failure.value.code


@pytest.mark.parametrize(
    "pack", [zip_of, tar_of, *(lambda files, m=m: tar_of(files, m) for m in ("w", "w:bz2", "w:xz"))]
)
def test_ordinary_archives_come_out_as_they_went_in(pack):
    files = {"café/1.JPG": b"one", "猫/a b.png": b"two", "empty.txt": b""}
    assert unpacked(pack(files)) == (files, [])


def test_backslashes_and_decomposed_accents_become_plain_paths():
    assert list(unpacked(zip_of({"train\\cafe\u0301\\1.jpg": b"x"}))[0]) == ["train/café/1.jpg"]


def zip_in_code_page(name, page, extra=b""):
    """A zip of one file, whose name is in a code page and is not marked as UTF-8."""
    raw = name.encode(page)
    (info := zipfile.ZipInfo("x" * len(raw))).extra = extra
    return zip_of({info: b"1"}).replace(b"x" * len(raw), raw)


@pytest.mark.parametrize(
    ("word", "page"),
    [
        ("café", "cp437"),
        ("kočka", "cp852"),
        ("кошка", "cp866"),
        ("表示", "cp932"),
        ("自行车", "gbk"),
        ("고양이", "cp949"),
    ],
)
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_names_that_are_not_utf_8_need_their_encoding_named(word, page, kind):
    name = f"{word}/1.jpg"
    packed = zip_in_code_page(name, page) if kind == "zip" else tar_of({os.fsdecode(name.encode(page)): b"1"})
    with pytest.raises(DataError, match="`encoding`") as refused:
        unpacked(packed)
    assert refused.value.code == "bad_encoding" and refused.value.file.endswith("/1.jpg")
    files, [finding] = unpacked(packed, page)
    assert list(files) == [name]
    assert finding.code == "encoding_used" and name in finding.message


def test_names_that_are_also_there_in_utf_8_need_no_guess():
    name = "安全帽/1.jpg"
    field = struct.pack("<BI", 1, zlib.crc32(name.encode("gbk"))) + name.encode()
    extra = struct.pack("<HH", 0x7075, len(field)) + field
    assert (
        unpacked(zip_in_code_page(name, "gbk", extra))
        == unpacked(zip_in_code_page(name, "utf-8"))
        == ({name: b"1"}, [])
    )


@pytest.mark.parametrize("saved", ["gbk", "utf-8"])
def test_one_encoding_serves_all_names(saved):
    names = ["猫/1.jpg", "狗/1.jpg"]  # In GBK, the first is also valid UTF-8.
    files, _ = unpacked(tar_of({os.fsdecode(name.encode(saved)): b"1" for name in names}), "gbk")
    assert set(files) == set(names)


def test_companion_files_are_left_out():
    files = {"cat/a.jpg": b"x", "cat/._a.jpg": b"y", ".DS_Store": b"y", "__MACOSX/cat/a.jpg": b"y"}
    assert unpacked(zip_of(files)) == ({"cat/a.jpg": b"x"}, [])


@pytest.mark.parametrize("pack", [zip_of, tar_of])
def test_an_entry_that_climbs_out_is_named_and_skipped(pack):
    files, findings = unpacked(pack({"../out.txt": b"x", "a/../../out.txt": b"x", "kept.txt": b"y"}))
    assert files == {"kept.txt": b"y"}
    assert [(each.code, each.file) for each in findings] == [
        ("unsafe_path", "../out.txt"),
        ("unsafe_path", "a/../../out.txt"),
    ]


def test_links_inside_become_copies_and_others_are_skipped():
    links = {"a/soft": (tarfile.SYMTYPE, "../real"), "hard": (tarfile.LNKTYPE, "real"), "up": (tarfile.SYMTYPE, "..")}
    files, findings = unpacked(tar_of({**links, "real": b"x", "pipe": (tarfile.FIFOTYPE, "")}))
    assert files == {"real": b"x", "a/soft": b"x", "hard": b"x"}
    assert {each.file for each in findings} == {"up", "pipe"}


def test_limits_and_other_files_are_refused_by_name():
    assert refusal(zip_of({"zeros": bytes(10**6)}), unpacked_bytes=10**5) == "archive_too_large"
    assert refusal(tar_of({str(number): b"" for number in range(11)}), entries=10) == "too_many_entries"
    assert refusal(b"name,label\n") == refusal(b"") == "not_an_archive"


FILES = {f"cat/{number}.jpg": bytes(range(256)) * (number + 1) for number in range(4)}
PARTS = st.sampled_from(["a", "b", "..", ".", "", "C:", "é", "x" * 300])
NAMES = st.builds(str.join, st.sampled_from("/\\"), st.lists(PARTS, min_size=1, max_size=5)).filter(bool)
LINKS = st.tuples(st.sampled_from([tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE]), NAMES)


@SEEDED
@given(st.dictionaries(NAMES, st.just(b"x") | LINKS, max_size=6))
def test_no_names_or_links_write_outside_the_folder(entries):
    plain = {name: content for name, content in entries.items() if content == b"x"}
    for archive in (tar_of(entries), zip_of(plain)):
        assert set(unpacked(archive)[0].values()) <= {b"x"}


@SEEDED
@given(st.sampled_from([zip_of(FILES), tar_of(FILES), tar_of(FILES, "w")]), st.floats(0, 1))
def test_a_cut_archive_is_refused_or_whole(archive, share):
    try:
        assert unpacked(archive[: int(share * len(archive))])[0] == FILES
    except DataError as error:
        assert error.code in ("broken_archive", "not_an_archive")


@SEEDED
@given(st.sampled_from([zip_of(FILES), tar_of(FILES)]), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_damaged_archive_never_gives_wrong_bytes(archive, place, flip):
    damaged = bytearray(archive)
    damaged[int(place * len(archive))] ^= flip
    try:
        assert set(unpacked(bytes(damaged))[0].values()) <= set(FILES.values())
    except DataError as error:
        assert "ack" in error.message
