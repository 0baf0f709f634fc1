"""A cache of small things that many requests need, such as a JSON-LD context or a host's robots.txt."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from cachetools import TLRUCache

T = TypeVar("T")


class FetchCache(Generic[T]):
    """However many ask for a key at once, it is fetched once."""

    def __init__(
        self,
        fetch: Callable[[str], Awaitable[T]],
        *,
        fresh_s: Callable[[T], float],
        size_of: Callable[[T], int],
        max_size: int,
    ) -> None:
        self._fetch = fetch
        self._kept: TLRUCache[str, T] = TLRUCache(
            max_size, lambda _, value, now: now + fresh_s(value), getsizeof=size_of
        )
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __contains__(self, key: str) -> bool:
        return key in self._kept

    async def get(self, key: str) -> T:
        if (value := self._kept.get(key)) is None:
            async with self._locks.setdefault(key, asyncio.Lock()):
                if (value := self._kept.get(key)) is None:
                    value = self._kept[key] = await self._fetch(key)
        return value
