"""Runs calls concurrently, up to a limit."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


async def in_parallel(
    items: Sequence[Item], do: Callable[[Item], Awaitable[Answer]], at_once: int = 16
) -> list[Answer]:
    free = asyncio.Semaphore(at_once)

    async def one(item: Item) -> Answer:
        async with free:
            return await do(item)

    return await asyncio.gather(*map(one, items))
