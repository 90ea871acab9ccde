"""Opens the listening sockets. It imports little, so that the port is open early in a start."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from verdictd.base.errors import UserError
from verdictd.base.settings import Endpoint, Settings

_BACKLOG = 4096
#: A daemon that was just told to stop may keep the state folder this long.
_HANDOVER_SECONDS = 7


@contextmanager
def claimed(settings: Settings) -> Iterator[list[socket.socket]]:
    """Takes the state folder and the port, and gives a socket for each worker.

    This comes before all that is slow in a start, so that proxies wait for an answer and aren't turned away.
    """
    with settings.state.locked(_HANDOVER_SECONDS), ExitStack() as stack:
        yield [stack.enter_context(each) for each in listen_on(settings.listen, settings.workers)]


def listen_on(endpoint: Endpoint, count: int = 1) -> list[socket.socket]:
    """Returns sockets that share one port, among which the kernel spreads new connections."""
    try:
        alone = _listen(endpoint, shared=False)
        if count == 1:
            return [alone]
        with alone:  # sharing would hide that another daemon holds the port, so that was tried first
            endpoint = endpoint._replace(port=alone.getsockname()[1])
        return [_listen(endpoint, shared=True) for _ in range(count)]
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise UserError(f"can't listen on {endpoint}: {cause}") from None


def _listen(endpoint: Endpoint, *, shared: bool) -> socket.socket:
    return socket.create_server(
        endpoint,
        family=socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET,
        backlog=_BACKLOG,
        reuse_port=shared,
        dualstack_ipv6=endpoint.host == "::",
    )
