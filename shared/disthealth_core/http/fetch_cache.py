"""A cache of things that many requests need, such as a JSON-LD context or a host's robots.txt."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from cachetools import TLRUCache

T = TypeVar("T")


class FetchCache(Generic[T]):
    """However many ask for a key at once, it is fetched once."""

    def __init__(self, *, fresh_s: Callable[[T], float], size_of: Callable[[T], int], max_size: int) -> None:
        self._kept: TLRUCache[str, T] = TLRUCache(
            max_size, lambda _, value, now: now + fresh_s(value), getsizeof=lambda value: min(size_of(value), max_size)
        )
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __contains__(self, key: str) -> bool:
        return key in self._kept

    async def get(
        self, key: str, fetch: Callable[[str], Awaitable[T]], will_do: Callable[[T], bool] = lambda _: True
    ) -> T:
        if (value := self._kept.get(key)) is None or not will_do(value):
            async with self._locks.setdefault(key, asyncio.Lock()):
                if (value := self._kept.get(key)) is None or not will_do(value):
                    value = self._kept[key] = await fetch(key)
        return value
