"""The gateway on the bus and on its port. It holds no state, so any number may run."""

import asyncio
import errno
import socket

from disthealth.errors import DisthealthError
from disthealth_core.bus.connection import Bus
from disthealth_core.bus.heartbeat import beat, instance_name
from disthealth_core.health.watch import HealthWatch
from disthealth_core.http.web import Web
from disthealth_core.messages.jobs import Heartbeat
from disthealth_gateway.app import application
from disthealth_gateway.context import Checker, Gateway
from disthealth_gateway.server import BACKLOG, serve
from disthealth_gateway.settings import GatewaySettings


def listen(host: str, port: int) -> socket.socket:
    """Binding comes first, so that a taken port stops the start-up before anything else has begun."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server((address[0], port, *address[2:]), family=family, backlog=BACKLOG)
    except (OSError, OverflowError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise DisthealthError(f"Port {port} on {host} is in use. Choose another with --port.") from None
        reason = getattr(error, "strerror", None) or error
        raise DisthealthError(f"Cannot listen on {host}, port {port}: {reason}. Check --host and --port.") from None
    # Accepted sockets inherit this. Without it, a body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def run(
    bus: Bus, web: Web, listener: socket.socket, settings: GatewaySettings, check: Checker, watch: HealthWatch
) -> None:
    """Serves until it is cancelled, and then closes the listener."""
    gateway = Gateway(bus, web, settings, check, watch)
    async with asyncio.TaskGroup() as group:
        group.create_task(serve(application(gateway), listener, gateway.capacity.connections))
        for feed in gateway.feeds.values():
            group.create_task(feed.run())
        group.create_task(watch.run())
        group.create_task(beat(bus, lambda: Heartbeat(service="gateway", instance=instance_name())))
