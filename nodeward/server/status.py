"""The status of all clusters. Views are built only for the page of incidents that is asked for."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import Annotated

from pydantic import AfterValidator, Field

from nodeward.adapters.cautions import cautions, nobody_is_told, slack_has_no_admin
from nodeward.adapters.temporal.replica import Glance, Patience
from nodeward.errors import BadRequestError, NotFoundError, ServiceError
from nodeward.model.fields import format_duration
from nodeward.model.incidents import Phase
from nodeward.model.planned import PLANNED
from nodeward.model.wording import did_you_mean, listing, one_line
from nodeward.policies.coordinator.state import State
from nodeward.server import narrowing
from nodeward.server.access import LOOK, Access
from nodeward.server.clusters import Cluster, narrow, select_nodes
from nodeward.server.fields import LONGEST_SELECTOR, Id, Words
from nodeward.views.board import RANK, Board, Row
from nodeward.views.changed_defaults import amd_is_acted_on
from nodeward.views.models import Status, View
from nodeward.views.status import fleet_budgets, incident_view, overview

_FOR_A_PAGE = Patience(if_recent=0.3, if_old=1, if_unknown=1, if_down=0.3)
# Programs ask for all incidents, and want them exact rather than fast.
_FOR_ALL = Patience(if_recent=3, if_old=3, if_unknown=10, if_down=0.3)
# Just longer than a query may take.
_UNTIL_IT_FAILS = 16.0
# From these ages on, a state's age is given, and a page of it counts as incomplete.
_WORTH_SAYING, _OUT_OF_DATE = 1.0, 15.0
_VIEWS_AT_ONCE = 500

Count = Annotated[int, Field(ge=0, le=10**9)]


def _phases(given: list[str]) -> list[str]:
    phases = [phase.strip() for listed in given for phase in listed.split(",") if phase.strip()]
    for unknown in (phase for phase in phases if phase not in RANK):
        hint = did_you_mean(unknown, RANK)
        raise ValueError(f'There is no phase "{one_line(unknown, 60)}"{hint}.')
    return phases


class StatusQuery(View):
    cluster: Id = Field(default="", description="Only this cluster, in all parts of the status.")
    pool: Id = ""
    phase: Annotated[list[str], AfterValidator(_phases)] = Field(
        default=[], description="Any of these. Repeat it, or use commas."
    )
    fault: Id = ""
    search: Words = Field(default="", description="Words in the node, pool, phase or faults.")
    selector: str = Field(default="", max_length=LONGEST_SELECTOR)
    limit: Count | None = Field(default=None, description="Default: all.")
    offset: Count | None = None
    with_nodes: bool = Field(default=False, description="Fill `nodesByPhase`.")

    @property
    def is_paged(self) -> bool:
        return self.limit is not None or self.offset is not None


async def fleet_status(access: Access, query: StatusQuery) -> Status:
    with access.to(LOOK) as reach:
        clusters = narrow(reach, f"{query.cluster}/")[0] if query.cluster else reach
        _require_pool(access, clusters, query.pool)
        whole, boards = await _overview(access, clusters, query)
        chosen = select_nodes(clusters, query.selector, in_all=False) if query.selector else None
    rows = {c.name: _within_reach(c, boards[c.name].rows) for c in clusters if c.name in boards}
    whole.counts = _counts(rows.values())
    if query.with_nodes:
        whole.nodes_by_phase = {name: _by_phase(its) for name, its in rows.items()}
    if query.fault:
        _require_fault(access, rows.values(), query.fault)
    if chosen is not None:
        nodes = {(cluster.name, node) for cluster, names in chosen for node in names}
        rows = {name: [r for r in its if (name, r.node) in nodes] for name, its in rows.items()}
        whole.maintenance = [m for m in whole.maintenance if (m.cluster, m.node) in nodes]
    matching = [_matching(its, query) for its in rows.values()]
    whole.total, whole.offset = sum(map(len, matching)), query.offset or 0

    places, now = access.places(), time.time()
    for pool in whole.pools:
        pool.may = narrowing.allowed_in_pool(places, pool.cluster, pool.name)
    for number, row in enumerate(_page(matching, query), 1):
        if view := incident_view(boards[row.cluster], row, now):
            narrowing.keep_allowed_actions(view, places)
            whole.incidents.append(view)
        if number % _VIEWS_AT_ONCE == 0:
            # Webhooks must not wait for a long list.
            await asyncio.sleep(0)
    narrowing.hide_other_nodes(whole, access)
    return whole


async def _overview(
    access: Access, clusters: Sequence[Cluster], query: StatusQuery
) -> tuple[Status, dict[str, Board]]:
    """All but the incidents, and the boards of the clusters that are known."""
    patience = _FOR_A_PAGE if query.is_paged else _FOR_ALL
    if len(clusters) == 1:
        # There is nothing else to show meanwhile.
        patience = replace(patience, if_unknown=_UNTIL_IT_FAILS, if_down=_UNTIL_IT_FAILS)

    async def glance(cluster: Cluster) -> Glance | ServiceError:
        try:
            cluster.require_nodes()
            return await cluster.workflows.replica.glance(patience)
        except ServiceError as error:
            return error

    glances = await asyncio.gather(*map(glance, clusters))
    if len(errors := [one for one in glances if isinstance(one, ServiceError)]) == len(clusters):
        raise errors[0]
    whole, boards, policies = Status(), {}, access.policies
    warnings: dict[str, list[str]] = {}
    if (refused := policies.refused) and not access.caller.is_narrowed():
        whole.warnings.append(refused)
    for cluster, seen in zip(clusters, glances, strict=True):
        if isinstance(seen, ServiceError):
            whole.incomplete.append(cluster.name)
            whole.warnings.append(f"{cluster.name} is left out. {seen}")
            continue
        boards[cluster.name], part = seen.board, _part(access, cluster, seen, query)
        whole.pools += part.pools
        whole.rollouts += part.rollouts
        whole.maintenance += part.maintenance
        whole.unmatched += part.unmatched
        warnings[cluster.name] = part.warnings
        whole.incomplete += part.incomplete
    whole.warnings += _naming_clusters(warnings, len(clusters))
    sees_all = len(boards) == len(policies.config.clusters) and not access.caller.is_narrowed()
    if sees_all and (rules := policies.config.fleet):
        whole.fleet_budgets = fleet_budgets(rules.limits, boards.values(), time.time())
    settings = {one.name: one for one in policies.config.clusters}
    for cluster in clusters:
        whole.warnings += cluster.survey("cautions", partial(cautions, settings[cluster.name]))
    if any(pool.stopped_with_all for pool in whole.pools):
        whole.warnings += slack_has_no_admin(policies.config)
    whole.warnings = [*dict.fromkeys([*whole.warnings, *nobody_is_told(policies.config)])]
    return whole, boards


def _naming_clusters(warnings: dict[str, list[str]], clusters: int) -> list[str]:
    """Each warning once, with the clusters that it is true of, unless that is all of them."""
    true_of: defaultdict[str, list[str]] = defaultdict(list)
    for cluster, its in warnings.items():
        for warning in dict.fromkeys(its):
            true_of[warning].append(cluster)
    return [
        warning if len(names) == clusters else f"{listing(names)}: {warning}"
        for warning, names in true_of.items()
    ]


def _part(access: Access, cluster: Cluster, seen: Glance, query: StatusQuery) -> Status:
    state, nodes = seen.board.state, cluster.inventory.nodes.values()
    specs = access.policies.of(cluster.name).specs
    part = overview(seen.board, time.time(), amd_is_acted_on(specs, nodes))
    if cluster.only_pools:
        narrowing.keep_own_pools(part, cluster, state)
    if seen.failure or not state.synced:
        part.incomplete = [cluster.name]
        part.warnings.insert(0, cluster.workflows.not_deciding(seen.failure))
    elif seen.age >= _WORTH_SAYING:
        # Scripts read the unpaged list, and assume that a node missing from it is in service.
        part.incomplete = [cluster.name] * (seen.age >= _OUT_OF_DATE or not query.is_paged)
        part.warnings.insert(
            0,
            f"The coordinator of {cluster.name} is busy or slow, so this is its state of "
            f"{format_duration(round(seen.age))} ago.",
        )
    if not query.is_paged and (unrecorded := _unrecorded(cluster, state)):
        part.incomplete = [cluster.name]
        part.warnings.append(
            f"nodeward has cordoned {listing(unrecorded)} in {cluster.name}, and has not recorded "
            "that yet. This happens for some seconds after a crash."
        )
    if trouble := cluster.inventory.trouble:
        part.warnings.append(f"The node list of {cluster.name} is out of date. {trouble}")
    if cluster.history and (trouble := cluster.history.trouble):
        part.warnings.append(trouble)
    return part


def _unrecorded(cluster: Cluster, state: State) -> list[str]:
    """A decision can be lost after its cordons. The next one finds their holds on the nodes."""
    held = (name for name, node in cluster.nodes.items() if node.hold and node.cordoned)
    return sorted(n for n in held if n not in state.incidents and n not in state.found_holds)


def _require_pool(access: Access, clusters: Sequence[Cluster], name: str) -> None:
    """A misspelt filter must not read as "no incident"."""
    pools = [p for c in clusters for p in access.policies.of(c.name).specs if c.has_pool(p)]
    if name and name not in pools:
        raise NotFoundError(f'There is no pool "{one_line(name)}"{did_you_mean(name, pools)}.')


def _require_fault(access: Access, rows: Iterable[list[Row]], name: str) -> None:
    known = {*PLANNED, *(fault for spec in access.policies.all_specs for fault in spec.conditions)}
    known.update(*{row.faults for its in rows for row in its})
    if name not in known:
        raise BadRequestError(f'There is no fault "{one_line(name)}"{did_you_mean(name, known)}.')


def _within_reach(cluster: Cluster, rows: list[Row]) -> list[Row]:
    return rows if cluster.only_pools is None else [r for r in rows if cluster.has_node(r.node)]


def _counts(rows: Iterable[list[Row]]) -> dict[Phase, int]:
    counts: Counter[Phase] = Counter()
    for its in rows:
        counts.update(map(attrgetter("phase"), its))
    return {phase: counts[phase] for phase in RANK if counts[phase]}


def _by_phase(rows: list[Row]) -> dict[Phase, list[str]]:
    nodes: defaultdict[Phase, list[str]] = defaultdict(list)
    for row in rows:
        nodes[row.phase].append(row.node)
    return dict(nodes)


def _matching(rows: list[Row], query: StatusQuery) -> list[Row]:
    if pool := query.pool:
        rows = [row for row in rows if row.pool == pool]
    if phases := {*query.phase}:
        rows = [row for row in rows if row.phase in phases]
    if fault := query.fault:
        rows = [row for row in rows if fault in row.faults]
    if words := {*query.search.lower().split()}:
        rows = [row for row in rows if all(map(_text(row).__contains__, words))]
    return rows


def _text(row: Row) -> str:
    return " ".join((f"{row.cluster}/{row.node}", row.pool, row.phase, *row.faults)).lower()


def _page(clusters: list[list[Row]], query: StatusQuery) -> Iterable[Row]:
    if not query.is_paged:
        return [row for rows in clusters for row in sorted(rows, key=attrgetter("node"))]
    start = query.offset or 0
    return islice(merge(*clusters), start, None if query.limit is None else start + query.limit)
