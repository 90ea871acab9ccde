"""The URLs and the large list that every peer is given. No address in them is ever connected to."""

import random
import subprocess
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path

from tests.support.needs import program
from verdictd.training.label_files import read_labelled

URLS, POPULAR_URLS, LIST_ENTRIES = 1_500_000, 300_000, 5_000_000

_WORDS = ["news", "shop", "mail", "city", "school", "cloud", "media", "garden", "travel", "bank", "music"]
_BAD_WORDS = ["casino", "poker", "porn", "xxx", "slots"]


class Workload:
    def __init__(self, folder: Path, corpus: Path | None):
        self.folder, self._corpus, self._random = folder, corpus, random.Random(1)

    @cached_property
    def labelled(self):
        """(URL, whether it is harmful), all distinct. As in the corpus, about half are."""
        rows = self._made_up()
        if self._corpus:
            read = read_labelled(self._corpus, skipped=lambda _: None)
            rows = [(f"https://{row.text}", row.label != "benign") for row in read if row.text.isascii()]
            self._random.shuffle(rows)
        return list(islice(rows, URLS))

    @cached_property
    def distinct(self):
        return [url for url, _ in self.labelled]

    @cached_property
    def browsing(self):
        """Zipf's law with exponent 1."""
        popular = self.distinct[:POPULAR_URLS]
        shares = list(accumulate(1 / rank for rank in range(1, len(popular) + 1)))
        return self._random.choices(popular, cum_weights=shares, k=URLS)

    def file(self, name, form="{}"):
        """`distinct` or `browsing`, one to a line."""
        path = self.folder / f"{name}-{len(form)}.txt"
        if not path.exists():
            path.write_text("".join(f"{form.format(url)}\n" for url in getattr(self, name)))
        return path

    @cached_property
    def large_list(self):
        """Half of the harmful hosts, filled up with made-up ones."""
        hosts = list(
            {url.split("/")[2].partition(":")[0]: 0 for url, harmful in self.labelled[::2] if harmful}
        )
        hosts += (
            f"{self._name()}.{('com', 'net', 'co.uk')[n % 3]}" for n in range(LIST_ENTRIES - len(hosts))
        )
        path = self.folder / "list" / "domains"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{host}\n" for host in hosts))
        return path

    @property
    def policy_text(self):
        return f"feeds: [{{name: large, source: {self.large_list}, category: adult}}]\n"

    @cached_property
    def squidguard_command(self):
        self.large_list.touch()
        settings = self.folder / "squidGuard.conf"
        settings.write_text(
            f"dbhome {self.folder}\nlogdir {self.folder}\ndest bad {{\n domainlist list/domains\n}}\n"
            "acl {\n default {\n  pass !bad all\n  redirect http://127.0.0.1/blocked\n }\n}\n"
        )
        return [program("squidGuard"), "-c", settings]

    def compile_for_squidguard(self):
        if not self.large_list.with_suffix(".db").exists():
            subprocess.run([*self.squidguard_command, "-C", "all"], check=True, capture_output=True)

    def _name(self, words=_WORDS):
        return f"{self._random.choice(words)}{self._random.choice(_WORDS)}{self._random.getrandbits(28):x}"

    def _made_up(self):
        for number in range(URLS):
            path = "/".join(self._random.choices(_WORDS, k=number % 3))
            host = self._name(_BAD_WORDS if number % 4 < 2 else _WORDS)
            yield f"https://{'www.' * (number % 5 < 2)}{host}.example/{path}", number % 4 < 2
