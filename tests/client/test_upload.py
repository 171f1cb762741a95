import io
import os
import random
import tarfile

import pytest

from tests.support.servers import until
from tuneyard import TuneyardError
from tuneyard.upload import Archive


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def sent_file(archive, offset=0):
    return b"".join(archive.blocks(offset))


def unpacked(folder, exclude=()):
    with tarfile.open(fileobj=io.BytesIO(sent_file(Archive(folder, exclude))), mode="r:") as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def test_a_folder_travels_as_an_uncompressed_tar_with_every_name_intact(tmp_path):
    files = {"café/1.png": b"a" * 512, f"{'long' * 50}/2.png": b"b" * 3_000_001, os.fsdecode(b"\xe9/3.png"): b""}
    assert unpacked(write(tmp_path, files)) == files


def test_hidden_and_excluded_folders_stay_behind(tmp_path):
    write(tmp_path, {"cat/1.png": b"1", ".git/config": b"2", "cat/.DS_Store": b"3", "out/model.onnx": b"4"})
    assert unpacked(tmp_path, [tmp_path / "out"]) == {"cat/1.png": b"1"}


def test_links_are_followed_but_not_in_circles(tmp_path):
    write(tmp_path, {"pool/1.png": b"1", "data/dog/2.png": b"2"})
    (tmp_path / "data/cat").symlink_to(tmp_path / "pool")
    (tmp_path / "data/dog/3.png").symlink_to("../../pool/1.png")
    (tmp_path / "data/dog/again").symlink_to("..")
    assert unpacked(tmp_path / "data") == {"cat/1.png": b"1", "dog/2.png": b"2", "dog/3.png": b"1"}


def test_a_broken_link_is_named_rather_than_dropped(tmp_path):
    (tmp_path / "1.png").symlink_to("gone.png")
    with pytest.raises(TuneyardError, match=r"1\.png is a link to gone\.png"):
        unpacked(tmp_path)


def test_the_same_files_give_the_same_archive_whatever_their_times(tmp_path):
    one, two = write(tmp_path / "one", {"a": b"1", "b": b"2"}), write(tmp_path / "two", {"b": b"2", "a": b"1"})
    os.utime(two / "a", (0, 0))
    assert sent_file(Archive(one)) == sent_file(Archive(two))


@pytest.mark.parametrize("later", [b"1", b"123"])
def test_a_file_that_changes_during_the_upload_is_named(tmp_path, later):
    upload = Archive(write(tmp_path, {"a.png": b"12"}))
    (tmp_path / "a.png").write_bytes(later)
    with pytest.raises(TuneyardError, match=r"a\.png changed"):
        sent_file(upload)


def test_an_archive_goes_on_from_any_offset(tmp_path):
    archive = Archive(write(tmp_path, {"a": b"1" * 700, "b": b"", "c": random.Random(0).randbytes(2**21 + 1)}))
    whole = sent_file(archive)
    assert len(whole) == archive.size
    for offset in (1, 511, 512, 513, 1212, 1536, 2048, 2560, 2**20 + 3, archive.size - 1, archive.size):
        assert sent_file(archive, offset) == whole[offset:]


def test_a_file_that_is_rewritten_with_its_old_size_and_time_is_not_joined_to_its_old_start(tmp_path):
    path = write(tmp_path, {"a.zip": b"old bytes"}) / "a.zip"
    archive, before = Archive(path), path.stat()
    assert archive.fingerprint == Archive(path).fingerprint
    until(lambda: path.write_bytes(b"new bytes") and path.stat().st_ctime_ns != before.st_ctime_ns)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert archive.fingerprint != Archive(path).fingerprint
    with pytest.raises(TuneyardError, match=r"a\.zip changed"):
        sent_file(archive, 3)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(TuneyardError, match="no files"):
        unpacked(tmp_path)
