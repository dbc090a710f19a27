"""`nodeward demo`: plays the scenario in the lab, and shows it live."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path
from textwrap import indent

import httpx
from rich.console import Console

from nodeward.adapters.schedulers.kubernetes.api import Json
from nodeward.lab import scenario
from nodeward.lab.board import Board
from nodeward.lab.lab import Lab, demo_folder, engine_process, open_lab
from nodeward.lab.monitoring import answers, loopback_client
from nodeward.lab.slack import SlackStandIn, slack_stand_in
from nodeward.lab.slack.messages import Message
from nodeward.programs.process import free_port

_PLAY_FOR = 75.0


class Demo:
    def __init__(self, console: Console, *, keep: bool) -> None:
        self._console, self._keep = console, keep
        self._incidents: dict[str, Json] = {}
        # None until the scenario has been played to its end.
        self.passed: bool | None = None

    async def run(self) -> None:
        with demo_folder(lambda: self.passed is False, self._say) as folder:
            async with open_lab(folder, self._progress) as lab, slack_stand_in() as slack:
                await self._run_in(lab, slack)

    async def _run_in(self, lab: Lab, slack: SlackStandIn) -> None:
        ui_port = free_port()
        installed = scenario.install(lab, slack, ui_port)
        self._progress("Starting `nodeward serve`, which starts its own Temporal")
        engine = engine_process("nodeward", lab.folder, "serve")
        url = f"http://127.0.0.1:{lab.engine_port}"
        engine.start()
        try:
            await scenario.populate(lab)
            await engine.until_ready(lambda: answers(f"{url}/readyz"))
            await engine.until_ready(lambda: scenario.is_watched(lab))
            self._introduce(lab, ui_port)
            async with loopback_client() as client:
                client.base_url = httpx.URL(url)
                client.headers["Authorization"] = f"Bearer {installed.api_token}"
                await self._play(lab, slack, client)
                if self._keep:
                    self._explain_keep(lab, installed)
                    with Board(self._console, lab) as board:
                        await self._watch(board, client, lambda: False, inf)
        finally:
            await engine.stop(grace=5)

    async def _play(self, lab: Lab, slack: SlackStandIn, client: httpx.AsyncClient) -> None:
        deadline, machines = time.monotonic() + _PLAY_FOR, lab.fleet.machines

        def at_work() -> bool:
            return sum(scenario.running_jobs(lab, node) for node in machines) == scenario.JOBS

        def budget_is_spent() -> bool:
            first = (machines[node] for node in scenario.FIRST_FAULTS)
            return all(machine.cordons and not lab.fleet.jobs_on(machine) for machine in first)

        def asking() -> list[Message]:
            return [thread for thread in slack.threads if "approve" in thread.buttons]

        with Board(self._console, lab) as board:
            for ready, faults in (
                (at_work, scenario.FIRST_FAULTS),
                (budget_is_spent, scenario.LATER_FAULTS),
            ):
                await self._watch(board, client, ready, deadline)
                for node, fault in faults.items():
                    self._say(f"Breaking a GPU of {node}: {fault}", "bold")
                await scenario.inject(lab, faults)
            await self._watch(board, client, lambda: bool(asking()), deadline)
            asked_first = bool(asking()) and not machines[scenario.HEALED].reboots
            for card in asking():
                self._say(f"\nSlack shows this card:\n\n{indent(card.text, '  | ')}\n")
                self._say("The person on call presses Approve.\n", "bold")
                await slack.click(card, "approve", url=f"{client.base_url}/webhooks/slack")
            await self._watch(board, client, lambda: self._is_over(lab), deadline)
        claims = {f"{scenario.HEALED} waited for an approval in Slack": asked_first}
        claims |= scenario.judge(lab, self._incidents)
        self._say("")
        for claim, holds in claims.items():
            self._say(f"{'ok    ' if holds else 'WRONG '} {claim}", "green" if holds else "red")
        self.passed = all(claims.values())

    def _is_over(self, lab: Lab) -> bool:
        return (
            all(scenario.judge(lab, self._incidents).values())
            and scenario.HEALED not in self._incidents
        )

    async def _watch(
        self, board: Board, client: httpx.AsyncClient, done: Callable[[], bool], deadline: float
    ) -> None:
        while not done() and time.monotonic() < deadline:
            await asyncio.sleep(0.3)
            with suppress(httpx.HTTPError):
                status = (await client.get("/api/v1/status", timeout=5)).raise_for_status().json()
                self._incidents = {incident["node"]: incident for incident in status["incidents"]}
                board.update(status["pools"], self._incidents)

    def _introduce(self, lab: Lab, ui_port: int) -> None:
        relayed = not lab.monitoring.alertmanager_url
        real = "nodeward, Temporal, etcd, the Kubernetes control plane, Prometheus"
        self._say(f"\nReal:        {real}{'' if relayed else ', Alertmanager'}")
        self._say(
            "Simulated:   the machines, their kubelets, GPUs and exporters; Slack; the tracker"
        )
        if relayed:
            self._say("             Alertmanager, which is not on PATH")
        self._say(f"Temporal UI: http://127.0.0.1:{ui_port}")
        self._say(f"Prometheus:  {lab.monitoring.prometheus_url}/alerts\n")

    def _explain_keep(self, lab: Lab, installed: scenario.Installation) -> None:
        script = Path(sys.executable).with_name("nodeward")
        command = str(script) if script.exists() else f"{sys.executable} -m nodeward"
        self._say(
            "\nThe lab stays up until Ctrl-C. In another terminal:\n\n"
            f"  export NODEWARD_CONFIG={installed.config} NODEWARD_LAB={lab.panel.url}\n"
            f"  {command} show {scenario.HEALED}\n"
            f"  {command} inject gpu-1 GPUPCIeError\n"
            f"  {command} inject {scenario.AMD_NODE} GPUTempError\n"
            f"  {command} inject {scenario.TICKETED} --repair\n"
            f"  {command} repaired {scenario.TICKETED}\n\n"
            f"The fleet page is at http://127.0.0.1:{lab.engine_port}, "
            f"and its token is {installed.api_token}\n"
            f"The hour's budget is spent. Raise maxHealNodesPerHour in {installed.policy}\n"
            "and the queue moves at once.\n"
        )

    def _progress(self, text: str) -> None:
        self._say(f"{text} ...", "dim")

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(text, style=style, markup=False, highlight=False, soft_wrap=True)
