"""The outermost middleware: it counts and logs each request, and turns whatever was raised into a problem document."""

import logging
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.failures import as_problem
from service.monitoring import Monitor
from service.problems import Problem

log = logging.getLogger("service")

_METHODS = ("GET", "HEAD", "POST", "PATCH", "DELETE")
_LOCATION = re.compile(r"/v1/(?P<kind>dataset|job|upload)s/(?P<id>\w+)")
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]


class LoggingMiddleware:
    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self._app = app
        self._monitor = monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status, location = time.perf_counter(), 0, b""

        async def noting(message: Message) -> None:
            nonlocal status, location
            if message["type"] == "http.response.start":
                status, location = message["status"], dict(message["headers"]).get(b"location", b"")
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await self._app(scope, receive, noting)
        except Exception as error:
            if status:
                raise  # The reply has begun. The server drops the connection, so the client sees that it is cut short.
            problem = as_problem(error)
            if problem is None or problem.document.status >= 500:
                cause = error.__cause__ or ""
                log.error("%s %s", error, cause, exc_info=problem is None, extra={"path": scope["path"]})
            problem = problem or Problem(500, "internal_error", "The service failed. Its log has the cause.")
            await problem.response()(scope, receive, noting)
        finally:
            self._record(scope, status, location.decode(), time.perf_counter() - began)

    def _record(self, scope: Scope, status: int, location: str, seconds: float) -> None:
        # Labels come from closed sets, so they hold no id, and no client can make more of them.
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._monitor.count(method, getattr(scope.get("route"), "path", "other"), status, seconds)
        is_routine = method in ("GET", "HEAD") and status < 400
        if log.isEnabledFor(level := logging.DEBUG if is_routine else logging.INFO):
            project = scope.get("state", {}).get("project")
            extra = {"status": status, "seconds": round(seconds, 4), "project": project and project.name}
            ids = {name: value for name, value in scope.get("path_params", {}).items() if name.endswith("_id")}
            if made := _LOCATION.fullmatch(location):
                ids[f"{made['kind']}_id"] = made["id"]
            log.log(level, "%s %s", scope["method"], scope["path"], extra=extra | ids)
