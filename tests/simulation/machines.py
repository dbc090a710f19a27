"""A machine: its Node, its pods, its faults and what its exporter reads."""

from dataclasses import dataclass, replace
from math import inf

from nodeward.faults.samples import Series
from nodeward.model.nodes import GPU, Gpus, Node, NodeCondition
from nodeward.policies.drain.pods import Pod
from tests.simulation.log import DEAD, HOT, LINK, LOST, PAGES, POD_GRACE, XID

# What cures a fault. Each also does what the ones before it do.
REBOOT, POWER_CYCLE, HANDS = 1, 2, 3
_SILENT = (NodeCondition("Ready", "Unknown"),)
_HEAT, _PENDING = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_ROW_REMAP_PENDING"
_RECOVERIES = "DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL"
_SCRAPE_EVERY = 1.0


@dataclass(slots=True, eq=False)
class Fault:
    number: int
    kind: str
    cure: int
    began: float
    ended: float = inf
    # The alert that fires for it.
    alert: object = None


class Machine:
    def __init__(self, cluster, name, rack):
        self.cluster, self.name, self.rack = cluster, name, rack
        self._clock, self._random = cluster.clock, cluster.random
        self.faults, self._past, self.pods, self.watchers = [], [], {}, []
        # The pods that a disruption budget protects, each until a time, and those that never end.
        self.protected, self._hanging = {}, set()
        self.is_up, self.is_mute, self.booted_at = True, False, self._clock.now - 86400
        self._booting, self._revision = None, 0
        self.node = self._new_node(self.booted_at)

    def log(self, what, *details):
        self.cluster.log(self.name, what, *details)

    def change(self, **changes):
        self._revision += 1
        self.node = replace(self.node, revision=self._revision, **changes)
        self.cluster.node_changed(self.node)

    def has(self, kind):
        return any(fault.kind == kind for fault in self.faults)

    def fail(self, kind, cure, lasts=inf):
        fault = Fault(self.cluster.world.next_number(), kind, cure, self._clock.now)
        self.faults.append(fault)
        self.log("fault", fault.number, kind)
        if lasts < inf:
            self._clock.after(lasts, self.recover, fault)
        if kind == DEAD:
            self._set_up(False)
        elif kind == LOST:
            self._count_gpus()
        return fault

    def recover(self, fault):
        if fault.ended < inf:
            return
        # Prometheus keeps the samples that it has, even if the clock goes back.
        fault.ended = max(self._clock.now, fault.began + _SCRAPE_EVERY)
        self.faults.remove(fault)
        self._past.append(fault)
        self.log("fault ended", fault.number)
        self.cluster.world.monitor.resolve(self, fault)
        if fault.kind == DEAD and not (self._booting or self.has(DEAD)):
            self._set_up(True)
        elif fault.kind == LOST:
            self._count_gpus()

    def restart(self, cure, takes):
        if self._booting:
            self._booting.cancel()
        self._booting = self._clock.after(takes, self._boot, cure)
        self._set_up(False)

    def swap(self):
        """Another machine joins under the same name."""
        self.log("replaced")
        self._cure(HANDS)
        self._end_pods(list(self.pods))
        if self._booting:
            self._booting.cancel()
        self.is_up, self._booting, self.booted_at = True, None, self._clock.now
        self.node = self._new_node(self.booted_at)
        self.change()

    def start_jobs(self):
        """Jobs matter only on a node that is held, so they are made up as it is cordoned."""
        random = self._random
        job, is_gang = f"job{self.cluster.world.next_number()}", random.random() < 0.2
        has_crashed = (self.has(LOST) or self.has(XID)) and random.random() < 0.5
        for number in range(random.choice([0, 1, 1, 2])):
            crashed_at = self._clock.now * (has_crashed and not number)
            self.add_pod(job, 3600, gang=job * is_gang, crashed_at=crashed_at)

    def add_pod(self, job, age=0.0, **more):
        uid, luck = f"pod{self.cluster.world.next_number()}", self._random.random()
        pod = Pod("ml", uid, uid, owner=f"Job/{job}", gpus=1, created=self._clock.now - age, **more)
        self.log("pod", uid, age, pod.gang, bool(pod.crashed_at))
        if luck < 0.06:
            self.protected[uid] = self._clock.elapsed + self._random.choice([15, 900])
        elif luck < 0.08:
            self._hanging.add(uid)
        self._put_pod(pod)

    def terminate(self, uid):
        now = self._clock.now
        ending = {"evicted_at": now, "grace": POD_GRACE, "grace_ends": now + POD_GRACE}
        self._put_pod(replace(self.pods[uid], terminating=True, **ending))
        self._clock.after(self._random.uniform(1, POD_GRACE), self._end_evicted_pods)

    def end_jobs(self):
        self._end_pods(list(self.pods))

    def readings(self, metrics, start, end):
        """The last three scrapes, and one of each fault that began in that time."""
        if self.is_mute or not self.is_up:
            return []
        faults = [fault for fault in (*self._past, *self.faults) if fault.ended > start]
        times = [end - 2 * _SCRAPE_EVERY, end - _SCRAPE_EVERY, end]
        if end - start > 300:
            first = (max(fault.began, start) for fault in faults)
            times = sorted({*times, *(t + n for t in first for n in (0, 0.5) if t + n < end)})

        def shows(kind, at):
            return any(f.kind == kind and f.began <= at < f.ended for f in faults)

        def recoveries(at):
            # It has counted a great many over the GPU's life.
            return 1e6 + sum(max(0, min(at, f.ended) - f.began) for f in faults if f.kind == LINK)

        # Now and then one sample is wrong.
        wrong = self._random.choice(times) if self.cluster.world.happens(0.03) else None
        there = [at for at in times if not shows(LOST, at)] if not shows(LOST, end) else []
        values = {
            _HEAT: lambda at: 99 if shows(HOT, at) or at == wrong else 50,
            _PENDING: lambda at: int(shows(PAGES, at) or at == wrong),
            _RECOVERIES: recoveries,
        }
        series = []
        for metric, value in values.items():
            if metric in metrics:
                series.append(Series(metric, "0", [(at, value(at)) for at in times]))
                if there:
                    series.append(
                        Series(metric, "1", [(at, 50 * (metric == _HEAT)) for at in there])
                    )
        return series

    def _new_node(self, since):
        number = self.cluster.world.next_number()
        return Node(
            self.name,
            f"uid{number}",
            self._revision,
            {"pool": "gpu", "rack": self.rack},
            boot_id=f"boot{number}",
            ready_since=since,
            usable_gpus={GPU: 2},
            whole_gpus=Gpus({GPU: 2}, 2),
        )

    def _count_gpus(self):
        if self.node.usable_gpus != (usable := {GPU: 2 - self.has(LOST)}):
            self.change(usable_gpus=usable)

    def _cure(self, cure):
        for fault in [fault for fault in self.faults if fault.cure <= cure]:
            self.recover(fault)

    def _boot(self, cure):
        self._cure(cure)
        self._booting = None
        if not self.has(DEAD):
            self.log("booted")
            self.booted_at = self._clock.now
            self._hanging.clear()
            self._set_up(True, boot_id=f"boot{self.cluster.world.next_number()}")

    def _set_up(self, is_up, **changes):
        if is_up != self.is_up:
            self.is_up = is_up
            self.log("ready", is_up)
            conditions = () if is_up else _SILENT
            self.change(ready=is_up, ready_since=self._clock.now, conditions=conditions, **changes)
            self._end_evicted_pods()

    def _end_evicted_pods(self):
        if self.is_up:
            pods = self.pods.values()
            self._end_pods([p.uid for p in pods if p.terminating and p.uid not in self._hanging])

    def _end_pods(self, uids):
        for uid in uids:
            del self.pods[uid]
            self.log("pod ended", uid)
            self._tell_watchers()

    def _put_pod(self, pod):
        self.pods[pod.uid] = pod
        self._tell_watchers()

    def _tell_watchers(self):
        while self.watchers:
            if not (watcher := self.watchers.pop()).done():
                watcher.set_result(None)
