import pytest
import torch

from models.core.job_specs import Distilling
from models.pipeline import load_pipeline
from models.tasks import PIPELINES
from models.tasks.detection.detr import losses
from models.tasks.detection.distiller import BoxDistiller
from models.tasks.detection.fcos.nms import survivors
from models.tasks.detection.fcos.pyramid import Pyramid
from tests.support.boxes import config_of, target
from tests.support.padding import batched

A, B, C, D = [0, 0, 0.25, 0.25], [0.25, 0.25, 0.5, 0.5], [0.5, 0.5, 0.75, 0.75], [0.75, 0.75, 1, 1]
DETECTORS = ["fcos", "deformable_detr", "dino"]


def stepped(pipeline, targets, device, **sections):
    torch.manual_seed(0)
    network = load_pipeline(PIPELINES[pipeline]).network(config_of(pipeline, ["a", "b"], **sections), None).to(device)
    features = network.encode({"images": 255 * torch.rand(2, 3, 64, 64, device=device)})
    sum(
        network.losses(features, {name: rows.to(device) for name, rows in batched(targets).items()}).values()
    ).backward()
    return [parameter.grad for parameter in network.parameters() if parameter.requires_grad]


@pytest.mark.parametrize("pipeline", DETECTORS)
def test_a_step_reads_no_value_outside_matching(pipeline, monkeypatch):
    monkeypatch.setattr(losses, "match", lambda predictions, *_: predictions.boxes[..., 0].long())
    assert all(gradient.is_meta for gradient in stepped(pipeline, [target([A]), target([])], "meta"))


@pytest.mark.parametrize(
    ("pipeline", "sections"),
    [*((name, {"model": {"levels": 1}}) for name in DETECTORS), ("dino", {"train": {"denoising_pairs": 0}})],
)
def test_every_parameter_gets_a_finite_gradient_without_objects(pipeline, sections):
    assert all(gradient.isfinite().all() for gradient in stepped(pipeline, [target([])] * 2, "cpu", **sections))


@pytest.mark.parametrize("levels", [1, 2, 5])
@pytest.mark.parametrize("maps", [[(4, 4)], [(4, 4), (2, 2)], [(16, 16), (8, 8), (4, 4), (2, 2)]])
def test_every_parameter_of_a_pyramid_gets_a_gradient(maps, levels):
    pyramid = Pyramid((64, 64), [8] * len(maps), maps, 16, levels)
    pixels = torch.zeros(1, 3, *pyramid.pixel_size) if pyramid.pixel_size else None
    sum(level.sum() for level in pyramid([torch.ones(1, 8, *maps[index]) for index in pyramid.used], pixels)).backward()
    assert all(parameter.grad is not None for parameter in pyramid.parameters())


def test_one_nms_call_keeps_the_images_apart():
    boxes = torch.tensor([[A, A, B], [A, B, B]])
    assert survivors(boxes, torch.tensor([[0.9, 0.8, 0.7]] * 2), 0.5).tolist() == [[1, 0, 1], [1, 1, 0]]


def test_a_teacher_labels_every_image_in_one_pass_and_the_unlabelled_ones_in_the_other():
    passes = []

    class Detector:
        def decode(self, raw):
            return raw

        def losses(self, features, targets):
            kinds = (("boxes", "valid"), ("ignore", "ignored"))
            passes.append([[targets[name][row][targets[mask][row]].tolist() for name, mask in kinds] for row in (0, 1)])
            return {"box": torch.tensor(1.0)}

    distiller = BoxDistiller(config_of("fcos", ["a"]), config_of("fcos", ["a", "b"]), Distilling(weight=0.25))
    found = {"boxes": [[A, B, C]] * 2, "scores": [[0.31, 0.2, 0.1]] * 2, "labels": [[0, 0, 0]] * 2}
    teacher_targets = distiller.teacher_targets(Detector(), {name: torch.tensor(rows) for name, rows in found.items()})
    targets = batched([target([C, D], [0, 1], ignore=[A]), target([])]) | {"labelled": torch.tensor([True, False])}
    assert distiller.losses(Detector(), {}, teacher_targets, targets) == {"teacher": 0.25, "box": 0.75}
    assert passes == [[[[A, D], [B, A]], [[A], [B]]], [[[C, D], [A]], [[A], [B]]]]
