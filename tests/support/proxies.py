"""Real proxies on loopback, running the files in integrations/ with new ports, paths and addresses."""

import atexit
import functools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tests.support.daemon import VERDICTD
from tests.support.needs import ROOT, eventually, free_port, is_listening, missing, program

_HELPER_NEEDS = (
    *("verdictd", "typer", "click", "annotated_doc", "shellingham", "typing_extensions"),
    *("pydantic", "pydantic_core", "annotated_types", "typing_inspection"),
)


def shipped(name, changes):
    """A file from integrations/ or elsewhere, changed in one pass, so that nothing changes twice."""
    text = (ROOT / "integrations" / name).read_text()
    pattern = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
    return re.sub(pattern, lambda found: str(changes[found[0]]), text)


def _nobody_can_run(*command):
    return subprocess.run(["/usr/bin/env", *command], user="nobody", capture_output=True).returncode == 0


@functools.cache
def helper_command():
    """`verdictd`, in a form that Squid can run.

    Started by root, Squid becomes a user who may be shut out of this Python's folders. That user gets the
    system's Python, and a copy of the packages that the helper needs.
    """
    if os.geteuid() != 0 or _nobody_can_run(VERDICTD, "--version"):
        return VERDICTD
    if not _nobody_can_run(
        "/usr/bin/python3", "-c", f"import sys; assert sys.version_info[:2] == {sys.version_info[:2]}"
    ):
        missing("Squid's user can run no Python of this version")
    folder = Path(tempfile.mkdtemp(prefix="verdictd-helper-"))
    atexit.register(shutil.rmtree, folder)
    for spec in filter(None, map(find_spec, _HELPER_NEEDS)):
        source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        copy = functools.partial(shutil.copytree, ignore=shutil.ignore_patterns("*.safetensors"))
        (copy if source.is_dir() else shutil.copy2)(source, folder / source.name)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return f"/usr/bin/env PYTHONPATH={folder} /usr/bin/python3 -m verdictd"


class Server:
    """A program that listens on `port` from `start` until its `with` block ends. Its files go in `folder`."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="verdictd-proxy-"))
        self.folder.chmod(0o777)  # started by root, Squid and nginx become another user
        self.process = None

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def run(self, *command, env=None):
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=output, stderr=output, env={**os.environ, **(env or {})}
            )
        eventually(lambda: self.process.poll() is not None or is_listening(self.port))
        assert self.process.poll() is None, self.log
        return self

    @property
    def log(self):
        return (self.folder / "output").read_text(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            print(self.log[-4000:])  # shown if a test failed
            self.process.terminate()
            self.process.wait(30)
        shutil.rmtree(self.folder)


class Squid(Server):
    """Every name in `hosts` leads to its address. No other is looked up beyond loopback."""

    def start(self, config, hosts):
        squid = program("squid")
        self.write("hosts", "".join(f"{address} {name}\n" for name, address in hosts.items()))
        surroundings = f"""
            hosts_file {self.folder}/hosts
            dns_nameservers 127.0.0.1
            dns_timeout 1 seconds
            visible_hostname localhost
            pid_filename none
            cache_log {self.folder}/cache.log
            access_log stdio:{self.folder}/access.log
            netdb_filename none
            pinger_enable off
            shutdown_lifetime 0 seconds
        """
        # Squids of one name share memory segments, and trip over each other as they start.
        return self.run(
            squid,
            "-N",
            "-n",
            f"verdictd{self.port}",
            "-f",
            self.write("squid.conf", f"{surroundings}\n{config}\n"),
        )

    def start_shipped(self, name, ports, hosts, *, tls_ports=(), authority=None, changes=None, extra=""):
        """`ports` maps 8470 and 8471 to the daemon's. The files that look at TLS need `Certificates`."""
        places = {
            "http_port 3128": f"http_port 127.0.0.1:{self.port}",
            **_places(ports),
            "/usr/local/bin/verdictd": helper_command(),
            "src 10.0.0.0/8": "src 127.0.0.0/8",
            "SSL_ports port 443": " ".join(["SSL_ports port 443", *map(str, tls_ports)]),
            "/etc/squid": self.folder,
            "!verdictd_visitor ": "!test_origins !verdictd_visitor ",
            "/var/spool/squid": self.folder,
        }
        # The origins are on loopback, which the files close.
        origins = f"acl test_origins port {' '.join(map(str, [ports.get(9000, 80), *tls_ports]))}\n"
        shutil.copy(ROOT / "integrations/squid/filter-unavailable.html", self.folder)
        if authority:
            self.write("ca.pem", authority.ca.read_text() + authority.ca_key.read_text())
            extra += f"\ntls_outgoing_options cafile={self.folder}/ca.pem"
            store = self.folder / "certificates"
            create = "/usr/lib/squid/security_file_certgen", "-c", "-s", store, "-M", "16MB"
            subprocess.run(create, check=True, capture_output=True)
            for path in (store, *store.iterdir()):
                path.chmod(0o777)
        return self.start(origins + shipped(Path("squid", name), places | (changes or {})) + extra, hosts)

    @property
    def log(self):
        return super().log + "".join(path.read_text(errors="replace") for path in self.folder.glob("*.log"))


class Nginx(Server):
    def start(self, http_block):
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        folders = "".join(f"{kind}_temp_path {self.folder}/{kind};" for kind in kinds)
        config = f"daemon off; pid pid; events {{}} http {{ access_log off; {folders}\n{http_block}\n}}"
        return self.run(program("nginx"), "-p", self.folder, "-c", self.write("nginx.conf", config))

    def start_shipped(self, ports):
        """`ports` maps 8470, 8471 and 9000 to those of the daemon, its pages and the origin."""
        return self.start(shipped("nginx/verdictd.conf", _places(ports) | {"8080": f"127.0.0.1:{self.port}"}))


class Caddy(Server):
    def start_shipped(self, ports):
        config = shipped("caddy/Caddyfile", _places(ports) | {"8080": self.port})
        self.write("Caddyfile", "{\nadmin off\ndefault_bind 127.0.0.1\n}\n" + config)
        homes = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(self.folder))
        return self.run(program("caddy"), "run", "--config", "Caddyfile", env=homes)


class Traefik(Server):
    def start_shipped(self, ports):
        self.write("verdictd.yaml", shipped("traefik/verdictd.yaml", _places(ports)))
        config = shipped(
            "traefik/traefik.yaml", {":8080": f"127.0.0.1:{self.port}", "/etc/traefik": self.folder}
        )
        return self.run(program("traefik"), "--configFile", self.write("traefik.yaml", config))


def _places(ports):
    return {str(usual): port for usual, port in ports.items()}
