import numpy as np
import pytest
import torch

from models.core.errors import JobError
from models.engine.model_file import load_model
from models.tasks import PIPELINES
from models.tasks.skeleton.dataset import drifted
from models.tasks.skeleton.formats.sequences import with_frames
from models.tasks.skeleton.pose_classification.graph import LAYOUTS, adjacency, joints_of, parents
from models.tasks.skeleton.pose_classification.network import Block
from models.tasks.skeleton.pose_classification.spec import Graph, ModelSpec
from tests.support.jobs import Yard
from tests.support.motion import skeleton_set

LINE = Graph(edges=[(0, 1), (1, 2)], center=0)


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    home = tmp_path_factory.mktemp("skeleton")
    return Yard(home / "yard", skeleton_set(home / "data"), "skeleton")


@pytest.mark.parametrize(
    ("name", "joints"),
    [("nvidia", 34), ("openpose", 18), ("human3.6m", 17), ("ntu-rgb+d", 25), ("ntu_edge", 24), ("coco", 17)],
)
def test_each_named_layout_links_all_its_joints(name, joints):
    assert joints_of(LAYOUTS[name]) == joints
    assert np.flatnonzero(parents(LAYOUTS[name], joints) == np.arange(joints)).tolist() == [LAYOUTS[name].center]


def test_the_spatial_strategy_parts_neighbours_by_their_distance_from_the_centre():
    own, inner, outer = adjacency(LINE, 3, "spatial")
    np.testing.assert_allclose(own, np.diag([1 / 2, 1 / 3, 1 / 2]), atol=1e-7)
    np.testing.assert_allclose(inner, [[0, 1 / 3, 0], [0, 0, 1 / 2], [0, 0, 0]], atol=1e-7)
    np.testing.assert_allclose(outer, [[0, 0, 0], [1 / 2, 0, 0], [0, 1 / 3, 0]], atol=1e-7)


def test_a_block_gives_the_papers_graph_convolution():
    links, features = torch.from_numpy(adjacency(LINE, 3, "spatial")), torch.randn(2, 4, 5, 3)
    block = Block(4, 6, links, ModelSpec(), first=True)
    block.temporal = torch.nn.Identity()
    expected = torch.einsum("okc,nctv,kvw->notw", block.spatial.weight.reshape(6, 3, 4), features, links)
    torch.testing.assert_close(block(features), expected.relu())


def test_resampling_never_blends_with_a_missing_joint():
    sequence = np.array([2, 4, 0], np.float32).reshape(1, 3, 1, 1)
    assert with_frames(sequence, 7, "resample").ravel() == pytest.approx([2, 8 / 3, 10 / 3, 4, 4, 0, 0])
    assert with_frames(sequence, 4, "pad").ravel().tolist() == [2, 4, 0, 0]


@pytest.mark.parametrize("data", [{"fit": "resample"}, {"fit": "pad", "frames": None}], ids=["resample", "pad"])
def test_it_learns_from_sequences_of_any_length_and_people(yard, data):
    trained = yard.run("train", {"preset": "tiny", "data": data, "train": {"epochs": 30}})
    assert yard.run("export", parent=trained).metrics == {"top1": 1.0}
    network = load_model(trained.output / "model.safetensors", PIPELINES).network.eval()
    alone = 1 + torch.rand(1, 3, 8, 5, 1)
    with_nobody = torch.cat([0 * alone, alone + 5], 4)  # Neither an empty slot nor the place changes anything.
    torch.testing.assert_close(network({"skeletons": with_nobody}), network({"skeletons": alone}), atol=1e-3, rtol=0)


def test_a_layout_of_another_size_is_refused_before_training(yard):
    with pytest.raises(JobError, match="5 joints"):
        yard.run("train", {"preset": "tiny", "model": {"graph": "openpose"}})


def test_a_sequence_drifts_from_its_first_move_to_its_last_and_missing_joints_stay_missing():
    # Two joints at (1, 3) and (5, 3), so the middle is (3, 3) and the size 4. The third joint is never seen.
    sequence = torch.tensor([[1.0, 5, 0], [3, 3, 0], [7, 8, 0]])[None, :, None, :, None].expand(-1, -1, 3, -1, -1)
    same = torch.tensor([[[1.0, 0, 0], [0, 1, 0]]])
    # A quarter turn and a doubling about (0.5, 0.5), and then 0.25 to the right.
    last = torch.tensor([[[0, -2, 1.75], [2, 0, -0.5]]])
    start, halfway, end = drifted(sequence, same, last)[0, ..., 0].unbind(1)
    torch.testing.assert_close(start, sequence[0, :, 0, :, 0])
    torch.testing.assert_close(end, torch.tensor([[4.0, 4, 0], [-1, 7, 0], [7, 8, 0]]))
    reach = 3 / 2**0.5
    torch.testing.assert_close(halfway[:2, 1], torch.tensor([3.5 + reach, 3 + reach]))
