"""What `status` and `show` say of active checks."""

from collections.abc import Iterator, Mapping

from nodeward.faults.figures import named
from nodeward.model.checks import last_result
from nodeward.model.reasons import Reason
from nodeward.model.wording import moment, one_line
from nodeward.policies.coordinator.state import State
from nodeward.views.chapters import chapter
from nodeward.views.models import Chapter

_VERDICTS = {"slow": "far below its peers", "not-run": "could not run"}


def check_warnings(state: State) -> Iterator[Reason]:
    """A check that has stopped is an alarm, and is listed with those."""
    for name, pool in state.pools.items():
        if pool.spec.checks and state.sizes.get(name) and not state.setup.runs_checks:
            yield Reason("ChecksNeedKubernetes")
        yield from (tally.trouble for tally in pool.checks.values() if tally.trouble)
    unheld = (node for node, facts in state.nodes.items() if facts.untested and not facts.held_for)
    if nodes := sorted(node for node in unheld if node not in state.incidents):
        yield Reason("StartupTaintStays", nodes=nodes)


def checks_chapter(kept: Mapping[str, str]) -> list[Chapter]:
    lines = []
    for check in sorted(kept):
        if result := last_result(kept, check):
            verdict = _VERDICTS.get(result.verdict, result.verdict)
            lines.append(f"{check}, {moment(result.at)}: {verdict}")
            lines += (f"  {one_line(named(k), 60)}: {v:g}" for k, v in result.figures.items())
    return chapter("Last checks", lines)
