"""`make reference`: writes every file that is made from the models, or copied into the chart."""

import json
from pathlib import Path

from nodeward.adapters.schedulers.kubernetes.definitions import healing_task, node_healer
from nodeward.alert_rules.rule_files import as_yaml
from nodeward.alert_rules.rules import alert_rules
from nodeward.config.models import Config
from nodeward.config.reference import reference_page
from nodeward.config.schema import editor_schema
from nodeward.policies.spec.policy import Policy

ROOT = Path(__file__).parents[1]
CHART = "deploy/helm/nodeward/files"
# Every file in these folders comes from here.
FOLDERS = ("docs/reference", "deploy/schemas", "deploy/crds", CHART)

_NOTICE = "Written by `make reference`. Do not edit."
_INTRODUCTION = """\
<!-- {notice} -->
# {title} reference

Every key of {what}. [Configuration](../configuration.md) is the guide, with examples.
For checks and completion in an editor, begin the file with
`# yaml-language-server: $schema=PATH/deploy/schemas/{name}.json`."""


def files() -> dict[str, str]:
    made = {}
    for name, what, model in (
        ("config", "`nodeward.yaml`", Config),
        ("policy", "a `NodeHealer` policy", Policy),
    ):
        head = _INTRODUCTION.format(notice=_NOTICE, title=name.title(), what=what, name=name)
        made[f"docs/reference/{name}.md"] = reference_page(model, "", head)
        schema = editor_schema(model, name, f"nodeward {name}") | {"$comment": _NOTICE}
        made[f"deploy/schemas/{name}.json"] = json.dumps(schema, indent=1) + "\n"
    for definition in (node_healer(), healing_task()):
        name = definition["spec"]["names"]["plural"]
        made[f"deploy/crds/{name}.yaml"] = _yaml(definition)
        made[f"{CHART}/crds/{name}.json"] = _one_line(definition)
    made[f"{CHART}/rules/gpu-faults.yaml"] = _yaml(alert_rules())
    for file in (ROOT / "deploy/alerts").glob("*.yaml"):
        made[f"{CHART}/rules/{file.name}"] = f"# {_NOTICE}\n{file.read_text()}"
    for file in (ROOT / "deploy/dashboards").glob("*.json"):
        made[f"{CHART}/dashboards/{file.name}"] = _one_line(json.loads(file.read_text()))
    return made


def on_disk() -> dict[str, str]:
    found = (file for folder in FOLDERS for file in (ROOT / folder).rglob("*") if file.is_file())
    return {str(file.relative_to(ROOT)): file.read_text() for file in found}


def _yaml(document: object) -> str:
    # Through JSON, so that a block that is used twice does not become an anchor.
    return f"# {_NOTICE}\n{as_yaml(json.loads(json.dumps(document)))}"


def _one_line(document: object) -> str:
    """A copy is not for reading, and so a change shows in a diff only once."""
    return json.dumps(document, separators=(",", ":")) + "\n"


if __name__ == "__main__":
    wanted = files()
    for name in on_disk().keys() - wanted.keys():
        (ROOT / name).unlink()
    for name, text in wanted.items():
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / name).write_text(text)
