"""The server waits for a client only so long, and a client that reads nothing makes it hold little."""

import asyncio
import socket
from contextlib import suppress

import pytest

from verdictd.web import server
from verdictd.web.messages import Reply

LARGE = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 100000\r\n\r\n"


def get(path):
    return b"GET %s HTTP/1.1\r\nHost: x\r\n\r\n" % path


async def pieces(breaks):
    yield b"one"
    if breaks:
        raise OSError
    yield b"two"


@pytest.fixture
def handled():
    return []


@pytest.fixture
async def send(handled):
    def handle(http, connection):
        handled.append(http.path)
        if http.path in (b"/stream", b"/broken"):
            connection.respond_later(connection.stream(200, b"", None, pieces(http.path == b"/broken")))
        else:
            connection.respond(Reply(200, b"", {b"/": b"ok", b"/big": bytes(2**20)}[http.path]))

    async def connect(data):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writers.append(writer)
        writer.write(data)
        return reader, writer

    limit = server.BodyLimit(10**6, Reply(413), server.Slots(lambda: None))
    running, writers = server.HttpServer(handle, lambda *_: limit), []
    await running.start(listener := socket.create_server(("127.0.0.1", 0)))
    yield connect
    await running.stop()
    for writer in writers:
        writer.close()
        with suppress(OSError):
            await writer.wait_closed()


async def test_idle_stalled_and_waiting_clients_run_out_of_time(send, monkeypatch):
    for name, seconds in (("_SLOT_WAIT_SECONDS", 0.1), ("_TRANSFER_SECONDS", 1.5), ("_IDLE_SECONDS", 0.1)):
        monkeypatch.setattr(server, name, seconds)
    clients = [await send(data) for data in (b"", b"GET /", get(b"/"), *[LARGE] * 5)]
    statuses = [(await reader.read())[9:12] for reader, _ in clients]
    assert statuses == [b"", b"", b"200", *[b"408"] * 4, b"503"]
    reader, _ = await send(LARGE + bytes(100_000))
    assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"


async def test_a_client_that_leaves_hands_its_slot_on(send):
    holders = [await send(LARGE) for _ in range(4)]
    reader, _ = await send(LARGE + bytes(100_000))
    answer = asyncio.create_task(reader.readline())
    assert not (await asyncio.wait([answer], timeout=0.2))[0]
    holders[0][1].close()
    assert await answer == b"HTTP/1.1 200 OK\r\n"


async def test_requests_wait_while_their_client_reads_nothing(send, handled):
    reader, writer = await send(get(b"/big") * 60)
    writer.write_eof()
    await asyncio.sleep(0.3)
    assert len(handled) < 30
    assert (await reader.read()).count(b"200 OK") == 60


@pytest.mark.parametrize(
    ("request_line", "end"),
    [
        (b"GET /stream HTTP/1.1", b"\r\n\r\n3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n"),
        (b"GET /stream HTTP/1.0", b"close\r\n\r\nonetwo"),
        (b"GET /broken HTTP/1.1", b"\r\n\r\n3\r\none\r\n"),
        (b"HEAD / HTTP/1.1", b"Content-Length: 2\r\n\r\n"),
        (b"GET /fault HTTP/1.1", b'{"error":"Internal Server Error"}'),
    ],
)
async def test_each_reply_ends_as_its_client_can_tell(send, request_line, end):
    reader, _ = await send(request_line + b"\r\nHost: x\r\nConnection: close\r\n\r\n")
    assert (await reader.read()).endswith(end)
