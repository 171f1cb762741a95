"""Telling a user's server that a job has ended, as https://www.standardwebhooks.com specifies.

A delivery is stored in the transaction that ends the job, and is deleted when it is accepted or given up.
"""

import base64
import hmac
import json
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import sqlalchemy as sa

from store.database import NOW, Row
from store.errors import Invalid
from store.events import add_event
from store.handle import Store
from store.settings import Settings
from store.tables import projects
from store.tables import webhook_deliveries as deliveries
from store.values import check_text, new_id

log = logging.getLogger(__name__)

RETRY_SECONDS = (5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000)
_TIMEOUT_SECONDS = 15
_AT_ONCE = 8


def check_url(settings: Settings, text: str) -> httpx.URL:
    """The URL as the sender will understand it, if the operator allows its host."""
    check_text("webhook_url", text, 2048)
    try:
        url = httpx.URL(text)
        host = url.raw_host.decode("ascii").lower()
    except (httpx.InvalidURL, ValueError):
        raise Invalid("webhook_url", "Give a URL such as https://ci.example.com/hook.") from None
    if url.scheme not in ("http", "https") or not host or url.userinfo or url.port == 0 or (url.port or 0) >= 2**16:
        raise Invalid("webhook_url", "Give an http or https URL with a host, and without a user name or password.")
    host = f"[{host}]" if ":" in host else host
    names = (host, f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}")
    for allowed in map(str.lower, settings.webhook_hosts):
        if any(name.endswith(allowed[1:]) if allowed.startswith("*.") else name == allowed for name in names):
            return url
    message = f"Webhooks may not go to {names[1]}. Ask the operator to add it to TUNEYARD_WEBHOOK_HOSTS."
    raise Invalid("webhook_url", message, "webhook_not_allowed")


def enqueue(db: sa.Connection, job: Row) -> None:
    fields = ("id", "name", "action", "pipeline", "dataset_id", "parent_id", "status", "metrics", "error")
    data = {name: job._mapping[name] for name in fields}
    data["project"] = db.scalar(sa.select(projects.c.name).where(projects.c.id == job.project_id))
    ended = datetime.fromtimestamp(job.finished_at, UTC).isoformat()
    body = json.dumps({"type": f"job.{job.status}", "timestamp": ended, "data": data})
    db.execute(deliveries.insert().values(id=new_id(), job_id=job.id, url=job.webhook_url, body=body, due_at=NOW))


def deliver_due(store: Store) -> bool:
    """Try some deliveries whose time has come, and say whether there were any."""
    if not store.settings.webhook_hosts:
        return False
    due = sa.select(deliveries.c.id).where(deliveries.c.due_at <= NOW).order_by(deliveries.c.due_at).limit(_AT_ONCE)
    with store.db.read() as db:
        if db.scalar(due) is None:
            return False
    with store.db.write() as db:
        ids = db.scalars(due.with_for_update(skip_locked=True)).all()
        # A delivery is claimed by postponing it. If this process dies, another sends it when it is due again.
        claim = deliveries.update().where(deliveries.c.id.in_(ids))
        claim = claim.values(due_at=NOW + 4 * _TIMEOUT_SECONDS, tries=deliveries.c.tries + 1)
        claimed = db.execute(claim.returning(deliveries)).all()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(lambda delivery: _record(store, delivery, _send(store.settings, delivery)), claimed))
    return bool(claimed)


def _send(settings: Settings, delivery: Row) -> str | None:
    """Post one message. Returns what went wrong, if anything did."""
    id, now, body = f"msg_{delivery.id}", str(int(time.time())), delivery.body.encode()
    signature = base64.b64encode(hmac.digest(settings.webhook_key, f"{id}.{now}.".encode() + body, "sha256")).decode()
    headers = {"webhook-id": id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
    headers |= {"content-type": "application/json", "user-agent": "Tuneyard"}
    try:
        url = check_url(settings, delivery.url)
        # Streamed, so that the reply's body is never read.
        with httpx.stream("POST", url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS) as reply:
            return None if reply.is_success else f"the server answered {reply.status_code}"
    except Invalid:
        return "its host is no longer allowed"
    except (httpx.HTTPError, ValueError) as error:
        return f"the request failed with {type(error).__name__}"


def _record(store: Store, delivery: Row, fault: str | None) -> None:
    this = deliveries.c.id == delivery.id
    with store.db.write() as db:
        if fault and delivery.tries <= len(RETRY_SECONDS):
            wait = RETRY_SECONDS[delivery.tries - 1]
            db.execute(deliveries.update().where(this).values(due_at=NOW + wait))
            event = ("webhook_retrying", f"The webhook failed: {fault}. The next try is in {wait} s.", "warning")
        else:
            db.execute(deliveries.delete().where(this))
            event = ("webhook_delivered", "The webhook was delivered.", "info")
            if fault:
                event = ("webhook_failed", f"The webhook was given up after {delivery.tries} tries: {fault}.", "error")
        add_event(db, delivery.job_id, *event)
    log.log(logging.WARNING if fault else logging.INFO, event[1], extra={"job_id": delivery.job_id})
