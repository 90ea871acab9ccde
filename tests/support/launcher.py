"""Starts `verdictd` by forking a process that has imported the libraries already.

Importing them is over half of what a daemon or a command costs, and the tests start hundreds. Each still is
a process of its own, which imports verdictd afresh. `tests/whole/test_shipping.py` starts the real program.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib import import_module

_LIBRARIES = """
aiohttp.web alembic.command alembic.config can_ada jinja2 matplotlib.figure numpy.ma orjson prometheus_client
psycopg publicsuffixlist pydantic.main pydantic.types re2 rich.progress rich.table safetensors.numpy sqlite3
scipy.optimize sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite tarfile typer uvloop yaml
"""
#: Variables that start like this take effect when Python starts, or when a library is imported.
_EARLY_VARIABLES = ("PYTHON", "LD_", "SSL_", "LANG", "LC_", "TZ", "TMPDIR", "MPL", "OPENBLAS")


class ForkedProcess:
    """It has the parts of `subprocess.Popen` that tests use."""

    def __init__(self, args, link):
        self.args, self.returncode, self._link = args, None, link
        self.pid = int(link.recv(32))

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._link], [], [], timeout)[0]:
            with self._link:
                self.returncode = int(self._link.recv(32))
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class Launcher:
    def __init__(self, cache):
        self._variables = _early_variables(os.environ)
        self._link, theirs = _link()
        with theirs:
            env = os.environ | {"MPLCONFIGDIR": str(cache)}
            self._process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=env)

    def suits(self, env):
        """A test that sets PYTHONPATH or LD_PRELOAD, say, needs a new interpreter."""
        return _early_variables(env) == self._variables

    def start(self, command, streams, env, cwd):
        ours, theirs = _link()
        with theirs:
            order = json.dumps([command, dict(env), str(cwd)], default=str).encode()
            socket.send_fds(self._link, [order], [each.fileno() for each in (*streams, theirs)])
        return ForkedProcess(command, ours)

    def close(self):
        self._link.close()
        self._process.wait()


def _link():
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def _early_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_EARLY_VARIABLES)}


def _fork_for_each_order():
    """Returns only in a new process, with its order. Its parent tells the test its id and its exit status."""
    with socket.socket(fileno=os.dup(0)) as orders:
        while True:
            order, descriptors, _, _ = socket.recv_fds(orders, 2**18, 4)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            if not order:
                sys.exit()
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
    *streams, link = descriptors
    if pid := os.fork():
        try:
            for descriptor in streams:
                os.close(descriptor)
            os.write(link, b"%d" % pid)
            os.write(link, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)
    for standard, descriptor in enumerate(streams):
        os.dup2(descriptor, standard)
    for descriptor in descriptors:
        os.close(descriptor)
    return json.loads(order)


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as `main` does, which comes too late here
    for library in _LIBRARIES.split():
        import_module(library)
    gc.freeze()
    sys.argv, variables, folder = _fork_for_each_order()
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    import_module("verdictd.cli.main").main()
