"""A whole rehearsal: one trace, one set of assumptions, and each policy's run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nodeward.errors import BadRequestError
from nodeward.model.wording import counted, listing, moment
from nodeward.policies.spec.policy import Spec
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.run import rehearse
from nodeward.rehearsal.traces.trace import Trace
from nodeward.rehearsal.verdict import Runs, Verdict, verdict
from nodeward.reports.tables import Sheet
from nodeward.reports.totals import Figures, Totals


@dataclass(frozen=True)
class Contender:
    """A policy, and what the result calls it."""

    label: str
    pool: str
    spec: Spec


@dataclass(frozen=True)
class Result:
    trace: Trace
    assumed: Assumptions
    totals: list[Totals]
    columns: list[tuple[str, Figures]]
    notes: list[str]
    # Each further policy against the first.
    verdicts: list[Verdict]

    @property
    def headline(self) -> str:
        faults, left_out = self.trace.faults, self.trace.skipped.total()
        failed, period = len({fault.node for fault in faults}), self.totals[0]
        return (
            f"{counted(len(faults), 'fault')} on {failed} of {self.assumed.nodes} nodes, "
            f"from {moment(period.start)} to {moment(period.end)}."
        ) + (f" {left_out} more could not be rehearsed." if left_out else "")

    @property
    def skipped(self) -> Sheet:
        rows = [[name, str(count), why] for (name, why), count in self.trace.skipped.most_common()]
        return Sheet(["Not rehearsed", "Count", "Why"], rows)

    @property
    def assumptions(self) -> Sheet:
        return Sheet(["Assumed", "Value", "Meaning"], [[*row] for row in self.assumed.as_flags()])

    def as_json(self) -> dict[str, Any]:
        skipped = self.trace.skipped.most_common()
        return {
            "trace": {
                "faults": len(self.trace.faults),
                "skipped": [{"name": n, "reason": why, "count": c} for (n, why), c in skipped],
            },
            "notes": self.notes,
            "verdicts": [one.model_dump(mode="json") for one in self.verdicts],
            "assumptions": self.assumed.model_dump(),
            "policies": [
                {"policy": label, **figures.model_dump(mode="json")}
                for label, figures in self.columns
            ],
        }


def compare(trace: Trace, contenders: Sequence[Contender], assumed: Assumptions) -> Result:
    """`trace` is mapped."""
    if not trace.faults:
        why = [f"{count} of {name}: {why}" for (name, why), count in trace.skipped.most_common()]
        hint = f" Left out: {listing(why, separator='; ')}. Try --print-mapping." if why else ""
        raise BadRequestError(f"The trace has no fault to rehearse.{hint}")
    failed, notes = len({fault.node for fault in trace.faults}), list(trace.notes)
    if not assumed.nodes:
        raise BadRequestError(
            f"The trace names only the {counted(failed, 'node')} that failed, and the budgets "
            "depend on the size of the pool. Give that with --nodes."
        )
    if assumed.nodes < failed:
        raise BadRequestError(f"--nodes is {assumed.nodes}, and faults are on {failed} nodes.")
    for contender in contenders:
        spec = contender.spec
        if spec.dry_run:
            notes.append(f"{contender.label} is a dry run, and is rehearsed as if it were live.")
        notes += _not_acted_on(contender, trace)
    totals = [rehearse(trace.faults, c.pool, c.spec, assumed).totals for c in contenders]
    columns = [(c.label, one.figures()) for c, one in zip(contenders, totals, strict=True)]
    verdicts = []
    if len(contenders) > 1:
        first, *others = (
            _over_seeds(trace, contender, figures, assumed)
            for contender, (_, figures) in zip(contenders, columns, strict=True)
        )
        verdicts = [verdict(first, other, assumed) for other in others]
        notes.append(f"The tables are for seed {assumed.seed}.")
    return Result(trace, assumed, totals, columns, notes, verdicts)


def _over_seeds(trace: Trace, one: Contender, first: Figures, assumed: Assumptions) -> Runs:
    seeds = range(assumed.seed + 1, assumed.seed + assumed.seeds)
    further = (assumed.model_copy(update={"seed": seed}) for seed in seeds)
    runs = (rehearse(trace.faults, one.pool, one.spec, its) for its in further)
    return Runs(one.label, one.spec, [first, *(run.totals.figures(0) for run in runs)])


def _not_acted_on(contender: Contender, trace: Trace) -> Iterator[str]:
    """A policy that leaves faulty nodes in service loses fewer GPU-hours, and looks better."""
    counts, spec = Counter(fault.type for fault in trace.faults), contender.spec
    idle = [spec.condition(name) for name, _ in counts.most_common()]
    for verb, is_checked in (("only reports", True), ("ignores", False)):
        types = [one.type for one in idle if not one.acts and one.enable_check == is_checked]
        if types:
            yield (
                f"{contender.label} {verb} {counted(sum(counts[name] for name in types), 'fault')}"
                f": {listing(types, most=len(types))}. Their nodes stay in service, so they "
                "add no GPU-hours lost. To act on a type, list it in unhealthyConditions."
            )
