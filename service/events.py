"""A job's events, as pages or as a stream."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from service.access import identify
from service.context import Caller, JobId
from service.parameters import MAX_PAGE, Limit, keyed_router
from service.problems import Problem
from store import jobs, outputs
from store.errors import StoreError
from store.outputs import Event
from store.paging import Page
from store.states import FINAL

router = keyed_router("jobs")

_STREAM = "text/event-stream"
_PING_SECONDS = 15


@router.get(
    "/v1/jobs/{job_id}/events",
    response_model=Page[Event],
    responses={200: {"content": {_STREAM: {}}}, 204: {"description": "The stream is over, with nothing new"}},
)
async def list_events(
    caller: Caller,
    request: Request,
    job_id: JobId,
    limit: Limit = MAX_PAGE,
    cursor: Annotated[int, Query(ge=0, description="The id of the last event already seen.")] = 0,
    last_event_id: Annotated[int | None, Header(alias="Last-Event-ID", ge=0)] = None,
) -> Page[Event] | Response:
    """Oldest first. With `Accept: text/event-stream`, server-sent events until the job ends."""
    after = cursor if last_event_id is None else last_event_id
    if _STREAM not in request.headers.get("accept", ""):
        found = await _events(caller, job_id, after, limit + 1)
        return Page(items=found[:limit], next_cursor=str(found[limit - 1].id) if len(found) > limit else None)
    job = await caller.context.read(jobs.get, caller.store, caller.project_id, job_id)
    if job.status in FINAL and not await _events(caller, job_id, after, 1):
        return Response(status_code=204)  # The one answer that stops a browser from reconnecting.
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_stream(caller, request, job_id, after), media_type=_STREAM, headers=headers)


async def _events(caller: Caller, job_id: str, after: int, limit: int) -> list[Event]:
    return await caller.context.read(outputs.events, caller.store, caller.project_id, job_id, after, limit)


async def _stream(caller: Caller, request: Request, job_id: str, after: int) -> AsyncIterator[str]:
    context = caller.context
    # The stream just ends if the job is deleted, the key revoked or the database lost. Reconnecting tells which.
    with suppress(StoreError, Problem):
        while not context.closing:
            await identify(context, request.scope)
            # The job is read first, so that the event of its final status can't be missed.
            job = await context.read(jobs.get, caller.store, caller.project_id, job_id)
            found = await _events(caller, job_id, after, MAX_PAGE)
            yield "".join(f"id: {event.id}\ndata: {event.model_dump_json()}\n\n" for event in found) or ": ping\n\n"
            after = found[-1].id if found else after
            if len(found) < MAX_PAGE:
                if job.status in FINAL:
                    return
                await context.changed(job_id, job.revision, _PING_SECONDS)
