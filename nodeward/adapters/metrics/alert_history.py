"""The alerts that a Prometheus has recorded as firing."""

from datetime import UTC, datetime
from typing import Any

import requests
from prometheus_api_client.exceptions import PrometheusApiClientException
from prometheus_api_client.prometheus_connect import PrometheusConnect
from urllib3.util import Retry

from nodeward.errors import ServiceError
from nodeward.model.wording import one_line

_QUERY = 'ALERTS{alertstate="firing"}'
_TIMEOUT = 120
# Prometheus refuses a range of more than 11,000 steps.
_STEPS_AT_ONCE = 10_000


def alert_history(url: str, start: float, end: float, step: float) -> list[Any]:
    """Each series, once for every query that returned it. `step` is whole seconds."""
    client = PrometheusConnect(url.rstrip("/"), retry=Retry(0), timeout=_TIMEOUT)
    every, pieces = round(step), []
    try:
        for first in range(max(0, int(start)), int(end) + 1, every * _STEPS_AT_ONCE):
            last = min(first + every * (_STEPS_AT_ONCE - 1), int(end))
            since, until = (datetime.fromtimestamp(at, UTC) for at in (first, last))
            pieces += client.custom_query_range(_QUERY, since, until, str(every))
    except PrometheusApiClientException as error:
        raise ServiceError(f"Prometheus refused: {one_line(str(error), 200)}") from None
    except (ValueError, KeyError, TypeError):
        raise ServiceError("The URL answers, but it is not a Prometheus API") from None
    except requests.RequestException as error:
        # Its text would quote the URL, which may hold a password.
        raise ServiceError(f"Prometheus does not answer: {type(error).__name__}") from None
    finally:
        client.close()
    return pieces
