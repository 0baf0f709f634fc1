"""httpx's client on our guarded connections, for webhooks."""

import httpx

from disthealth_core.http.requestable import requestable
from disthealth_core.http.transport import Transport


def guarded_client(transport: Transport, user_agent: str) -> httpx.AsyncClient:
    """It gives statuses and `Retry-After` only: a receiver's body is never read, nor its cookies kept."""
    return httpx.AsyncClient(transport=_Adapter(transport), headers={"User-Agent": user_agent}, trust_env=False)


class _Adapter(httpx.AsyncBaseTransport):
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = requestable(str(request.url))
        response = await self._transport.send(request.method, url, request.headers, request.content)
        response.close()
        kept = [name for name in ("retry-after", "date") if name in response.headers]
        return httpx.Response(
            response.status, headers=[(name.encode(), response.headers[name].encode("latin-1")) for name in kept]
        )
