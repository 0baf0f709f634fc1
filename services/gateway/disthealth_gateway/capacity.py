"""How many connections and streams the gateway takes on.

Anybody can connect, each connection takes a file descriptor, and in `up` the monitoring services need
descriptors from the same supply. So the gateway takes at most half of those that are free when it starts.
"""

import ipaddress
import os
import resource
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from disthealth_gateway.problems import ProblemError

_MOST_CONNECTIONS, _MOST_STREAMS, _MOST_STREAMS_PER_CLIENT = 10_000, 5000, 1000


class Capacity(NamedTuple):
    connections: int
    streams: int
    streams_per_client: int

    @classmethod
    def of_this_process(cls) -> "Capacity":
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return cls.within(2**20 if limit == resource.RLIM_INFINITY else limit - len(os.listdir("/dev/fd")))

    @classmethod
    def within(cls, free_descriptors: int) -> "Capacity":
        connections = min(max(free_descriptors // 2, 4), _MOST_CONNECTIONS)
        # Streams never end, so they may not take every connection. One address can be a whole campus.
        streams = min(connections * 3 // 4, _MOST_STREAMS)
        return cls(connections, streams, min(streams // 2, _MOST_STREAMS_PER_CLIENT))


class OpenStreams:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity, self._by_client, self.count = capacity, Counter[str](), 0

    @contextmanager
    def one_more(self, address: str) -> Iterator[None]:
        client, capacity = client_at(address), self._capacity
        # Closing gives the descriptor back at once.
        later = {"Retry-After": "10", "Connection": "close"}
        if self._by_client[client] >= capacity.streams_per_client:
            raise ProblemError(429, f"One address may hold {capacity.streams_per_client:,} streams at once.", later)
        if self.count >= capacity.streams:
            raise ProblemError(503, f"This gateway serves {capacity.streams:,} streams, and all are taken.", later)
        self._by_client[client] += 1
        self.count += 1
        try:
            yield
        finally:
            self.count -= 1
            self._by_client[client] -= 1
            if not self._by_client[client]:
                del self._by_client[client]


def client_at(address: str) -> str:
    """Whom a limit for each client applies to. With IPv6 one client commonly has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
