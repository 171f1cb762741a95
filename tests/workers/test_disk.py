"""The cache's limit, and the folders of dead workers."""

import errno
import os
import shutil
import time

import pytest

from store.errors import Misconfigured
from store.settings import Settings
from tests.support.servers import until
from workers.cache import Cache
from workers.disk import Disk
from workers.lease import NoRoom
from workers.scratch import Scratch

BLOCK = 4096


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def fill(cache, folder, ages, project=1):
    """An entry of 100 bytes, which takes a block, for each letter, last used that many seconds ago."""
    for letter, age in ages.items():
        (source := folder / "new").write_text(letter * 100)
        os.utime(source, (time.time() - age,) * 2)
        cache.add(project, letter * 64, source)
        source.unlink()


def kept(cache, project=1):
    return "".join(sorted(path.name[0] for path in cache.of(project).rglob("*") if path.is_file()))


@pytest.mark.parametrize(("limit", "expected"), [(4, "abcd"), (3.9, "acd"), (2, "cd"), (1.9, "c"), (0, "")])
def test_the_least_recently_used_go_first(cache, tmp_path, limit, expected):
    fill(cache, tmp_path, {"a": 30, "b": 40, "c": 10, "d": 20})
    cache.trim(limit * BLOCK, {})
    assert kept(cache) == expected


def test_no_more_than_is_needed_goes_of_entries_used_in_the_same_second(cache, tmp_path):
    fill(cache, tmp_path, dict.fromkeys("abcd", 0))
    cache.trim(3 * BLOCK, {})
    assert len(kept(cache)) == 3


def test_taking_counts_as_a_use_and_protects_the_entry_while_the_attempt_lasts(cache, tmp_path):
    fill(cache, tmp_path, {"a": 30, "b": 20, "c": 10})
    assert cache.take(1, "a" * 64, 100, tmp_path / "earlier")
    (tmp_path / "earlier").unlink()
    assert cache.take(1, "b" * 64, 100, tmp_path / "held")

    cache.trim(2 * BLOCK, {})
    assert kept(cache) == "ab"
    cache.trim(0, {})
    assert kept(cache) == "b" and (tmp_path / "held").read_text() == "b" * 100


def test_the_features_of_a_running_job_stay(cache):
    now = time.time()
    for project, name, age in [(1, "old", 100), (1, "used", 10), (2, "theirs", 10)]:
        (path := cache.of(project) / "features" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
        os.utime(path, (now - age,) * 2)
    cache.trim(0, {1: now - 50})
    assert (kept(cache, 1), kept(cache, 2)) == ("u", "")


def test_another_projects_file_and_a_short_file_are_misses(cache, tmp_path):
    fill(cache, tmp_path, {"a": 0})
    assert not cache.take(2, "a" * 64, 100, tmp_path / "out")
    assert not cache.take(1, "a" * 64, 101, tmp_path / "out")
    assert kept(cache) == "" and not (tmp_path / "out").exists()


def test_a_file_system_without_hard_links_gets_copies(cache, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", refuse)
    fill(cache, tmp_path, {"a": 0})
    assert cache.take(1, "a" * 64, 100, tmp_path / "out")
    assert (tmp_path / "out").read_text() == "a" * 100 and kept(cache) == "a"


def test_only_a_dead_workers_folder_is_cleared(tmp_path):
    live, new = Scratch(tmp_path, "a" * 32), Scratch(tmp_path, "b" * 32)
    (tmp_path / "work" / ("c" * 32) / "attempt").mkdir(parents=True)
    found = []
    new.clear_abandoned(found.append)
    assert found == ["c" * 32]
    assert sorted((tmp_path / "work").iterdir()) == [live.folder, new.folder]
    live.close()
    new.close()


def test_an_unusable_home_names_its_setting(tmp_path):
    (tmp_path / "home").touch()
    with pytest.raises(Misconfigured, match="TUNEYARD_HOME"):
        Scratch(tmp_path / "home", "a" * 32)


def test_a_full_disk_costs_the_cache_and_stays_full_until_there_is_room(tmp_path, monkeypatch):
    disk, usage = Disk(Settings(home=tmp_path), "a" * 32), shutil.disk_usage(tmp_path)
    fill(disk.cache, tmp_path, {"a": 0})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=4096))
    assert not disk.full  # Nothing has failed yet.

    disk.make_room()
    assert disk.full and kept(disk.cache) == ""
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2**30))
    assert not disk.full
    disk.close()


def test_room_is_made_by_evicting_no_more_than_it_takes(tmp_path, monkeypatch):
    disk, usage = Disk(Settings(home=tmp_path), "a" * 32), shutil.disk_usage(tmp_path)
    fill(disk.cache, tmp_path, {"a": 30, "b": 20, "c": 10})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=(5 - len(kept(disk.cache))) * BLOCK))
    disk.clear_for(BLOCK, wanted=2 * BLOCK)
    assert (kept(disk.cache), disk.unused) == ("bc", 2 * BLOCK)
    disk.clear_for(BLOCK, wanted=9 * BLOCK)
    assert kept(disk.cache) == ""
    with pytest.raises(NoRoom) as raised:
        disk.clear_for(6 * BLOCK)
    assert raised.value.needed == 6 * BLOCK
    disk.close()


def test_on_a_small_disk_old_entries_give_way_while_a_job_runs(tmp_path, monkeypatch):
    disk, usage = Disk(Settings(home=tmp_path), "a" * 32), shutil.disk_usage(tmp_path)
    fill(disk.cache, tmp_path, {"a": 40, "b": 30, "c": 20, "d": 10})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=(4 - len(kept(disk.cache))) * BLOCK))
    with disk.attempt_folder(1):
        until(lambda: kept(disk.cache) == "bcd", "a quarter of the room to be free", 10)
    disk.close()


def test_a_sweep_takes_what_0_1_0_cached_and_what_a_running_attempt_caches_later(store, project, tmp_path):
    disk = Disk(store.settings, "a" * 32)
    for name in (f"files/aa/{'a' * 64}", f"pictures/bb/{'b' * 40}", f"features/{'c' * 40}/dd/{'d' * 40}", "graphs/e"):
        (path := disk.cache.of(project) / name).parent.mkdir(parents=True)
        path.write_text("x")
    with disk.attempt_folder(project):
        disk.forget_deleted(store)
        assert kept(disk.cache, project) == "e"
        fill(disk.cache, tmp_path, {"f": 0}, project)
    until(lambda: kept(disk.cache, project) == "e", "the second sweep")
    disk.close()
