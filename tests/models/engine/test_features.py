import pytest
import torch
from safetensors.torch import load_file

from models.core.validation import merged
from tests.support.jobs import Yard
from tests.support.pictures import COLOURS, blob, class_folders

FROZEN = {"preset": "tiny", "model": {"frozen": True}, "train": {"epochs": 2}}


def counts(done):
    return tuple(done.report["training"]["features"].values())


def test_a_second_job_reuses_the_features_and_gets_the_same_model(colours):
    first, second = colours.run("train", FROZEN), colours.run("train", FROZEN)
    assert (counts(first), counts(second)) == ((33, 0), (0, 33))
    torch.testing.assert_close(*(load_file(done.output / "model.safetensors") for done in (first, second)))


@pytest.mark.parametrize("change", [{"seed": 1}, {"data": {"image_size": 48}}])
def test_other_weights_and_sizes_have_their_own_features(colours, change):
    colours.run("train", FROZEN)
    assert counts(colours.run("train", merged(FROZEN, change))) == (33, 0)


def test_another_dataset_computes_only_its_new_images(colours, tmp_path):
    colours.run("train", FROZEN)
    grown = class_folders(tmp_path / "grown")
    blob(COLOURS["red"], "new").save(grown / "train" / "red" / "new.png")
    yard = Yard(tmp_path / "second", grown, "classification", cache=colours.cache)
    assert counts(yard.run("train", FROZEN)) == (1, 33)


def test_a_damaged_entry_is_computed_again(colours):
    first = colours.run("train", FROZEN)
    for entry in sorted(path for path in colours.cache.rglob("*") if path.is_file())[::5]:
        entry.write_bytes(entry.read_bytes()[:20])
    second = colours.run("train", FROZEN)
    assert (second.output / "model.safetensors").read_bytes() == (first.output / "model.safetensors").read_bytes()


def test_a_streamed_job_keeps_to_its_room_and_gets_the_same_model(colours):
    """Its loader processes fetch files a batch at a time. The head's epoch needs features, and the next, pictures."""
    spec = {"preset": "tiny", "data": {"cached_views": 2, "workers": 2}, "train": {"head_epochs": 1, "epochs": 1}}
    with colours.streaming(window=16 * 4096) as yard:
        small = yard.run("train", spec, cache_bytes=10 * 4096)
    assert 0 < sum(path.stat().st_blocks * 512 for path in colours.cache.rglob("*") if path.is_file()) <= 10 * 4096
    assert "cache_too_small" in dict(small.heard.events) and max(yard.fetches) == 4
    large = colours.run("train", spec)
    assert (small.output / "model.safetensors").read_bytes() == (large.output / "model.safetensors").read_bytes()
