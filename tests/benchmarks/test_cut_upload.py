"""The benchmark's trial at a small size, against an API process that is really killed."""

import pytest

from benchmarks import cut_upload
from store import projects
from tests.support.service import Service


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_no_acknowledged_byte_is_sent_again_by_either_client(store, redis_server, tmp_path):
    key, _ = projects.create_key(store, "team")
    with Service(tmp_path / "api", database_url=store.settings.database_url, broker_url=redis_server.url()) as api:
        for upload in (cut_upload.with_our_client, cut_upload.with_tuspy):
            assert cut_upload.trial(api, key, upload, 12).items() >= cut_upload.expected(12).items()
