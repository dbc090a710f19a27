"""People and other controllers: those who read the status, and those who pick the worst moment."""

from nodeward.model.incidents import WITH_A_PERSON, Phase, Verb
from nodeward.model.rollouts import Order, RolloutRequest, Settings
from nodeward.policies.coordinator.machine import CommandReceived, RolloutReceived
from nodeward.policies.coordinator.pauses import Pause
from nodeward.policies.messages import Request
from tests.simulation.log import LINK
from tests.simulation.machines import HANDS, REBOOT
from tests.simulation.policies import RUNBOOKS

_NAME = "on-call"
_LEFT_TO_PEOPLE = ("FaultCleared", "HealingDisabled")


class People:
    def __init__(self, cluster):
        self._cluster, self._world = cluster, cluster.world
        self._clock, self._random = cluster.clock, cluster.random
        # By node, the last request for approval that they saw. It may be long out of date.
        self._approvals = {}
        # By update, the line for the log if it is accepted.
        self._asked = {}

    def look(self, diligent=False):
        """Read the status, and deal with some of what it asks for, or with all."""
        if not (screen := self._cluster.show()):
            return None
        random = self._random
        if (screen.paused or screen.tripped) and (diligent or random.random() < 0.7):
            self.pause(False)
        for name in screen.open_rollouts if diligent or random.random() < 0.3 else ():
            self.roll("resume", name)
        for node, shown in screen.nodes.items():
            machine = self._cluster.machines[node]
            if shown.approval:
                self._approvals[node] = shown.approval
            if not diligent and random.random() < 0.3:
                continue
            is_theirs = shown.phase in WITH_A_PERSON or shown.reason in _LEFT_TO_PEOPLE
            if shown.phase == Phase.TAKEN_OUT or (diligent and "TakenOut" in shown.faults):
                self.ask(Verb.BRING_BACK, node)
            if shown.approval:
                self.ask(Verb.APPROVE if diligent or random.random() < 0.9 else Verb.DENY, node)
            elif is_theirs and (diligent or random.random() < 0.7):
                self.repair(machine)
                self._clock.after(10, self.ask, Verb.REPAIRED, node)
            elif is_theirs:
                self.ask(random.choice([Verb.RETRY, Verb.RETRY, Verb.RELEASE, Verb.REPAIRED]), node)
        return screen

    def tidy_up(self):
        for machine in self._cluster.machines.values():
            if machine.node.cordoned and not machine.node.hold:
                self.cordon(machine, False)
        return self.look(diligent=True)

    def meddle(self, machine):
        """Do anything at all to this node, without looking."""
        luck, random = self._random.random(), self._random
        if luck < 0.6:
            verbs = [Verb.ABORT, Verb.ABORT, Verb.APPROVE, Verb.DENY, Verb.RELEASE, Verb.RETRY]
            verbs += [Verb.REPAIRED, Verb.HEAL, Verb.TAKE_OUT, Verb.BRING_BACK, Verb.MAINTENANCE]
            self.ask(random.choice(verbs), machine.name)
        elif luck < 0.68:
            self.pause(True)
        elif luck < 0.76:
            self.cordon(machine, not machine.node.cordoned)
            if random.random() < 0.5:
                self._clock.after(random.uniform(0, 30), self.ask, Verb.HEAL, machine.name)
        elif luck < 0.84 and machine.node.hold:
            machine.add_pod("tolerant")
        elif luck < 0.9:
            machine.restart(REBOOT, random.uniform(1, 30))
        elif luck < 0.93:
            machine.swap()
        elif luck < 0.96:
            self.roll(random.choice(["pause", "cancel"]))
        elif workflow := self._cluster.remediations.get(machine.name):
            machine.log("workflow ended")
            workflow.end()

    def repair(self, machine):
        if machine.faults or machine.pods:
            machine.end_jobs()
            machine.restart(HANDS, 5)

    def cordon(self, machine, cordoned):
        """With kubectl."""
        machine.log("cordoned by hand", cordoned)
        machine.change(cordoned=cordoned)

    def ask(self, verb, node):
        approval = self._approvals.get(node, "") if verb in (Verb.APPROVE, Verb.DENY) else ""
        request = Request(verb, [node], _NAME, LINK, approval, seconds=120, reason="a visit")
        self._update(CommandReceived, request, node, "command", verb.value, approval)

    def roll(self, verb, name="kernel"):
        random, racks = self._random, {}
        for machine in random.sample(list(self._cluster.machines.values()), 5):
            racks.setdefault(machine.rack, []).append(machine.name)
        settings = Settings(random.choice(["", *RUNBOOKS]), random.randint(1, 4), racks_at_once=2)
        request = RolloutRequest(verb, name, _NAME, settings, Order([*racks.values()]))
        self._update(RolloutReceived, request, "", "rollout", verb, request.order.nodes)

    def pause(self, paused):
        self._cluster.log("", "paused", paused)
        self._world.counts["commands"] += 1
        self._cluster.coordinator.tell(Pause(paused, _NAME))

    def answered(self, answer):
        if answer.result[0].accepted:
            self._cluster.log(*self._asked[answer.id])

    def _update(self, event, request, node, *line):
        if self._cluster.worker.is_dead:
            return
        self._world.counts["commands"] += 1
        self._asked[update := str(self._world.next_number())] = node, *line
        self._cluster.coordinator.tell(event(update, request))
