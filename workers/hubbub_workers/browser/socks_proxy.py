"""A SOCKS5 proxy (RFC 1928) for the browser, which connects only to addresses that the guard allows."""

import asyncio
from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from hubbub_workers.mcp_client.address_guard import AddressGuard, AddressRefusedError

CONNECT_TIMEOUT_SECONDS = 5
_NO_AUTH_REPLY = b"\5\0"
_CONNECT_BY_NAME = b"\5\1\0\3"
"""Chromium also sends IP literals with the domain name address type."""
_GRANTED_REPLY, _REFUSED_REPLY = (bytes([5, status, 0, 1, 0, 0, 0, 0, 0, 0]) for status in (0, 2))


@asynccontextmanager
async def run_socks_proxy(guard: AddressGuard) -> AsyncIterator[str]:
    """Runs the proxy on a loopback port, and yields its URL."""
    connection_tasks: set[asyncio.Task[None]] = set()

    def accept_connection(reader: StreamReader, writer: StreamWriter) -> None:
        connection_tasks.add(task := asyncio.create_task(_handle_connection(guard, reader, writer)))
        task.add_done_callback(connection_tasks.discard)

    server = await asyncio.start_server(accept_connection, "127.0.0.1", 0)
    try:
        yield f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in connection_tasks:
            task.cancel()
        await asyncio.gather(*connection_tasks, return_exceptions=True)


async def _handle_connection(guard: AddressGuard, reader: StreamReader, writer: StreamWriter) -> None:
    with closing(writer), suppress(OSError, EOFError):
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
                upstream_reader, upstream_writer = await _connect_upstream(
                    guard, *await _read_destination(reader, writer)
                )
        except AddressRefusedError, OSError, ValueError:
            writer.write(_REFUSED_REPLY)
            return
        with closing(upstream_writer):
            writer.write(_GRANTED_REPLY)
            await asyncio.gather(_copy_stream(reader, upstream_writer), _copy_stream(upstream_reader, writer))


async def _read_destination(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    _, method_count = await reader.readexactly(2)
    await reader.readexactly(method_count)
    writer.write(_NO_AUTH_REPLY)
    request = await reader.readexactly(5)
    if not request.startswith(_CONNECT_BY_NAME):
        raise ValueError("not a SOCKS5 CONNECT request with a domain name")
    host = await reader.readexactly(request[4])
    return host.decode("ascii"), int.from_bytes(await reader.readexactly(2))


async def _connect_upstream(guard: AddressGuard, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
    *first_addresses, last_address = await guard.resolve_allowed_addresses(host, port)
    for address in first_addresses:
        with suppress(OSError):
            return await asyncio.open_connection(address, port)
    return await asyncio.open_connection(last_address, port)


async def _copy_stream(reader: StreamReader, writer: StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while (data := await reader.read(65_536)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
