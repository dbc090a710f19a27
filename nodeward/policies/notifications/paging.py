"""Gives needs that come together one page. Pages are sent one at a time, beside the work.

No queue is kept. Each decision compares the pages with the needs, so after an outage the pager
hears only what is still true.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

from nodeward.model.fields import HOUR, MINUTE
from nodeward.policies.coordinator.state import State
from nodeward.policies.machine import Activity, ActivityEnded, Commands
from nodeward.policies.notifications.needs import Need, needs_of
from nodeward.policies.notifications.pages import Page, Paged

TASK = "page"
# The first need of a storm looks like any other, so every page takes those that follow it.
# Not for ever: by then it may be acknowledged and forgotten.
_JOIN_WITHIN, _LONGEST_STORM = 15 * MINUTE, 4 * HOUR
_A_STORM = 4
_MOST_LISTED = 20
# PagerDuty takes about 120 events a minute for each key, which clusters share.
_GAP = 1.0
_UPDATE_EVERY, _SLOWEST_RETRY = MINUTE, MINUTE


@dataclass(frozen=True, slots=True)
class PageUpdate:
    key: str
    page: Page
    # The first few of `count`. With none, the page is resolved.
    needs: list[Need]
    count: int


@dataclass(frozen=True, slots=True)
class PageResult:
    # As `Setup.pager`, for the worker that sent it.
    pager: str = ""
    error: str = ""
    retry_after: float = 0.0


# After a failure the page is decided again, since the need may be over by then.
SEND_PAGE = Activity("sendPage", PageUpdate, PageResult, timeout=MINUTE, attempts=1)


def follow(state: State, out: Commands) -> None:
    if not state.setup.pager:
        return
    needs = needs_of(state)
    state.paged = {key: state.paged.get(key) or Paged(out.now) for key in needs}
    _call_again(state, needs, out.now)
    for urgent in (True, False):
        _open_pages(state, [need for need in needs.values() if need.urgent is urgent], out)
    by_page: defaultdict[str, list[Need]] = defaultdict(list)
    for key, need in needs.items():
        by_page[state.paged[key].page].append(need)
    # A page that was never sent needs no resolve.
    state.pages = {key: page for key, page in state.pages.items() if by_page[key] or page.tried_at}
    _send_next(state, by_page, out)


def sent(state: State, out: Commands, ended: ActivityEnded) -> None:
    update: PageUpdate = ended.input
    result: PageResult = ended.result or PageResult(error=ended.error)
    out.delay(TASK, max(_GAP, result.retry_after))
    if not (page := state.pages.get(update.key)):
        return
    if result.error or result.pager != state.setup.pager:
        page.failures += 1
        page.error = result.error or "the workers have different paging settings"
    elif update.needs:
        page.shown, page.shown_by = update.page.version, result.pager
        page.failures, page.error = 0, ""
    elif any(paged.page == update.key for paged in state.paged.values()):
        page.failures, page.error = 0, ""
    else:
        del state.pages[update.key]


def trouble(state: State) -> str:
    """Why the pager lacks a page, or the end of one."""
    errors = (page.error for _, page in sorted(state.pages.items()) if page.error)
    return next(errors, "") if state.setup.pager else ""


def _call_again(state: State, needs: dict[str, Need], now: float) -> None:
    """Whoever has answered a page may not know of the needs that joined it, which woke nobody."""
    paged = {key: one for key, one in state.paged.items() if one.page in state.pages}
    unanswered = {
        one.page
        for key, one in paged.items()
        if (page := state.pages[one.page]).is_storm
        or one.since + needs[key].after <= page.opened_at
    }
    state.paged |= {key: Paged(now) for key, one in paged.items() if one.page not in unanswered}


def _open_pages(state: State, needs: list[Need], out: Commands) -> None:
    now, ripe = out.now, []
    for need in (need for need in needs if not state.paged[need.key].page):
        if (due_at := state.paged[need.key].since + need.after) <= now:
            ripe.append(need)
        else:
            out.wake(due_at, "The next page")
    if not ripe:
        return
    if key := _page_to_join(state, needs, now):
        page = state.pages[key]
        page.version += 1
    else:
        key = ripe[0].key
        page = state.pages.setdefault(key, Page(ripe[0].urgent, now))
        page.opened_at = now
    for need in ripe:
        state.paged[need.key] = replace(state.paged[need.key], page=key)
    page.grew_at = now
    page.is_storm |= sum(one.page == key for one in state.paged.values()) >= _A_STORM


def _page_to_join(state: State, needs: list[Need], now: float) -> str:
    for key in (state.paged[need.key].page for need in needs):
        page = state.pages.get(key)
        if page and now < min(page.grew_at + _JOIN_WITHIN, page.opened_at + _LONGEST_STORM):
            return key
    return ""


def _send_next(state: State, by_page: dict[str, list[Need]], out: Commands) -> None:
    stale = {
        key: _not_before(page, is_over=not by_page[key])
        for key, page in sorted(state.pages.items())
        if not by_page[key] or (page.shown, page.shown_by) != (page.version, state.setup.pager)
    }
    if not (stale and out.is_free(TASK, "The next page")):
        return
    if not (ready := [key for key, at in stale.items() if at <= out.now]):
        out.wake(min(stale.values()), "The next page")
        return
    # A page that the pager refuses goes last, so that it holds up no other.
    key = min(ready, key=lambda k: (state.pages[k].tried_at, not state.pages[k].urgent))
    page, needs = state.pages[key], by_page[key]
    update = PageUpdate(key, replace(page), needs[:_MOST_LISTED], len(needs))
    out.start(TASK, SEND_PAGE, update, f"{'Send' if needs else 'Resolve'} the page {key}")
    page.tried_at = out.now
    if not needs:
        # If the need comes back, the pager may have closed the page, whatever it answers.
        page.shown = 0


def _not_before(page: Page, *, is_over: bool) -> float:
    if page.failures:
        return page.tried_at + min(2.0 ** min(page.failures, 10), _SLOWEST_RETRY)
    is_update = page.shown and page.shown != page.version and not is_over
    return page.tried_at + _UPDATE_EVERY if is_update else 0.0
