"""A small school on loopback: a daemon with its pages, two origins, and Squids in front of them."""

import itertools
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.daemon import RunningDaemon
from tests.support.needs import free_port
from tests.support.proxies import Squid
from tests.support.web import Certificates, Client, Origin

NAMES = [f"{name}.example" for name in ("good", "bank", "bad", "iffy", "unsure", "staff")]

#: Whatever no list names gets a warning, whichever model is shipped.
POLICY = """
thresholds: {block: 1, warn: 0}
whitelist: [good.example, bank.example, bad.example/help]
blacklist:
  - {entry: bad.example, category: gambling}
  - good.example/private
  - iffy.example/worst
  - staff.example
groups:
  - name: staff
    clients: [127.0.1.1, "user:head", "group:Teaching Staff"]
    warnings: {tunnel: allow}
    whitelist: [staff.example]
  - name: juniors
    clients: [127.0.1.2]
    warnings: {continue: false}
    safe_search: true
"""

# Takes any password. A directory's own helper names the user's groups in the same way.
_SIGN_IN = """
while read -r user _; do
    if [ "$user" = member ]; then echo 'OK group=Chess group="CN=Teaching Staff,DC=school"'; else echo OK; fi
done
"""


class School(ExitStack):
    def __init__(self, folder, policy=POLICY, names=NAMES, options=()):
        super().__init__()
        self.folder, self.hosts = folder, dict.fromkeys(names, "127.0.0.1")
        self.pages_port = free_port()
        self.pages = f"http://127.0.0.1:{self.pages_port}/"
        self.certificates = Certificates(folder, names)
        self.origin = self.enter_context(Origin("plain"))
        self.secure = self.enter_context(Origin("secure", self.certificates))
        self.daemon = RunningDaemon(
            folder, policy, ["--pages-listen", f"127.0.0.1:{self.pages_port}", *options]
        )
        self.callback(self._stop)
        self.daemon.start()
        self.ports = {8470: self.daemon.port, 8471: self.pages_port, 9000: self.origin.port}
        self._numbers = itertools.count(2)

    def new_address(self):
        return f"127.0.0.{next(self._numbers)}"

    def http(self, host, path="/"):
        return f"http://{host}:{self.origin.port}{path}"

    def https(self, host, path="/"):
        return f"https://{host}:{self.secure.port}{path}"

    def client(self, proxy, address=None, headers=None):
        """From an address that nobody has used, unless one is given."""
        address, is_proxy = address or self.new_address(), isinstance(proxy, Squid)
        return Client(proxy.port, address, is_proxy=is_proxy, trusts=self.certificates, headers=headers)

    @contextmanager
    def squid(self, name, changes=None, *, signs_in=False):
        with Squid() as squid:
            changes = dict(changes or {})
            if signs_in:
                helper = f"auth_param basic program /bin/sh {squid.write('sign-in', _SIGN_IN)}"
                changes |= {"#   acl signed_in": f"{helper}\nacl signed_in", "#   http_access": "http_access"}
            authority = None if Path(name).name == "squid.conf" else self.certificates
            yield squid.start_shipped(
                name,
                self.ports,
                self.hosts,
                tls_ports=[self.secure.port],
                authority=authority,
                changes=changes,
            )

    def _stop(self):
        self.daemon.stop()
        assert "Traceback" not in self.daemon.log, self.daemon.log
