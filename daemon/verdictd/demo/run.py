"""Runs the demo in one scratch folder, playing the school through the routes that proxies and people use."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp

from verdictd.base.settings import Endpoint, Settings
from verdictd.base.state_folder import StateFolder
from verdictd.coordinator.main import serve
from verdictd.coordinator.sockets import claimed, listen_on
from verdictd.demo.school import WRONGLY_LISTED, School
from verdictd.features.tokens.table import own_token

_FIRST_BATCHES = 10
_BATCH_REQUESTS = 2000
_AUDIT_LABELS = 900
_REQUESTS_A_SECOND = 20
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def claim(endpoint: Endpoint) -> Endpoint:
    """Returns it with a port in place of 0. Raises `UserError` if it is taken."""
    with listen_on(endpoint)[0] as listener:
        return endpoint._replace(port=listener.getsockname()[1])


async def run_demo(folder: Path, listen: Endpoint) -> None:
    """Runs until SIGINT, SIGTERM or SIGHUP."""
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
        traffic = _Traffic(school, http, url, f"http://{settings.pages_listen}")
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


class _Traffic:
    def __init__(self, school: School, http: aiohttp.ClientSession, daemon: str, pages: str) -> None:
        self._school, self._http, self._daemon, self._pages = school, http, daemon, pages

    async def begin(self) -> None:
        """Plays enough to fill every page."""
        for _ in range(_FIRST_BATCHES):
            await self._browse(_BATCH_REQUESTS)
        for number, (host, note) in enumerate(WRONGLY_LISTED.items()):
            await self._complain(f"https://{host}/", f"192.0.2.{100 + 20 * number}", note)
        async with self._http.get(f"{self._daemon}/v1/audit?limit={_AUDIT_LABELS}") as reply:
            await self._label((await reply.json())["items"])

    async def go_on(self) -> None:
        """Plays until cancelled. The rest of the audit sample is left for the visitor to label."""
        while True:
            await asyncio.sleep(1)
            with suppress(aiohttp.ClientError):  # the visitor may have rotated the token
                await self._browse(_REQUESTS_A_SECOND)

    async def _browse(self, count: int) -> None:
        batch = {"requests": self._school.requests(count)}
        async with self._http.post(f"{self._daemon}/v1/decide/batch", json=batch) as reply:
            decisions = (await reply.json())["decisions"]
        await self._label(
            [each for each in decisions if self._school.gets_reported(each["url"], each["verdict"])]
        )

    async def _label(self, items: list[dict[str, Any]]) -> None:
        labels = [{"id": i["id"], "url": i["url"], "label": self._school.label(i["url"])} for i in items]
        if labels:
            async with self._http.post(f"{self._daemon}/v1/feedback", json=labels) as reply:
                await reply.read()

    async def _complain(self, url: str, client: str, note: str) -> None:
        asking = {"X-Original-URL": url, "X-Real-IP": client}
        async with self._http.get(
            f"{self._daemon}/v1/auth/nginx", headers=asking, raise_for_status=False
        ) as reply:
            form = {"t": reply.headers["X-Verdictd-Ticket"], "note": note}
        async with self._http.post(f"{self._pages}/report", data=form, headers={"X-Forwarded-For": client}):
            pass
