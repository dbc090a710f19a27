"""The manual and the starter files say what the code does."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from markdown_it import MarkdownIt

from nodeward.config.keys import keys_of
from nodeward.config.loading import load_config, load_policies, policies_of
from nodeward.config.models import Cluster
from nodeward.config.starter import write_starter_files
from nodeward.faults.catalog import CATALOGUE
from nodeward.faults.hosts import HOST_FAULTS
from nodeward.faults.thresholds import Thresholds
from nodeward.faults.xids import ONLY_LOGGED, XIDS
from tests.deploy.tools import ROOT, completed, examples

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))


@cache
def tokens_of(page: Path):
    return MarkdownIt().enable("table").parse(page.read_text())


FENCES = [
    (f"{page.relative_to(ROOT)}:{token.map[0] + 1}", token.info, token.content)
    for page in PAGES
    for token in tokens_of(page)
    if token.type == "fence" and token.info.lower().startswith(("yaml", "yml"))
]
EXAMPLES = {place: completed(text) for place, label, text in FENCES if label == "yaml"}


def links_of(page: Path):
    parts = (part for token in tokens_of(page) for part in token.children or [])
    return filter(None, (part.attrs.get("href") or part.attrs.get("src") for part in parts))


@cache
def anchors_of(page: Path):
    """As GitHub names them. A heading that repeats gets a number."""
    anchors, seen = set(), Counter()
    for opening, heading in pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children).lower()
            anchor = re.sub(r"[^\w -]", "", text).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors


def broken_links(page: Path):
    for link in links_of(page):
        url = urlsplit(link)
        if url.scheme or url.netloc:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        has_anchor = url.fragment and target.suffix == ".md"
        if not target.exists() or (has_anchor and unquote(url.fragment) not in anchors_of(target)):
            yield link


@pytest.mark.parametrize("example", EXAMPLES.values(), ids=EXAMPLES)
def test_every_example_loads(example, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(name, {"SLACK_BOT_TOKEN": "xoxb-secret"}.get(name, "a-secret"))
    file, given = tmp_path / "example.yaml", yaml.safe_load(example)
    if "kind" in given:
        file.write_text(example)
        actions = (a for text in EXAMPLES.values() for a in yaml.safe_load(text).get("actions", ()))
        assert load_policies([file], dict.fromkeys(actions, True))
        return
    if "clusters" not in given:
        of_a_cluster = {k.name: given.pop(k.name) for k in keys_of(Cluster) if k.name in given}
        given["clusters"] = [{"name": "prod", "kubernetes": {}, **of_a_cluster}]
    file.write_text(yaml.safe_dump({"policies": ["policy.yaml"], **given}))
    assert load_config(file).clusters


def test_every_other_yaml_block_is_among_the_values_that_the_charts_tests_load():
    values = examples("yaml values")
    others = ((place, text) for place, _, text in FENCES if place not in EXAMPLES)
    assert [place for place, text in others if yaml.safe_load(text) not in values] == []


def test_every_link_resolves():
    assert [f"{p.relative_to(ROOT)}: {link}" for p in PAGES for link in broken_links(p)] == []


def test_a_missing_page_picture_or_anchor_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# `a.b[]` and c\n# Keys\n# Keys\n```\n# Code\n```")
    good = ["other.md#ab-and-c", "other.md#keys-1", "#top", "https://example.com/#x"]
    bad = ["gone.md", "other.md#code", "#keys"]
    page = tmp_path / "page.md"
    page.write_text("# Top\n" + " ".join(f"[a]({to})" for to in good + bad) + " ![b](gone.png)")
    assert list(broken_links(page)) == [*bad, "gone.png"]


@pytest.mark.parametrize("fault", CATALOGUE.values(), ids=CATALOGUE)
def test_the_table_of_faults_agrees_with_the_catalogue(fault):
    row = re.search(rf"^\| `{fault.name}` \|(.*)\|$", MANUAL, re.MULTILINE)[1]
    runbook, duration, reading, xids = (cell.strip() for cell in row.split("|"))
    if fault in HOST_FAULTS:
        # Their last column names the exporter.
        xids = ""
    assert runbook == ("none" if fault.only_reported else fault.runbook.name)
    assert duration == f"{fault.duration / 60:g}m"
    assert xids == ", ".join(map(str, fault.xids))
    for name in (symptom.metrics[0] for symptom in fault.symptoms):
        assert name.removeprefix("DCGM_FI_DEV_") in (MANUAL if name.islower() else reading)
    keys = (Thresholds.model_fields.get(str(symptom.threshold)) for symptom in fault.symptoms)
    assert all(f"`{key.alias}`" in reading for key in keys if key)


def test_the_table_of_thresholds_gives_each_default():
    for key, default in Thresholds().model_dump().items():
        assert f"| `{key}` | {'never' if default is None else default} |" in MANUAL


def test_the_table_of_xids_agrees_with_the_catalogue():
    for code, xid in XIDS.items():
        alert = "none" if xid.harmless else f"`{xid.fault or 'GPUXid'}`"
        alert += ", log only" * (code in ONLY_LOGGED)
        assert f"| {code} | {xid.meaning} | {alert} |" in MANUAL


def test_init_begins_with_a_dry_run_of_every_fault(tmp_path):
    write_starter_files(tmp_path / "nodeward.yaml", force=False)
    (spec,) = policies_of(load_config(tmp_path / "nodeward.yaml")).values()
    assert spec.dry_run
    assert [f for f, condition in spec.conditions.items() if not condition.acts] == [
        "GPUMonitorBroken"
    ]
    at_once = [fault for fault in CATALOGUE if not spec.condition(fault).hold_after]
    assert at_once == ["GPUDeviceLost", "GPUDoubleBitEccError", "FaultFlapping", "CheckFailed"]
    assert spec.drain_for(["GPUTempError"]).mode == "finish"
    assert spec.drain_for(["GPUTempError", "GPUDeviceLost"]).mode == "evict"
    assert spec.most_gpus_unasked(["GPUXIDWarningError"]) < 512
