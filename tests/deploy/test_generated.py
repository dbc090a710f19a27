"""What `make reference` writes is current, and says what the loader does."""

import json
import runpy
from typing import Annotated

import pytest
import yaml
from jsonschema import Draft7Validator
from pydantic import Field

from nodeward.config.keys import keys_of
from nodeward.config.models import Cluster, Config
from nodeward.config.reference import blocks_of, reference_page
from nodeward.model.fields import Duration, Section, Share
from nodeward.model.runbooks import Runbook, Step
from nodeward.policies.spec.policy import Policy, Spec
from tests import builders
from tests.deploy.tools import ROOT, examples


def validator(name):
    schema = json.loads((ROOT / f"deploy/schemas/{name}.json").read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def test_nothing_is_stale():
    script = runpy.run_path(str(ROOT / "deploy/generate.py"))
    wanted, found = script["files"](), script["on_disk"]()
    stale = [name for name in wanted | found if wanted.get(name) != found.get(name)]
    assert not stale, "Run `make reference`."


def test_every_key_has_a_meaning():
    blocks = (*blocks_of(Config, ""), *blocks_of(Policy, ""))
    assert [f"{path}.{k.name}" for path, keys in blocks for k in keys if not k.meaning] == []


class Oven(Section):
    rest: Annotated[Duration, Field(gt=0)] = 300.0
    """How long the dough
    rests."""
    load: Share | None = Field(default="20%", description="Trays | racks.")
    trays: list[str] = ["*", "{tray}", "top-*"]


class Bakery(Oven):
    rest: Duration = 5400.0
    ovens: list[Oven]
    spare: Oven | None = None


def test_a_page_shows_values_as_they_are_written_and_meanings_are_inherited():
    page = reference_page(Bakery, "spec", "").splitlines()
    assert "| `rest` | duration, default `1h30m` | How long the dough rests. |" in page
    assert "`rest` (duration >0s, default `5m`): How long the dough rests." in page
    assert r"| `load` | share, default `20%` | Trays \| racks. |" in page
    assert "| `ovens` | list of [block](#specovens), required |  |" in page
    assert '| `trays` | list of text, default `["*", "{tray}", top-*]` |  |' in page
    assert "## spec.ovens[]" in page


def test_a_page_links_to_the_blocks_and_keys_that_it_has_already_shown():
    page = reference_page(Bakery, "spec", "").splitlines()
    assert "| `spare` | [block](#specovens) |  |" in page
    assert "## spec.spare" not in page
    assert "It has `load` and `trays` as in [spec](#spec)." in page


def test_a_long_meaning_is_printed_once_and_each_default_where_it_applies():
    page = reference_page(Policy, "", "")
    assert page.count("The most heals that may start in any 24 hours.") == 1
    assert "| `maxHealNodesPerDay` | integer ≥0 | As in [spec.nodeHealingPolicy](" in page


@pytest.mark.parametrize("model", [Config, Policy])
def test_a_page_describes_every_key(model):
    lines = reference_page(model, "", "").splitlines()
    for path, keys in blocks_of(model, ""):
        for key in keys:
            own = (line for line in lines if line.removeprefix("| ").startswith(f"`{key.name}` "))
            assert any(key.meaning in line for line in own), f"{path}.{key.name}"


def test_an_editor_accepts_every_example():
    folders = ("nodeward/config/templates", "deploy/compose/nodeward")
    files = [yaml.safe_load((ROOT / folder / "nodeward.yaml").read_text()) for folder in folders]
    short = {"reboot": "pod", "limits": {"maxHealConcurrency": "${MOST}", "minAvailable": 3}}
    config, policy = validator("config"), validator("policy")
    for given in (*examples(), *files, short):
        if "kind" in given:
            policy.validate(given)
            continue
        own = {key.name: given.pop(key.name) for key in keys_of(Cluster) if key.name in given}
        cluster = {"name": "prod", "kubernetes": {}, **own}
        whole = {"policies": "one.yaml", "clusters": [cluster], **given}
        assert [error.message for error in config.iter_errors(whole)] == []


@pytest.mark.parametrize(
    ("block", "key", "value"),
    [
        *(("verify", "stableFor", v) for v in ("1h30m", "1.5 s", "0", 300, "300", "5 min", "")),
        *(("breaker", "maxFaulted", v) for v in (3, "3", "0.5%", "100%", "101%", -1, 1.5, "all")),
        *(("nodeHealingPolicy", "maxHealConcurrency", v) for v in (0, -1, "many")),
        ("verify", "stableFro", "5m"),
        ("drain", "podsWithoutOwner", "delete"),
    ],
)
def test_the_schema_and_the_loader_agree(block, key, value):
    spec = builders.spec(**{block: {key: value}})
    try:
        loads = bool(Spec.model_validate(spec))
    except ValueError:
        loads = False
    assert validator("policy").is_valid(builders.manifest("gpu", spec)) == loads


@pytest.mark.parametrize("key", ["steps", "ladder"])
def test_the_loader_offers_exactly_the_steps_that_some_runbook_can_have(key):
    def loads(steps, ladder):
        try:
            return bool(Runbook(name="mine", steps=steps.split(), ladder=ladder))
        except ValueError:
            return False

    def is_usable(step):
        if key == "ladder":
            return loads("cordon drain resetGpu verify uncordon", [step])
        shapes = ("cordon ticket drain {} verify uncordon", "cordon drain {}")
        return step in shapes[0].split() or any(loads(s.format(step), None) for s in shapes)

    with pytest.raises(ValueError, match="Allowed") as refused:
        Runbook.model_validate({"name": "mine", key: ["unknown"]}, context={"actions": {}})
    offered = str(refused.value).partition("Allowed: ")[2].partition(".")[0].split(", ")
    assert set(offered) == set(filter(is_usable, Step))
