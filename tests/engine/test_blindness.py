"""The heartbeat through a real Prometheus and a real Alertmanager, with the routes of `init`."""

import json
from importlib.resources import files

import pytest
import yaml

from nodeward.alert_rules.rules import alert_rules
from nodeward.faults.thresholds import Thresholds
from nodeward.lab.monitoring import answers, find_alertmanager, monitoring_server
from nodeward.programs.process import free_port
from tests.rig import run_cli


class Monitors:
    """A Prometheus and an Alertmanager that a test may reconfigure and stop."""

    def __init__(self, rig):
        self.rig, self.processes = rig, {}
        self.at = {name: f"127.0.0.1:{free_port()}" for name in ("prometheus", "alertmanager")}

    async def start(self, name, config, program, *flags):
        if name in self.processes:
            self.processes[name].kill()
        (file := self.rig.folder / f"{name}.json").write_text(json.dumps(config))
        process = monitoring_server(name, program, file, self.at[name], *flags)
        self.processes[name] = process
        self.rig.processes.append(process)
        process.start()
        await process.until_ready(lambda: answers(f"http://{self.at[name]}/-/ready"))

    async def load(self, rules):
        (self.rig.folder / "rules.json").write_text(json.dumps(rules))
        if "prometheus" in self.processes:
            reply = await self.rig.http.post(f"http://{self.at['prometheus']}/-/reload")
            reply.raise_for_status()
            return
        targets = [{"static_configs": [{"targets": [self.at["alertmanager"]]}]}]
        config = {
            "global": {"evaluation_interval": "1s", "scrape_interval": "1s"},
            "scrape_configs": [{"job_name": "alertmanager", **targets[0]}],
            "rule_files": ["rules.json"],
            "alerting": {"alertmanagers": targets},
        }
        flags = ("--web.enable-lifecycle", "--rules.alert.resend-delay=1s")
        await self.start("prometheus", config, self.rig.lab.programs["prometheus"], *flags)

    async def route(self, edit=lambda route: None):
        config = yaml.safe_load(
            (files("nodeward.config") / "templates/alertmanager.yaml").read_text()
        )
        config["receivers"][-1]["webhook_configs"][0] |= {
            "url": f"{self.rig.url}/webhooks/alertmanager",
            "http_config": {"authorization": {"credentials": self.rig.lab.webhook_token}},
        }
        edit(config["route"])
        await self.start("alertmanager", config, find_alertmanager())


def as_released(route):
    del route["routes"][0]["routes"], route["routes"][1]


@pytest.mark.slow
@pytest.mark.usefixtures("alertmanager")
async def test_each_break_in_the_path_shows_and_clears(rig):
    monitors = Monitors(rig)
    services = {name: {"url": f"http://{address}"} for name, address in monitors.at.items()}
    await rig.prepare(config=services | {"shippedRules": True})
    await monitors.route(lambda route: route.pop("routes"))
    await monitors.load({"groups": []})
    await rig.run()

    async def shows(*reasons, warning=""):
        async def does():
            status = await rig.status()
            blind = [why["reason"] for pool in status["pools"] for why in pool["blind"]]
            said = " ".join(status["warnings"])
            as_warned = warning in said and bool(said) == bool(warning or reasons)
            return status["pools"] and blind == [*reasons] and as_warned and not status["unmatched"]

        await rig.until(does)

    async def check_says(level, words):
        findings = json.loads((await run_cli(rig.folder, "check", "--json"))[1])["findings"]
        return any(f["level"] == level and words in f["message"] for f in findings)

    await shows("RulesMissing")
    assert await check_says("error", "does not evaluate")
    await monitors.load(alert_rules())
    await shows("NoHeartbeat")
    await rig.until(lambda: check_says("error", "to default, with no webhook"))
    scraped = (await rig.http.get(f"{rig.url}/metrics")).text
    assert f'nodeward_blind{{cluster="{rig.name}",reason="NoHeartbeat"}} 1.0' in scraped

    await monitors.route(as_released)
    await shows(warning="no route of its own")
    await monitors.route()
    await shows()
    await rig.stop()
    await rig.run()
    await shows()
    assert await check_says("ok", "reached the engine")

    await monitors.load(alert_rules(Thresholds(temperature=80)))
    await shows("RulesOutdated")
    monitors.processes["prometheus"].kill()
    await shows("PrometheusUnreachable")
