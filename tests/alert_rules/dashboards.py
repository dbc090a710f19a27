"""The dashboards' queries, as Grafana would send them."""

import json
import re
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "deploy/dashboards"


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def fill(query, variables):
    """Each value is a regular expression. Raises KeyError for a variable that is not given."""
    given = {"__rate_interval": "1m", **variables}
    return re.sub(r"\$([A-Za-z_]\w*)", lambda found: given[found[1]], query)


def panel_queries(name, **variables):
    """Yields (panel's title, query): `panel_queries("nodeward", cluster=".*", pool=".*")`."""
    for panel in load(name)["panels"]:
        for target in panel.get("targets", []):
            yield panel["title"], fill(target["expr"], variables)


def variable_queries(name, **variables):
    """Yields (variable, query). The variable offers the values of the label of its own name."""
    for variable in load(name)["templating"]["list"]:
        if variable["type"] == "query":
            yield variable["name"], fill(variable["query"].removeprefix("query_result"), variables)
