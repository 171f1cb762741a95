import pytest

from tests.support.jobs import Yard
from tests.support.masks import segmentation_set


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Eight training and four validation scenes of 64x48."""
    home = tmp_path_factory.mktemp("scenes")
    return Yard(home / "yard", segmentation_set(home / "data"), "segmentation")
