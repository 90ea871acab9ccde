"""The console as a signed-in user without a browser sees it."""

import html
import re
from urllib.parse import urlencode

from tests.support.daemon import RULES_ONLY, fetch
from tests.support.needs import eventually
from verdictd.base.state_folder import StateFolder
from verdictd.features.tokens.table import create_token
from verdictd.store.database import Database

#: A feed blocks `maths.example`, by mistake.
_SCHOOL = f"""{RULES_ONLY}
timezone: Pacific/Auckland
feeds: [{{name: vice, source: FEED, category: gambling}}]
blacklist: [maths.example/cheats, lure.example]
groups:
  - {{name: juniors, clients: [192.0.2.0/25]}}
  - {{name: seniors, clients: [192.0.2.128/25]}}
tests: [{{url: casino.example, client: 192.0.2.1, verdict: BLOCK}}]
"""
JUNIOR, SENIOR = "192.0.2.77", "192.0.2.177"


def school_policy(folder):
    (folder / "vice.txt").write_text("maths.example\ncasino.example\n")
    return _SCHOOL.replace("FEED", str(folder / "vice.txt"))


def named_token(daemon, role, name=None):
    """Returns once the daemon knows it."""
    with Database.opened(StateFolder(daemon.state)) as database:
        token = create_token(database, name or role, role, "test")
    eventually(lambda: daemon.get("/v1/quality", {"Authorization": f"Bearer {token}"}).status == 200)
    return token


def words(reply):
    """A page's text, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", reply.text)).split())


class Operator:
    def __init__(self, daemon, token=None):
        self.url = daemon.url
        reply = fetch(f"{self.url}/console/sign-in", urlencode({"token": token or daemon.token}).encode())
        assert reply.status == 303, reply.text
        self.cookie = reply.headers["Set-Cookie"].partition(";")[0]
        self.form_key = re.search(r'name="form_key" value="(\w+)"', self.get("lookup").text)[1]

    def get(self, page, headers=None, **fields):
        url = f"{self.url}/console/{page}?{urlencode(fields)}"
        return fetch(url, headers={"Cookie": self.cookie, **(headers or {})})

    def post(self, page, headers=None, **fields):
        body = urlencode({"form_key": self.form_key, **fields}).encode()
        return fetch(f"{self.url}/console/{page}", body, {"Cookie": self.cookie, **(headers or {})})

    def follow(self, reply):
        assert reply.status == 303, words(reply)
        return fetch(self.url + reply.headers["Location"], headers={"Cookie": self.cookie})

    def lift(self, url, **fields):
        """The page that follows."""
        return self.follow(self.post("lift", url=url, **fields))

    def override_keys(self):
        return re.findall(r'name="key" value="(\w+)"', self.get("overrides").text)
