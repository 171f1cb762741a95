import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from models.actions.check import check_dataset
from models.core.errors import JobError, SpecError
from tests.support.jobs import Recorder, Yard
from tests.support.pairs import identity_set, retrieval_set, scatter


def placed(root, task):
    return {sample.key: (sample.split, sample.label) for sample in check_dataset(root, task).manifest.samples}


@pytest.mark.parametrize(
    ("reference", "query"),
    [
        ("reference/cola/1.png", "val/cola/2.png"),
        ("Gallery/cola/1.png", "queries/cola/2.png"),
        ("val/reference/cola/1.png", "val/query/cola/2.png"),
    ],
)
def test_references_and_queries_are_known_by_their_folders(tmp_path, reference, query):
    found = placed(scatter(tmp_path, "train/cola/0.png", "train/milk/0.png", reference, query), "retrieval")
    assert (found[reference], found[query]) == (("reference", {"class": "cola"}), ("val", {"class": "cola"}))


def test_a_class_map_renames_folders_and_keeps_them_text(tmp_path):
    scatter(tmp_path, "train/007/0.png", "train/no/0.png")
    (tmp_path / "class_map.yaml").write_text("007: Café\r\nno: off\r\n", "utf-8-sig")
    assert check_dataset(tmp_path, "retrieval").manifest.classes == ["Café", "off"]


def test_market_names_give_identity_and_camera(tmp_path):
    names = ["bounding_box_train/0002_c1s1_1.jpg", "query/0010_c12s1_1.jpg", "bounding_box_test/0010_c3s2_5.jpg"]
    assert placed(scatter(tmp_path, *names, "bounding_box_test/-1_c1s1_9.jpg"), "re_identification") == {
        names[0]: ("train", {"class": "2", "camera": 1}),
        names[1]: ("val", {"class": "10", "camera": 12}),
        names[2]: ("reference", {"class": "10", "camera": 3}),
    }


def test_a_made_split_holds_out_whole_identities(tmp_path):
    found = placed(identity_set(tmp_path) / "bounding_box_train", "re_identification").values()
    train, val = ({label["class"] for split, label in found if split == name} for name in ("train", "val"))
    assert (len(train), len(val), train & val) == (3, 2, set())


def test_queries_seen_by_one_camera_are_named_before_training(tmp_path):
    folder, heard = identity_set(tmp_path / "data", cameras=1), Recorder()
    with pytest.raises(JobError, match=r"query/0006_c1.*single_camera") as refused:
        Yard(tmp_path / "strict", folder, "re_identification").run("train", {"preset": "tiny"}, heard=heard)
    assert (refused.value.code, heard.progresses) == ("no_valid_query", [])
    lenient = Yard(tmp_path / "lenient", folder, "re_identification", {"protocol": "single_camera"})
    assert lenient.run("train", {"preset": "tiny", "train": {"epochs": 1}}).report["protocol"] == "single_camera"


def test_re_identification_tells_new_identities_apart_with_re_ranking(tmp_path):
    yard = Yard(tmp_path / "yard", identity_set(tmp_path / "data"), "re_identification")
    trained = yard.run("train", {"preset": "tiny", "matching": {"re_ranking": {"k1": 4, "k2": 2}}})
    assert {"identity", "triplet", "centre"} <= set(trained.heard.curves)
    exported = yard.run("export", parent=trained)
    assert exported.report["re_ranked"]
    assert exported.metrics["rank1"] > 0.8


def test_re_identification_exports_without_its_neck(tmp_path):
    yard = Yard(tmp_path / "yard", identity_set(tmp_path / "data"), "re_identification")
    trained = yard.run("train", {"preset": "tiny", "model": {"neck": False}, "train": {"epochs": 2}})
    assert yard.run("export", parent=trained).metrics == pytest.approx(trained.metrics, abs=0.01)


@pytest.mark.parametrize("loss", ["multi_similarity", "contrastive", "triplet", "smooth_triplet"])
def test_each_loss_learns_to_retrieve(tmp_path, loss):
    yard = Yard(tmp_path / "yard", retrieval_set(tmp_path / "data"), "retrieval")
    assert yard.run("train", {"preset": "tiny", "train": {"loss": loss}}).metrics["map"] > 0.95


def test_a_projection_that_starts_from_lda_needs_no_steps(tmp_path):
    yard = Yard(tmp_path / "yard", retrieval_set(tmp_path / "data"), "retrieval")
    model = {"frozen": True, "all_stages": True, "centre_sigma": 0.25, "embedding_size": 2}
    idle = {"epochs": 1, "lr": 1e-9}
    random = yard.run("train", {"preset": "tiny", "model": model, "train": idle})
    solved = yard.run("train", {"train": idle | {"lda_start": True}}, parent=random)
    assert solved.metrics["map"] > 0.95 > random.metrics["map"]
    with pytest.raises(SpecError, match="all_stages"):
        yard.run("train", {"model": {"all_stages": False}}, parent=solved)


def test_the_bundle_matches_against_its_own_references_or_a_folder(tiny, tmp_path):
    made = tiny("ml_recog")
    data, exported = made.folder, made.exported
    zipfile.ZipFile(exported.output / "bundle.zip").extractall(tmp_path / "bundle")
    shutil.copytree(data / "reference/red", tmp_path / "shelf/cherry")
    shutil.copytree(data / "reference/blue", tmp_path / "shelf/plum")

    def answer(*flags):
        command = [sys.executable, tmp_path / "bundle/predict.py", data / "query/red/0.png", "--top-k", "2", *flags]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    assert {match["file"] for match in answer()["matches"]} == {"reference/red/0.png", "reference/red/1.png"}
    assert answer("--references", tmp_path / "shelf")["class"] == "cherry"
