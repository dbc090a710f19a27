"""Alertmanager, and the real routing. Alerts come late, twice and out of order."""

from dataclasses import replace
from types import SimpleNamespace

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.matching.alerts import Alert
from nodeward.server.routing import Router
from tests.simulation.log import XID


class Monitor:
    def __init__(self, world):
        self._world, self._clock, self._random = world, world.clock, world.random
        inventories = {name: Inventory() for name in world.clusters}
        for name, inventory in inventories.items():
            inventory.loaded.set()
            for machine in world.clusters[name].machines.values():
                inventory.put(machine.name, machine.node)
        served = [SimpleNamespace(name=n, label_value=n, node_names=None) for n in inventories]
        config = SimpleNamespace(node_labels=["node"], clusters=served)
        no_matchers = SimpleNamespace(specs={})
        policies = SimpleNamespace(all_specs=[], of=lambda _: no_matchers)
        self._router = Router(inventories, config, policies)

    def fire(self, faults):
        """One webhook, for these pairs of a machine and its fault."""
        for machine, fault in faults:
            fault.alert = self._route(machine.cluster.name, machine.name, fault.kind, fault.number)
            machine.log("alert", fault.number, fault.alert[1].key)
            if fault.kind == XID:
                self._clock.after(300, self._end_alert, machine, fault)
        self._send([(machine, fault, fault.alert) for machine, fault in faults])

    def fire_for_a_stranger(self, node, kind):
        """A cluster that this engine does not serve has a node of the same name."""
        self._store([(None, None, self._route("elsewhere", node, kind, self._world.next_number()))])

    def repeat(self, machine):
        self._send([(machine, fault, fault.alert) for fault in machine.faults if fault.alert])

    def resolve(self, machine, fault):
        # An Xid's alert ends after a while, whatever becomes of the GPU.
        if fault.kind != XID:
            self._end_alert(machine, fault)

    def _end_alert(self, machine, fault):
        if fault.alert:
            (home, alert), fault.alert = fault.alert, None
            machine.log("alert ended", fault.number)
            self._send([(machine, fault, (home, replace(alert, firing=False)))], latest=900)

    def _route(self, cluster, node, kind, number):
        labels = {"alertname": kind, "cluster": cluster, "node": node, "gpu": "0"}
        incoming = SimpleNamespace(
            labels=labels | ({"xid": "119"} if kind == XID else {}),
            key=f"{number}.{self._clock.now:.3f}",
            since=self._clock.now,
            firing=True,
            summary="",
            blind=False,
        )
        return self._router.route(incoming)

    def _send(self, alerts, latest=60):
        world, random = self._world, self._random
        delay = random.uniform(0, latest) if world.happens(0.04, "messages late") else 0.01
        self._clock.after(delay, self._store, alerts)
        if world.happens(0.04, "messages doubled"):
            self._clock.after(random.uniform(0, 300), self._store_again, alerts, self._clock.now)

    def _store_again(self, alerts, sent_at):
        # A sender gives up on a message that a jump of the clock has made hours old.
        if self._clock.now < sent_at + 600:
            self._store(alerts)

    def _store(self, alerts):
        """The webhook is answered with 200."""
        batches = {}
        for machine, fault, (home, alert) in alerts:
            batch = batches.setdefault(home, Batch(taken_at=self._clock.now))
            if isinstance(alert, Alert):
                batch.alerts.append(alert)
            else:
                batch.unmatched.append(alert)
            if machine:
                what = "alert accepted" if alert.firing else "resolve accepted"
                machine.log(what, fault.number, alert.key)
        for home, batch in batches.items():
            self._world.clusters[home].coordinator.tell(batch)
