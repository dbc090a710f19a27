"""Resume buttons cite a checksum of format 1's sentences, so a stop keeps that as its ID."""

import zlib
from dataclasses import replace
from datetime import UTC, datetime

from nodeward.migrations.v1.convert import NO_RECORDS
from nodeward.model.fields import format_duration
from nodeward.model.wording import listing
from nodeward.policies.coordinator.state import State, Stop


def restore_stop_ids(state: State, recorded: dict[int, int]) -> None:
    """A stop's ID is the sum of its parts' numbers. `recorded` corrects checksums."""
    if state.all_paused:
        number = _checksum("", [state.all_paused])
        state.all_paused = replace(state.all_paused, number=recorded.get(number, number))
    for name, pool in state.pools.items():
        causes = pool.shared_causes
        number = _checksum(name, [pool.paused, pool.tripped, *(c.stop for c in causes.values())])
        number = recorded.get(number, number)
        # Each part needs a number of its own, or lifting it would not change the ID.
        for group, cause in causes.items():
            is_last = not (pool.paused or pool.tripped) and group == [*causes][-1]
            causes[group] = replace(
                cause, stop=replace(cause.stop, number=number if is_last else 1)
            )
            number -= 1
        if pool.tripped:
            pool.tripped = replace(pool.tripped, number=1 if pool.paused else number)
            number -= 1
        if pool.paused:
            pool.paused = replace(pool.paused, number=number)


def _checksum(name: str, stops: list[Stop | None]) -> int:
    return zlib.crc32(" ".join([name, *map(_sentence, stops)]).encode())


def _sentence(stop: Stop | None) -> str:
    code, its = (stop.reason.code, stop.reason.params) if stop else ("", {})
    if code == "PausedBy":
        return f"by {its['by']} since {_moment(its['since'])}"
    if code == "TooManyFaults":
        return (
            f"{its['faulted']} of {its['size']} nodes faulted within "
            f"{format_duration(its['within'])} at {_moment(its['at'])}, above maxFaulted "
            f"{its['most']}. They share {listing(its['shared'], most=8) or 'nothing that is known'}"
        )
    return NO_RECORDS if code == "SpendUnknown" else str(its.get("detail", ""))


def _moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
