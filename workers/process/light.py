"""The work of a light slot's process: a dataset's check, or the search for a sweep's next values."""

from models.core.contract import Json, Reporter
from workers.process import check

preload = check.preload


def work(payload: Json, reporter: Reporter) -> Json:
    if "search" not in payload:
        return check.work(payload, reporter)
    from models.core.search import propose

    return {"values": propose(**payload["search"])}
