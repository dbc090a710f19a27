"""Where people can look closer."""

from dataclasses import dataclass
from urllib.parse import quote

from nodeward import names


@dataclass(frozen=True, slots=True)
class Links:
    """A link is empty where its address is not known."""

    fleet_page: str = ""
    temporal_ui: str = ""
    namespace: str = "default"

    def workflow(self, cluster: str, node: str = "") -> str:
        """The node's remediation, or with no node, the coordinator."""
        name = names.remediation_id(cluster, node) if node else names.coordinator_id(cluster)
        path = f"namespaces/{quote(self.namespace, safe='')}/workflows/{quote(name, safe='')}"
        return self.temporal_ui and f"{self.temporal_ui.rstrip('/')}/{path}"

    def page(self, cluster: str = "", node: str = "") -> str:
        place = f"#node={quote(f'{cluster}/{node}')}" if node else ""
        return self.fleet_page and f"{self.fleet_page.rstrip('/')}/{place}"
