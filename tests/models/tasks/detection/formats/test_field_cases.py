"""Inputs that break other training tools."""

import codecs
import json

import pytest
from PIL import Image

from models.core.errors import SpecError
from models.core.resolution import complete_spec
from models.data.dataset import Dataset
from models.pipeline import load_pipeline
from models.tasks import PIPELINES
from tests.support.boxes import config_of
from tests.support.jobs import Yard
from tests.support.labels import PICTURE, boxes, check, coco, found, refusal, splits, write
from tests.support.views import batch_of, trained_on

BOX = [10, 10, 20, 20]


def prepared(root, files):
    """The default detector's config and `TaskDataset` for a dataset."""
    dataset = Dataset(Yard(root / "yard", write(root / "data", files), "detection").dataset)
    config = load_pipeline(PIPELINES["fcos"]).resolve(config_of("fcos", dataset.manifest.classes), dataset)
    return config, load_pipeline(PIPELINES["fcos"]).task_dataset(config, dataset)


@pytest.mark.parametrize("ids", [(1, 2), (0, 1), (3, 17, 90), (1, 2, 3, 4)])
def test_any_category_ids_become_dense_indices_and_are_kept(tmp_path, ids):
    document = coco({"a.png": [(id, BOX) for id in ids]}, {id: f"kind {id}" for id in ids})
    config, task_dataset = prepared(tmp_path, {"labels.json": document, "a.png": PICTURE})
    [sample] = task_dataset.dataset.split("train")
    assert trained_on(task_dataset, sample, task_dataset.views(sample)[0])[1]["labels"].tolist() == list(
        range(len(ids))
    )
    assert config.classes == [f"kind {id}" for id in ids]
    assert config.details["category_ids"] == {f"kind {id}": id for id in ids}


def test_a_class_count_cannot_conflict_with_the_data(tmp_path):
    with pytest.raises(SpecError, match="num_classes"):
        complete_spec(PIPELINES["fcos"], "train", {"model": {"num_classes": 5}})
    files = {"a.png": PICTURE, "a.txt": "0 .5 .5 .2 .2", "data.yaml": "nc: 5\nnames: [a, b, c, d]"}
    assert "`nc: 5` but 4 names" in refusal(check(tmp_path, files), "bad_class_list").message


def test_a_stray_category_id_is_named_with_its_file_and_annotation(tmp_path):
    document = coco({"a.png": [(0, BOX), (333, BOX, {"id": 71})]}, {0: "a", 1: "b", 2: "c"})
    finding = refusal(check(tmp_path, {"labels.json": document, "a.png": PICTURE}), "unknown_class")
    assert "labels.json, annotation 71 has the category_id 333" in finding.message


def test_images_without_objects_are_counted_kept_and_give_a_finite_loss(tmp_path):
    images = {"a.png": [(1, BOX)], "b.png": [(2, BOX)], "c.png": [], "d.png": []}
    files = {"labels.json": coco(images)} | dict.fromkeys(images, PICTURE)
    assert found(check(tmp_path / "data", files), "negative_images")[0].message.startswith("2 images")
    assert list(splits(check(tmp_path / "data", files, keep_negatives=False))) == ["a.png", "b.png"]
    config, task_dataset = prepared(tmp_path, files)
    batch = [(sample, task_dataset.views(sample)[0]) for sample in task_dataset.dataset.split("all")[2:]]
    assert [sample.label["objects"] for sample, _ in batch] == [[], []]
    network = load_pipeline(PIPELINES["fcos"]).network(config, None)
    inputs, targets = batch_of(task_dataset, batch)
    assert sum(network.losses(network.encode(inputs), targets).values()).isfinite()


def test_a_box_that_leaves_the_image_is_clipped_and_only_one_wholly_outside_dropped(tmp_path):
    document = coco({"a.png": [(1, [90, 10, 17, 20]), (1, BOX), (1, [100, 10, 5, 5])]})
    checked = check(tmp_path, {"labels.json": document, "a.png": Image.new("RGB", (100, 100))})
    assert boxes(checked) == {"a.png": [("cat", 90, 10, 100, 30), ("cat", 10, 10, 30, 30)]}
    assert "annotation 1 [90, 10, 17, 20]" in found(checked, "clipped_box")[0].message
    assert "annotation 3" in found(checked, "bad_box")[0].message


