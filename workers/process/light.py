"""The work of a light slot's process: a dataset's check, or the search for a sweep's next values."""

from models.contract import Json, Reporter
from workers.process import check

preload = check.preload


def work(order: Json, reporter: Reporter) -> Json:
    if "search" not in order:
        return check.work(order, reporter)
    from models.search import propose  # Checks shouldn't wait for Optuna to be imported.

    return {"values": propose(**order["search"])}
