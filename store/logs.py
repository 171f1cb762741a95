"""The process's own log: one JSON object a line, or plain text on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime

from store.settings import Settings

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def _extras(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_extras(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        extras = "".join(f" {name}={value}" for name, value in _extras(record).items())
        # File names and other text of users must not reach the terminal as control codes.
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in record.message + extras)
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower():<7} {text}"


def configure_logging(settings: Settings) -> None:
    """Log to standard error. What a call passes as `extra`, such as `job_id`, becomes a field of the line."""
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if as_text else JsonFormatter())
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    # These would log every message, and every webhook's URL with whatever token it holds.
    for name in ("celery", "kombu", "httpx", "httpcore", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
