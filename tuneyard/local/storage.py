"""`tuneyard storage ...`: the operator's view of what is stored."""

from typing import Annotated

import typer

from store import markers, quotas, retention
from store.quotas import readable
from store.settings import parse_bytes
from tuneyard.cli.display import AsJson, note, print_json, print_table
from tuneyard.errors import TuneyardError
from tuneyard.local.runtime import database

app = typer.Typer(no_args_is_help=True, help="Quotas, retention and the blob store, with the service's own settings.")


@app.command()
def usage(as_json: AsJson = False) -> None:
    """List what each project stores, and its quota."""
    with database() as store:
        _print_usage(quotas.every(store), as_json)


@app.command()
def quota(
    project: str,
    size: Annotated[str, typer.Argument(help="Such as 200GB, or `default` for TUNEYARD_QUOTA_BYTES.")],
    as_json: AsJson = False,
) -> None:
    """Set one project's storage quota. Nothing is deleted if the project has more already."""
    try:
        limit = None if size == "default" else parse_bytes(size)
    except ValueError as error:
        raise TuneyardError(f"SIZE: {error}, or `default`.") from None
    with database() as store:
        _print_usage([quotas.set_quota(store, project, limit)], as_json)


@app.command()
def expired(
    days: Annotated[float | None, typer.Option(min=0, help="By default, TUNEYARD_RETENTION_DAYS.")] = None,
    as_json: AsJson = False,
) -> None:
    """A dry run of retention: list the jobs and datasets that it would delete now, and the bytes that each frees."""
    with database() as store:
        days = store.settings.retention_days if days is None else days
        if days is None:
            raise TuneyardError("TUNEYARD_RETENTION_DAYS is not set, so nothing expires. Try a limit with --days.")
        items = retention.expired(store, days)
        sized = list(zip(items, retention.bytes_freed(store, items), strict=True))
    if as_json:
        return print_json([{**item.model_dump(), "bytes": size} for item, size in sized])
    rows = [(item.id, item.kind, item.project, item.name, item.finished_at, readable(size)) for item, size in sized]
    print_table(("ID", "KIND", "PROJECT", "NAME", "FINISHED", "FREES"), rows)
    note(f"A limit of {days:g} days would free {readable(sum(size for _, size in sized))}. Nothing was deleted.")


@app.command()
def adopt(
    lost: Annotated[bool, typer.Option("--lost", help="Even if stored files are missing from it.")] = False,
) -> None:
    """Write this service's marker to the folder or bucket at TUNEYARD_BLOB_URL, which has lost it."""
    with database() as store:
        if not (place := store.backends.objects):
            raise TuneyardError("TUNEYARD_BLOB_URL is not set, and the database needs no marker.")
        found, listed = markers.sample(store.db, place)
        if found < listed and not lost:
            fix = "Mount it or correct TUNEYARD_BLOB_URL. If the files are gone for good, add --lost."
            raise TuneyardError(f"{place.url} holds {found} of the {listed} stored files that were looked for. {fix}")
        markers.adopt(store.db, place)
    note(f"{place.url} is now this service's blob store.")


def _print_usage(usages: list[quotas.Usage], as_json: bool) -> None:
    if as_json:
        return print_json([used.model_dump() for used in usages])
    rows = [
        (used.name, readable(used.stored_bytes), "none" if used.quota_bytes is None else readable(used.quota_bytes))
        for used in usages
    ]
    print_table(("PROJECT", "STORED", "QUOTA"), rows)
