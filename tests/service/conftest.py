import shutil
from contextlib import ExitStack, closing

import pytest

from store.handle import Store
from store.settings import Settings
from tests.support.api import serving


@pytest.fixture
def serve(open_store):
    """Starts an API on the test's own database, with some settings changed."""
    with ExitStack() as stack:
        yield lambda **changes: stack.enter_context(serving(open_store(**changes)))


@pytest.fixture
def api(serve):
    return serve()


@pytest.fixture
def http(api):
    return api.keyless()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def shared(request, tmp_path_factory):
    """One keyless caller for the many tests that queue nothing, with a `dataset_id` and the `job_id` of a model."""
    home, url = tmp_path_factory.mktemp("shared") / "home", None
    if request.param == "sqlite":
        shutil.copytree(request.getfixturevalue("sqlite_template"), home)
    else:
        url = request.getfixturevalue("postgres").new_database(like=request.getfixturevalue("postgres_template"))
    with closing(Store(Settings(home=home, database_url=url))) as store, serving(store) as api:
        caller = api.keyless()
        caller.dataset_id = caller.dataset()
        files = {"model.onnx": bytes(range(100)), 'café "1".html': b"<script>"}
        caller.job_id = caller.finished_job(files, dataset_id=caller.dataset_id)
        yield caller
