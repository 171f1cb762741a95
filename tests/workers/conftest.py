from contextlib import closing

import pytest

from tests.support.needs import ROOT
from tests.support.pictures import class_folders
from workers.child import ForkServer


@pytest.fixture
def pictures(tmp_path):
    return class_folders(tmp_path / "roots" / "pictures")


@pytest.fixture
def toy_server(monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("TUNEYARD_WEBHOOK_SECRET", "secret")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    with closing(ForkServer("tests.support.toy_work", timeout=getattr(request, "param", 600))) as server:
        yield server
