"""A real PostgreSQL server on loopback, in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.needs import eventually, free_port, program


class Postgres:
    def __init__(self):
        self._initdb, self._pg_ctl = program("initdb"), program("pg_ctl")
        self.port = free_port()
        self.folder = tempfile.mkdtemp(prefix="verdictd-pg-")
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(self._initdb, "-D", "data", "-U", "verdictd", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.folder} -c max_wal_size=128MB"
        self._run(self._pg_ctl, "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def stop(self):
        self._run(self._pg_ctl, "-D", "data", "-m", "immediate", "-w", "stop")

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self, settings=""):
        """The URL of an empty database."""
        server, name = f"postgresql://verdictd@127.0.0.1:{self.port}", f"t{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {settings}")
        return f"{server}/{name}"

    @contextmanager
    def hung(self):
        """Every process of the server is stopped by SIGSTOP."""
        main = psutil.Process(int(Path(self.folder, "data/postmaster.pid").read_text().split()[0]))
        main.suspend()
        children = main.children()
        try:
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in (*children, main):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    @contextmanager
    def behind_pgbouncer(self, url):
        """Gives the URL of that database through a PgBouncer that pools transactions."""
        port = free_port()
        settings, log = (Path(self.folder, f"pgbouncer-{port}.{suffix}") for suffix in ("ini", "log"))
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=verdictd\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        command = [program("pgbouncer"), settings]
        with log.open("w") as output, subprocess.Popen(command, user=self._user, stderr=output) as process:
            try:
                eventually(lambda: "process up" in log.read_text())
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def _run(self, *command):
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, capture_output=True)
