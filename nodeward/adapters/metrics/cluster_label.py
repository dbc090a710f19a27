"""For `nodeward check`: whether Prometheus labels its alerts with a cluster of the config."""

from contextlib import suppress

import httpx
import yaml

from nodeward.adapters.http import headers_of
from nodeward.adapters.metrics.connection import TIMEOUT
from nodeward.config.addresses import is_loopback
from nodeward.config.certificates import trusting
from nodeward.config.models import Config, Prometheus
from nodeward.faults.gpus import TEMPERATURE
from nodeward.model.wording import listing, one_line

# Another check reports a Prometheus that does not answer, and Mimir shows no config.
_NOT_SHOWN = (httpx.HTTPError, yaml.YAMLError, ValueError, LookupError, TypeError)


async def cluster_label_problems(config: Config) -> list[str]:
    seen = await _values(config.prometheus) if config.prometheus else {""}
    if seen & {"", *(cluster.label_value for cluster in config.clusters)}:
        return []
    shown = listing([f'"{one_line(value, 253)}"' for value in sorted(seen)])
    return [
        f"Its alerts have the cluster label {shown}, which no cluster in the config has, so none "
        "is acted on. Set clusterLabel to that value, under the cluster that it stands for."
    ]


async def _values(settings: Prometheus) -> set[str]:
    """A series's own label, or else the external label that Prometheus adds to alerts only."""
    url, ca_file = httpx.URL(settings.url), settings.ca_file
    own, external = {""}, ""
    async with httpx.AsyncClient(
        base_url=url.copy_with(userinfo=b""),
        headers=headers_of(settings),
        verify=trusting("prometheus.caFile", ca_file) if ca_file else True,
        timeout=TIMEOUT,
        trust_env=not is_loopback(url.host),
    ) as http:
        with suppress(*_NOT_SHOWN):
            query = f'count by (cluster) ({{__name__=~"{"|".join(TEMPERATURE)}"}})'
            found = (await http.get("api/v1/query", params={"query": query})).json()["data"]
            own = {str(series["metric"].get("cluster", "")) for series in found["result"]} or own
            loaded = (await http.get("api/v1/status/config")).json()["data"]["yaml"]
            external = yaml.load(loaded, yaml.BaseLoader)["global"]["external_labels"]["cluster"]  # noqa: S506 - it makes only text
    return {value or str(external) for value in own}
