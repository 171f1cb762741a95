"""Names for the jobs that matter, such as the one in production."""

from pydantic import BaseModel

from service.context import Caller
from service.parameters import Cursor, Limit, keyed_router
from service.problems import documented
from service.strict import check_names
from store import aliases
from store.aliases import AliasSummary, Move
from store.paging import Page

router = keyed_router("aliases")


class Alias(AliasSummary):
    history: list[Move]
    """The latest 50 moves, newest first."""


class AliasIn(BaseModel, extra="allow", use_attribute_docstrings=True):
    job_id: str
    """A train, prune, distill, sweep or export job that has succeeded, or another alias."""


@router.put("/v1/aliases/{name}", responses=documented(400, 409, 415))
def put_alias(caller: Caller, name: str, request: AliasIn) -> Alias:
    """Point a name at a job, which then can't be deleted. `@name` serves wherever a job's id does."""
    check_names(request.model_extra or (), AliasIn.model_fields, "key")
    return _with_history(caller, aliases.put(caller.store, caller.project_id, name, request.job_id))


@router.get("/v1/aliases")
def list_aliases(caller: Caller) -> Page[AliasSummary]:
    """All of them, by name."""
    return Page(items=aliases.every(caller.store, caller.project_id))


@router.get("/v1/aliases/{name}")
def get_alias(caller: Caller, name: str) -> Alias:
    return _with_history(caller, aliases.get(caller.store, caller.project_id, name))


@router.get("/v1/aliases/{name}/history")
def list_alias_moves(caller: Caller, name: str, limit: Limit = 50, cursor: Cursor = None) -> Page[Move]:
    """Newest first. It is kept when the alias or its jobs are deleted."""
    return aliases.history(caller.store, caller.project_id, name, limit, cursor)


@router.delete("/v1/aliases/{name}", status_code=204)
def delete_alias(caller: Caller, name: str) -> None:
    """Its job stays."""
    aliases.delete(caller.store, caller.project_id, name)


def _with_history(caller: Caller, alias: AliasSummary) -> Alias:
    moves = aliases.history(caller.store, caller.project_id, alias.name).items
    return Alias.model_validate({**vars(alias), "history": moves})