def large(root, rows, **options):
    files = {"labels.json": coco({"a.png": [(1, row) for row in rows]}), "a.png": Image.new("RGB", (400, 400))}
    return check(root, files, **options)


def test_degenerate_boxes_are_dropped_and_listed(tmp_path):
    checked = large(tmp_path, [[53, 89, 7, 226], [5, 5, 5, 9], BOX], box_format="xyxy")
    assert boxes(checked) == {"a.png": [("cat", *BOX)]}
    assert ["[53, 89, 7, 226]" in finding.message for finding in found(checked, "bad_box")] == [True, False]


def test_many_degenerate_boxes_stop_the_check_and_suggest_the_other_convention(tmp_path):
    finding = refusal(large(tmp_path, [[53, 89, 7, 226]] * 4 + [BOX], box_format="xyxy"), "bad_boxes")
    assert "4 of 5 boxes" in finding.message and "box_format to xywh (a corner and a size)." in finding.message


def test_corners_given_as_sizes_are_noticed_though_every_box_is_valid(tmp_path):
    rows = [[250 + step, 250, 390, 390] for step in range(10)]
    assert "box_format to xyxy" in refusal(large(tmp_path, rows), "bad_boxes").message
    assert boxes(large(tmp_path, rows, box_format="xyxy"))["a.png"][0] == ("cat", 250, 250, 390, 390)
    assert boxes(large(tmp_path, rows, box_format="xywh"))["a.png"][0] == ("cat", 250, 250, 400, 400)


def test_fractions_in_place_of_pixels_are_scaled(tmp_path):
    checked = large(tmp_path, [[0.1, 0.2, 0.5, 0.25]])
    assert boxes(checked) == {"a.png": [("cat", 40, 80, 240, 180)]} and found(checked, "fractional_boxes")


def test_area_and_iscrowd_are_filled_in(tmp_path):
    [item] = large(tmp_path, [BOX]).manifest.samples[0].label["objects"]
    assert (item["area"], item.get("crowd", False)) == (400, False)


def test_boxes_belong_to_the_upright_image_and_a_conflicting_size_is_reported(tmp_path):
    stored = Image.new("RGB", (40, 20))
    stored.paste("white", (20, 0, 40, 20))  # A quarter turn clockwise brings the right half to the bottom.
    stored.getexif()[0x0112] = 6
    files = {"a.jpg": stored, "labels.json": coco({"a.jpg": [(1, [0, 20, 20, 20])]}, width=20, height=40)}
    _, task_dataset = prepared(tmp_path, files)
    [sample] = task_dataset.dataset.split("all")
    assert task_dataset.dataset.picture(sample).crop(sample.label["objects"][0]["box"]).getpixel((10, 10))[0] > 250
    checked = check(tmp_path / "other", files | {"labels.json": coco({"a.jpg": []}, width=40, height=20)})
    assert "20x40, but labels.json says 40x20" in found(checked, "size_mismatch")[0].message


def test_other_modes_are_converted_and_damaged_or_companion_files_left_out(tmp_path):
    images = {"c.jpg": "CMYK", "l.png": "L", "p.png": "P", "r.png": "RGBA", "cut.jpg": "RGB"}
    write(tmp_path, {name: Image.effect_noise((100, 50), 60).convert(mode) for name, mode in images.items()})
    whole = (tmp_path / "cut.jpg").read_bytes()
    files = {"labels.json": coco({name: [(1, BOX)] for name in images}), "cut.jpg": whole[: len(whole) // 2]}
    files |= dict.fromkeys(["._c.jpg", ".DS_Store", "__MACOSX/._labels.json", "._labels.json"], b"\0\5\26\7")
    checked = check(tmp_path, files)
    assert list(splits(checked)) == ["c.jpg", "l.png", "p.png", "r.png"]
    assert found(checked, "corrupt_image")[0].file == "cut.jpg"
    assert "1 CMYK, 1 L, 1 P, 1 RGBA" in found(checked, "converted_to_rgb")[0].message
    refusal(check(tmp_path, files, skip_corrupt=False), "corrupt_image")


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_accented_class_names_reach_the_models_config(tmp_path, mark):
    text = json.dumps(coco({"a.png": [(1, BOX)]}, {1: "café"}), ensure_ascii=False, indent=1).replace("\n", "\r\n")
    config, _ = prepared(tmp_path, {"labels.json": mark + text.encode(), "a.png": PICTURE})
    assert config.to_json()["classes"] == ["café"]
