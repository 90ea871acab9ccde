"""The demo from start to stop. All that it stores is in one scratch folder."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path

import aiohttp

from verdictd.base.settings import Endpoint, Settings
from verdictd.base.state_folder import StateFolder
from verdictd.coordinator.main import serve
from verdictd.coordinator.sockets import claimed, listen_on
from verdictd.demo.school import School
from verdictd.demo.traffic import Traffic
from verdictd.features.tokens.table import own_token

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def claim(endpoint: Endpoint) -> Endpoint:
    """With a port in place of 0. Raises `UserError` if it is taken."""
    with listen_on(endpoint)[0] as listener:
        return endpoint._replace(port=listener.getsockname()[1])


async def run_demo(folder: Path, listen: Endpoint) -> None:
    """Until SIGINT, SIGTERM or SIGHUP."""
    school, state, ready = School(), StateFolder(folder / "state"), asyncio.Event()
    policy, pages = school.write_policy(folder, state), claim(Endpoint("127.0.0.1", 0))
    settings = Settings(state, listen, policy, pages_listen=pages, demo=True)
    playing = asyncio.create_task(_play(school, settings, ready))
    playing.add_done_callback(lambda task: None if task.cancelled() else _stop())
    try:
        with claimed(settings) as listeners:
            await serve(settings, listeners, ready)
    finally:
        playing.cancel()
        with suppress(asyncio.CancelledError):
            await playing


async def _play(school: School, settings: Settings, ready: asyncio.Event) -> None:
    await ready.wait()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, _stop)  # the terminal has closed
    token, listen = own_token(settings.state), settings.listen
    url = f"http://{listen._replace(host=_LOOPBACK.get(listen.host, listen.host))}"
    async with aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {token}"}, raise_for_status=True
    ) as http:
        traffic = Traffic(school, http, url, f"http://{settings.pages_listen}")
        with suppress(aiohttp.ClientConnectionError):  # the daemon was stopped meanwhile
            await traffic.begin()
            print(f"\n  Console  {url}/console/")
            print(f"  Token    {token if settings.state.token.exists() else 'the one in VERDICTD_TOKEN'}")
            print(f"  Metrics  {url}/metrics")
            print(f"  Policy   {settings.policy}")
            print("\nCtrl-C stops the demo, and removes all that it stored.", flush=True)
            await traffic.go_on()
        await asyncio.Event().wait()


def _stop() -> None:
    os.kill(os.getpid(), signal.SIGTERM)
