"""The engine's log on standard error: lines for people, or one JSON object a line."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from temporalio import activity

from nodeward.adapters.temporal.connection import forward_logs
from nodeward.config.connections import LogFormat

# The cluster that the current task works for.
CLUSTER = ContextVar("cluster", default="")


def set_up_logs(log_format: LogFormat) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_AsJson() if log_format == "json" else text)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
    # It logs each request's URL, and a tracker's URL may hold a secret.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    # It lists its plugins at every start.
    logging.getLogger("alembic").setLevel(logging.WARNING)
    forward_logs()


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in _subject(record).items() if value},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _subject(record: logging.LogRecord) -> dict[str, str]:
    extra = record.__dict__
    if entry := extra.get("entry"):
        keys = ("cluster", "pool", "node", "incident", "action", "by")
        return {key: getattr(entry, key) for key in keys}
    details = extra.get("temporal_workflow") or extra.get("temporal_activity") or {}
    workflow = activity.info().workflow_id if activity.in_activity() else details.get("workflow_id")
    # A workflow's ID is its kind, its cluster and, for a remediation, its node.
    cluster, _, node = (workflow or "").partition("/")[2].partition("/")
    return {"cluster": cluster or CLUSTER.get(), "node": node}
