"""Which of two policies does better, why, and whether chance could explain it."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import comb
from statistics import mean
from typing import Any

from nodeward.model.fields import format_duration
from nodeward.model.wording import counted, listing
from nodeward.policies.spec.policy import Spec
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.reports.tables import amount
from nodeward.reports.totals import Figures
from nodeward.views.models import View

# A sign test: the winner of so many seeds must be this unlikely from the toss of a coin.
_BY_CHANCE, _FEWEST_SEEDS = 0.05, 6
# As shares of the cost: a tie in one seed, and a lead that is not worth more seeds.
_TIE, _SLIGHT = 0.001, 0.01
# A rehearsal does not use these.
_UNUSED = {"node_selector", "dry_run"}


@dataclass(frozen=True)
class Runs:
    """One policy's figures, for each seed."""

    label: str
    spec: Spec
    figures: list[Figures]

    def mean(self, of: Callable[[Figures], float]) -> float:
        return mean(map(of, self.figures))


class Difference(View):
    key: str
    values: tuple[Any, Any]


class Verdict(View):
    """Each pair is in the order of `policies`."""

    policies: tuple[str, str]
    differences: list[Difference]
    # None unless the difference is beyond chance.
    better: str | None
    seeds: int
    wins: tuple[int, int]
    # The mean of the GPU-hours lost, and of those that faulty nodes cost while they take jobs.
    costs: tuple[float, float]
    sentences: list[str]


def verdict(one: Runs, other: Runs, assumed: Assumptions) -> Verdict:
    # A faulty node that takes jobs wastes the whole job's GPUs, on all its nodes.
    weight = max(assumed.gpus_per_node, assumed.busy * assumed.job_gpus)

    def cost(figures: Figures) -> float:
        return figures.gpu_hours_lost + weight * figures.hours_faulty_in_service

    pairs = [(cost(a), cost(b)) for a, b in zip(one.figures, other.figures, strict=True)]
    wins = sum(a < b * (1 - _TIE) for a, b in pairs), sum(b < a * (1 - _TIE) for a, b in pairs)
    costs = one.mean(cost), other.mean(cost)
    best, worst = (one, other) if costs[0] <= costs[1] else (other, one)
    won, seeds = wins[best is other], len(pairs)
    is_clear = 2 * sum(comb(sum(wins), n) for n in range(won, sum(wins) + 1)) <= (
        _BY_CHANCE * 2 ** sum(wins)
    )
    differences = list(_differences("", _keys(one.spec, other.spec), _keys(other.spec, one.spec)))
    saved = (
        f"{amount(max(costs) - min(costs))} GPU-hours ({1 - min(costs) / (max(costs) or 1):.1%})"
    )
    score = f"It costs {saved} less on average, and less in {won} of {counted(seeds, 'seed')}"
    matters = is_clear or min(costs) < max(costs) * (1 - _SLIGHT)
    if is_clear:
        said = [f"Verdict: {best.label} does better than {worst.label}."]
        said += [f"{score}. That is beyond chance."]
    elif matters:
        said = [f"Verdict: {best.label} is ahead of {worst.label}, but that may be chance."]
        said += [f"{score}. To be sure, try --seeds {max(_FEWEST_SEEDS, 3 * seeds)}."]
    else:
        said = [f"Verdict: {one.label} and {other.label} do equally well, to within 1%."]
    said += _why(best, worst, weight) if matters else []
    shown = [f"{d.key} ({' against '.join(map(_shown, d.values))})" for d in differences]
    keys = listing(shown, 8) or "no key that is rehearsed"
    said.append(f"{one.label} and {other.label} differ in {keys}.")
    return Verdict(
        policies=(one.label, other.label),
        differences=differences,
        better=best.label if is_clear else None,
        seeds=seeds,
        wins=wins,
        costs=(round(costs[0], 4), round(costs[1], 4)),
        sentences=said,
    )


def _why(best: Runs, worst: Runs, weight: float) -> Iterator[str]:
    def both(of: Callable[[Figures], float]) -> str:
        return f"{amount(float(best.mean(of)))} against {amount(float(worst.mean(of)))}"

    yield f"Its nodes are out of service for {both(lambda f: f.gpu_hours_lost)} GPU-hours."
    yield (
        f"Its faulty nodes still take jobs for {both(lambda f: f.hours_faulty_in_service)} hours. "
        f"Each such hour counts as {weight:.3g} GPU-hours, since it wastes a whole job."
    )

    def queued(limit: str) -> Callable[[Figures], float]:
        return lambda figures: sum(q.hours for q in figures.queued if q.limit == limit)

    limits = sorted({queue.limit for figures in worst.figures for queue in figures.queued})
    extra = {limit: worst.mean(queued(limit)) - best.mean(queued(limit)) for limit in limits}
    if extra and extra[limit := max(extra, key=extra.__getitem__)] >= 0.05:
        yield f"With {worst.label}, nodes wait {amount(extra[limit])} hours longer for {limit}."


def _keys(spec: Spec, other: Spec) -> dict[str, Any]:
    """With the defaults written out, so that a key that only repeats one is no difference."""
    keys = spec.model_dump(mode="json", by_alias=True, exclude=_UNUSED)
    faults = sorted({*spec.conditions, *other.conditions})
    return keys | {"unhealthyConditions": {fault: _condition(spec, fault) for fault in faults}}


def _condition(spec: Spec, fault: str) -> str | dict[str, Any]:
    if not (condition := spec.condition(fault)).acts:
        return "only reported" if condition.enable_check else "ignored"
    return condition.model_dump(mode="json", by_alias=True) | {
        "durationTime": format_duration(condition.act_after),
        "runbook": spec.runbook(fault).name,
    }


def _differences(key: str, one: Any, other: Any) -> Iterator[Difference]:
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one | other:
            yield from _differences(f"{key}.{name}".lstrip("."), one.get(name), other.get(name))
    elif one != other:
        yield Difference(key=key, values=(one, other))


def _shown(value: Any) -> str:
    if value is None or isinstance(value, dict):
        return "on" if value else "not set"
    return value if isinstance(value, str) else json.dumps(value)
