"""For `nodeward check`: asks Prometheus and Alertmanager where they send the heartbeat."""

from contextlib import suppress
from typing import Any

import httpx
import yaml

from nodeward.adapters.http import headers_of
from nodeward.config.addresses import is_loopback
from nodeward.config.certificates import trusting
from nodeward.config.connections import HttpService
from nodeward.model.wording import listing, one_line
from nodeward.policies.matching.heartbeat import HEARTBEAT

# Another check reports a service that does not answer, and Mimir and Thanos show less.
_NOT_SHOWN = (httpx.HTTPError, yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError)
_WEBHOOK = "/webhooks/alertmanager"


async def has_no_alertmanager(prometheus: HttpService) -> bool:
    with suppress(*_NOT_SHOWN):
        found = await _get(prometheus, "prometheus", "api/v1/alertmanagers")
        return bool(found["data"]["activeAlertmanagers"] == [])
    return False


async def route_problem(alertmanager: HttpService) -> str | None:
    """Why the heartbeat goes to no engine. Empty if it has a route, and None if that is unknown."""
    with suppress(*_NOT_SHOWN):
        named = f'alertname="{HEARTBEAT}"'
        alerts = await _get(alertmanager, "alertmanager", "api/v2/alerts", filter=named)
        if alerts == []:
            return f"Alertmanager has no {HEARTBEAT}. Check `alerting` in Prometheus's config."
        if all(alert["status"]["state"] == "suppressed" for alert in alerts):
            return (
                f"Alertmanager silences or inhibits {HEARTBEAT}. Remove that silence or inhibition."
            )
        names = {receiver["name"] for alert in alerts for receiver in alert["receivers"]}
        status = await _get(alertmanager, "alertmanager", "api/v2/status")
        receivers = yaml.safe_load(status["config"]["original"])["receivers"]
        hooks = [
            (receiver["name"], str(hook.get("url")))
            for receiver in receivers
            for hook in receiver.get("webhook_configs", [])
            if receiver["name"] in names
        ]
        # Newer versions hide a webhook's address, so only its receiver's name is a hint.
        hidden = [name for name, url in hooks if "://" not in url]
        if any(_WEBHOOK in url for _, url in hooks) or any("nodeward" in name for name in hidden):
            return ""
        if not hidden:
            return (
                f"Alertmanager sends {HEARTBEAT} to {one_line(listing(sorted(names)))}, with no "
                f"webhook at {_WEBHOOK}. Add the routes and receivers that `nodeward init` writes."
            )
    return None


async def _get(settings: HttpService, section: str, route: str, **params: str) -> Any:
    url, ca_file = httpx.URL(settings.url), settings.ca_file
    async with httpx.AsyncClient(
        base_url=url.copy_with(userinfo=b""),
        headers=headers_of(settings),
        verify=trusting(f"{section}.caFile", ca_file) if ca_file else True,
        trust_env=not is_loopback(url.host),
    ) as http:
        return (await http.get(route, params=params)).raise_for_status().json()
