"""What `nodeward rules` prints, and the files that must agree with it."""

import csv
import json
import re
import runpy
import subprocess

import pytest
import typer
import yaml
from typer.testing import CliRunner

from nodeward.alert_rules.counters import COUNTERS, NEWER
from nodeward.alert_rules.rules import alert_rules
from nodeward.cli.rules import rules
from nodeward.faults import amd
from nodeward.faults.catalog import FAULTS
from nodeward.faults.gpus import TEMPERATURE, XID, XID_COUNTS
from nodeward.lab.exporter import Exporter
from tests.alert_rules import dashboards

EXPORTED = {counter.field for counter in COUNTERS}
OPTIONAL = {counter.field for counter in NEWER}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NODEWARD_CONFIG", raising=False)
    app = typer.Typer()
    app.command()(rules)
    return lambda arguments="": CliRunner().invoke(app, arguments.split())


def test_with_no_config_it_prints_a_rule_file_that_promtool_finds_no_fault_with(run, promtool):
    text = run().stdout
    assert yaml.safe_load(text) == json.loads(run("--json").stdout) == alert_rules()
    argv = [promtool, "check", "rules", "/dev/stdin"]
    checked = subprocess.run(argv, input=text, capture_output=True, text=True, check=True)
    assert "FAILED" not in checked.stdout + checked.stderr


def test_a_config_that_was_named_and_is_not_there_is_pointed_out(run):
    result = run("--config nodewart.yaml")
    assert "nodewart.yaml: no such file" in str(result.exception)
    assert not result.stdout


def test_a_prometheus_rule_has_the_name_and_labels_as_text(run):
    given = (
        "--format prometheusrule --name gpus --namespace mon --label release=1.10 --label a=true"
    )
    manifest = yaml.safe_load(run(given).stdout)
    labels = {"release": "1.10", "a": "true"}
    assert manifest["metadata"] == {"name": "gpus", "namespace": "mon", "labels": labels}
    assert (manifest["kind"], manifest["spec"]) == ("PrometheusRule", alert_rules())
    assert yaml.safe_load(run("--format prometheusrule").stdout)["metadata"] == {"name": "nodeward"}

    refused = run("--format prometheusrule --label release")
    assert (refused.exit_code, "KEY=VALUE" in refused.stderr) == (2, True)


def test_the_counters_file_has_three_columns_and_no_field_twice(run):
    lines = run("--format counters").stdout.splitlines()
    rows = list(
        csv.reader((line for line in lines if line and line[0] != "#"), skipinitialspace=True)
    )
    assert sorted(field for field, _, _ in rows) == sorted(EXPORTED)
    assert {kind for _, kind, _ in rows} == {"gauge", "counter", "label"}
    assert [
        list(row.values()) for row in json.loads(run("--format counters --json").stdout)
    ] == rows


def test_the_counters_file_has_what_the_rules_read():
    read = [symptom.metrics for fault in FAULTS.values() for symptom in fault.symptoms]
    names = {names[0] for names in (*read, TEMPERATURE, XID, XID_COUNTS)}
    assert {name for name in names - EXPORTED if not amd.is_reading(name)} == OPTIONAL


def test_it_has_all_that_the_lab_exports_which_is_enough_for_the_dashboards():
    text = "".join(Exporter(every_field=True).scrape("node", 1, "boot", {}))
    assert set(re.findall(r"DCGM_\w+", text)) <= EXPORTED | OPTIONAL


def test_the_dashboards_are_what_their_generator_writes():
    written = runpy.run_path(str(dashboards.FOLDER / "generate.py"))["dashboards"]()
    assert {f.name: dashboards.load(f.stem) for f in dashboards.FOLDER.glob("*.json")} == written
