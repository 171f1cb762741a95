"""Which s3:// addresses a dataset may have."""

import pytest

from store.buckets import check_url
from store.errors import Invalid
from store.settings import Settings

SETTINGS = Settings(data_roots="/data:s3://photos/team a/,s3://shared", blob_url="s3://shared/service/own%20blobs/")


@pytest.mark.parametrize(
    "url", ["photos/team a", "photos/team a/", "photos/team a/b/c.zip", "shared/service/own blobs2", "shared/a..b"]
)
def test_an_address_under_a_root_is_allowed(url):
    check_url(SETTINGS, f"s3://{url}")


@pytest.mark.parametrize(
    ("urls", "cause"),
    [
        (["s3://photos", "s3://photos/team ab", "s3://shared2/a", "s3://data", "s3://x@shared/a"], "DATA_ROOTS"),
        (["/data", "shared/a", "file:///data", "s3://", "s3://shared//a", "s3://shared/a\n"], "s3://BUCKET"),
        (["s3://photos/team a/../b", "s3://photos/team a/..\\b", "s3://shared/./service"], "s3://BUCKET"),
        (["s3://shared", "s3://shared/service/", "s3://shared/service/Own blobs/1/ab"], "BLOB_URL"),
    ],
)
def test_any_other_is_refused_with_its_cause(urls, cause):
    for url in urls:
        with pytest.raises(Invalid, match=cause) as refusal:
            check_url(SETTINGS, url)
        assert (refusal.value.field, refusal.value.code) == ("url", "url_not_allowed")
