"""Prints the gateway's OpenAPI document, without a broker or a port."""

import asyncio

import httpx

from disthealth_gateway.app import application


async def main() -> None:
    # The document depends on the routes alone, so the application needs no gateway behind it.
    async with httpx.AsyncClient(transport=httpx.ASGITransport(application(None))) as client:
        print((await client.get("http://gateway/openapi.json")).raise_for_status().text)


asyncio.run(main())
