"""One seed's world: a time of trouble, a silence in which nobody helps, and then the clean-up."""

import itertools
import logging
from collections import Counter
from contextlib import suppress
from math import inf
from random import Random
from unittest.mock import patch

from nodeward.policies.coordinator import remediations
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.matching.alerts import Alert
from tests.simulation.clock import Clock
from tests.simulation.cluster import Cluster
from tests.simulation.fleet import Fleet
from tests.simulation.log import (
    BREAKER_WITHIN,
    DEAD,
    HOT,
    LINK,
    LOST,
    NOISE,
    PAGES,
    POISON,
    REMIND_EVERY,
    XID,
)
from tests.simulation.machines import HANDS, POWER_CYCLE, REBOOT
from tests.simulation.monitor import Monitor
from tests.simulation.policies import MENU
from tests.simulation.workflows import StuckError

FAULTS_IN_A_WORLD = 500
_SERVICES = ("Prometheus", "API", "watch", "tracker", "switch")
_LONGEST_OUTAGE = 900


class _Poison:
    """In the place of an alert's time."""

    def __gt__(self, other):
        raise ValueError(POISON)

    __lt__ = __le__ = __ge__ = __gt__


class World:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.clock = Clock(shortest_sleep=random.choice([0.001, 5, 10, 10, 10]))
        self.log, self.counts, self.clusters = [], Counter(), {}
        self.next_number = itertools.count(1).__next__
        # The chance that a call or a decision goes wrong, and how long events gather for one.
        self.trouble = random.choice([0.003, 0.01, 0.01, 0.03])
        self.pace = random.choice([0.01, 5, 10, 15, 20, 20, 20, 20])
        self._names = [*"abc"[: random.choice([1, 1, 2, 3])]]
        has_fleet = len(self._names) > 1 and random.random() < 0.6
        self.fleet = Fleet(self, self._names) if has_fleet else None
        self._is_calm, self._faults, self.monitor = False, 0, None
        # No world has so many nodes, so some lower the count at which remediations report less.
        self._many_permits = 0 if seed % 3 == 0 else remediations._MANY_PERMITS

    def happens(self, chance, counted_as=""):
        if self._is_calm or self.random.random() >= chance:
            return False
        if counted_as:
            self.counts[counted_as] += 1
        return True

    def run(self):
        disabled = logging.root.manager.disable
        many = patch.object(remediations, "_MANY_PERMITS", self._many_permits)
        logging.disable()
        try:
            with self.clock.running(), many, suppress(StuckError):
                for name in self._names:
                    self.clusters[name] = Cluster(self, name)
                self.monitor = Monitor(self)
                self._make_trouble()
                self._keep_silent()
                self._clean_up()
        finally:
            logging.disable(disabled)
        return self

    def _make_trouble(self):
        random, clusters = self.random, list(self.clusters.values())
        events = {
            self._blips: 20,
            self._failure: 22,
            self._storm: 0.7,
            self._repeat: 4,
            self._stranger: 1,
            self._mute_exporter: 1,
            self._outage: 1.5,
            self._bad_node: 0.7,
            self._jump: 0.7,
            self._meddle: 3,
            lambda cluster: cluster.people.look(): 9,
            lambda cluster: cluster.people.roll("start"): 0.7,
            lambda cluster: cluster.edit_policy(random.choice(MENU)): 1.5,
            lambda cluster: cluster.coordinator.continue_as_new(): 1.5,
            lambda cluster: cluster.crash(): 0.5,
        }
        if random.random() < 0.25:
            # Later on, an outage or a command mostly keeps the judge from counting a storm's nodes.
            self.clock.run_for(BREAKER_WITHIN)
            self._hit_all(clusters, LINK, 200)
            self.clock.run_for(BREAKER_WITHIN)
        kinds, weights = list(events), list(itertools.accumulate(events.values()))
        while self._faults < FAULTS_IN_A_WORLD:
            self.clock.run_for(random.expovariate(len(clusters) / 12))
            random.choices(kinds, cum_weights=weights)[0](random.choice(clusters))
        self.clock.run_for(200)

    def _keep_silent(self):
        self._is_calm, self.trouble, self.pace = True, 0.0, 20
        self.clock.run_for(_LONGEST_OUTAGE + 1)
        for cluster in self.clusters.values():
            cluster.log("", "silence")
        # A node that has waited for one reminder's time is named by its alarm's next one.
        self.clock.run_for(2 * REMIND_EVERY + 300)
        for cluster in self.clusters.values():
            cluster.log("", "silence over", cluster.show())

    def _clean_up(self):
        """People repair every machine, lift their own stops, and answer all that is asked."""
        for cluster in self.clusters.values():
            if cluster.rules.dry_run:
                cluster.edit_policy(cluster.rules._replace(dry_run=False))
            for machine in cluster.machines.values():
                cluster.people.repair(machine)
        for visit in range(1, 200):
            if visit % 8 == 0:
                # Some nodes wait for the next day's budget.
                self._jump_by(86400)
            self.clock.run_for(120)
            screens = {cluster: cluster.people.tidy_up() for cluster in self.clusters.values()}
            if all(map(_is_done, screens.values())):
                break
        for cluster, screen in screens.items():
            cluster.log("", "end", screen)

    def _fail(self, faults):
        """Each is a machine, a type of fault, its cure, and how long it lasts by itself."""
        begun = [(machine, machine.fail(*how)) for machine, *how in faults]
        self._faults += len(begun)
        alerts = [(m, fault) for m, fault in begun if fault.kind != DEAD and not m.is_mute]
        self.monitor.fire(alerts)

    def _some(self, cluster, most):
        return self.random.sample(list(cluster.machines.values()), most)

    def _blips(self, cluster):
        """Faults that pass by themselves, most of them too soon for a policy to act."""
        random, faults = self.random, []
        for machine in self._some(cluster, random.randint(1, 4)):
            kind = random.choice([PAGES, LINK, HOT, NOISE])
            lasts = random.uniform(60, 240) if random.random() < 0.05 else random.uniform(1, 15)
            faults += [(machine, kind, HANDS, lasts)] * random.choice([1, 2, 8])
        self._fail(faults)

    def _failure(self, cluster):
        """A fault that lasts. It often shows on several GPUs, or brings another with it."""
        random, (machine,) = self.random, self._some(cluster, 1)
        for kind in random.choices([PAGES, LINK, LOST, XID, HOT, DEAD], [4, 4, 2, 3, 2, 1], k=2):
            cure = random.choices([REBOOT, POWER_CYCLE, HANDS], [18, 1, 1])[0]
            cure = {HOT: HANDS, XID: REBOOT, DEAD: POWER_CYCLE}.get(kind, cure)
            self._fail([(machine, kind, cure, inf)] * (1 if kind == DEAD else random.randint(1, 4)))
            if random.random() < 0.8:
                return

    def _storm(self, cluster):
        """A bad rule, or the cooling, hits every node of one cluster or of all."""
        kind, lasts = self.random.choice([LINK, HOT]), self.random.choice([20, 200])
        hit = self.clusters.values() if self.random.random() < 0.5 else [cluster]
        self._hit_all(hit, kind, lasts)

    def _hit_all(self, hit, kind, lasts):
        self.counts["storms"] += 1
        self._fail([(m, kind, HANDS, lasts) for one in hit for m in one.machines.values()])
        for one in hit:
            self.clock.after(100, one.show)

    def _repeat(self, cluster):
        for machine in cluster.machines.values():
            if machine.faults:
                self.monitor.repeat(machine)

    def _stranger(self, cluster):
        self.monitor.fire_for_a_stranger(self._some(cluster, 1)[0].name, LINK)

    def _mute_exporter(self, cluster):
        """Its alerts resolve, and its faults stay."""
        machine = self.random.choice(cluster.troubled or self._some(cluster, 1))

        def set_mute(is_mute):
            machine.is_mute = is_mute
            machine.log("mute", is_mute)
            for fault in machine.faults if is_mute else ():
                self.monitor.resolve(machine, fault)
            back = [f for f in machine.faults if not (f.alert or f.kind in (DEAD, XID) or is_mute)]
            self.monitor.fire([(machine, fault) for fault in back])

        if not machine.is_mute:
            set_mute(True)
            self.clock.after(self.random.uniform(30, 600), set_mute, False)

    def _outage(self, cluster):
        service = self.random.choice([*_SERVICES, *["fleet"] * 4 * bool(self.fleet)])
        lasts, is_for_all = self.random.uniform(5, 200), self.random.random() < 0.3
        self.counts["outages"] += 1
        for one in self.clusters.values() if is_for_all else [cluster]:
            one.set_down(service, True)
            self.clock.after(lasts, one.set_down, service, False)

    def _bad_node(self, cluster):
        """The engine's code raises an exception for one node: as it decides, or as it cordons."""
        (machine,) = self._some(cluster, 1)
        machine.log("poisoned")
        if self.random.random() < 0.5:
            cluster.coordinator.tell(Batch([Alert("poison", LINK, machine.name, _Poison())]))
        else:
            cluster.unwritable.add(machine.name)
            self.clock.after(300, cluster.unwritable.discard, machine.name)
            self._fail([(machine, LINK, REBOOT, inf)])

    def _jump(self, _):
        self.counts["clock jumps"] += 1
        self._jump_by(self.random.choice([-20, -2, 2, 60, 3599, 86400]))

    def _jump_by(self, seconds):
        self.clock.offset += seconds
        for cluster in self.clusters.values():
            cluster.log("", "clock jumped", seconds)
            cluster.coordinator.wake()

    def _meddle(self, cluster):
        cluster.people.meddle(self.random.choice(cluster.troubled + self._some(cluster, 2)))


def _is_done(screen):
    is_reported = (shown.phase == "reported" for shown in screen.nodes.values())
    return all(is_reported) and not screen.open_rollouts
