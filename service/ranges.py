"""The conditional and partial requests of RFC 9110, for content that never changes."""

from werkzeug.http import parse_etags, parse_range_header

from service.problems import Problem


def is_cached(if_none_match: str | None, sha256: str) -> bool:
    return parse_etags(if_none_match).contains_weak(sha256)


def wanted_range(header: str | None, size: int) -> range | None:
    """The bytes asked for, or None for all: a server may ignore a malformed or multiple range."""
    parsed = parse_range_header(header)
    if not parsed or parsed.units != "bytes" or len(parsed.ranges) != 1:
        return None
    if not (wanted := range(size)[slice(*parsed.ranges[0])]):
        headers = {"Content-Range": f"bytes */{size}"}
        raise Problem(416, "range_not_satisfiable", f"The artifact has {size} bytes.", headers=headers)
    return wanted
