"""Makes up a school: its policy, the sites that it visits, and what each truly is. Every name is reserved."""

import random
from itertools import accumulate, product
from pathlib import Path

from verdictd.base.state_folder import StateFolder
from verdictd.base.vocabulary import STANDARD_CATEGORIES

_POLICY = """\
groups:
  - {name: juniors, clients: [192.0.2.0/25], blacklist: [arcade-island.example]}
  - {name: seniors, clients: [192.0.2.128/25]}
  - {name: staff, clients: [198.51.100.0/24], categories: {gambling: {block: 1}}}
whitelist: [school.example]
feeds:
"""
_OVERRIDES = "whitelist: [{entry: essex-history-society.example, group: seniors, by: demo, note: Made up}]\n"

#: Each class has words that start a name, words that end it, and paths. Some tell the model nothing.
_WORDS = {
    "benign": (
        "maths science history city river music chess space garden ocean poetry coding weather museum nature "
        "atlas forest physics drama football bakery travel language robot",
        "library academy news club notes lessons wiki journal lab archive society guide college radio",
        "/ / /about /search /lessons/fractions /articles/volcanoes /static/app.js /images/logo.png /calendar",
    ),
    "phishing": (
        "secure-login account-verify webmail-update wallet-connect parcel-fee signin-support harbour meadow",
        "bank helpdesk billing auth portal alert id365 center",
        "/ /verify/account.php /signin/confirm.html /login /wp-content/secure/update.php",
    ),
    "malware": (
        "free-crack keygen driver-update dl-cdn warez codec-pack quiet-lake",
        "files loader setup download x64 host24 tools",
        "/setup_crack.exe /bins/mips /update/payload.exe /bins.sh /files/invoice.zip /",
    ),
    "adult": (
        "xxx adult-cams hot-escort erotic nude velvet after-dark",
        "tube videos live pics chat club hd",
        "/ / /videos /gallery",
    ),
    "gambling": (
        "lucky-casino poker slots bet365x jackpot roulette golden royal",
        "spins bonus online 777 win palace vegas",
        "/ / /bonus /play/slots /live",
    ),
}
#: These are harmless, but named much as harmful sites are.
_LOOKALIKES = (
    "arcade-island school essex-history-society casino-probability-lessons poker-maths-club "
    "sex-education-nurse stop-gambling-helpline adult-learning-college secure-login-library slot-car-racing"
)
#: This is far more harm than a real school sees, so that every figure has labels at once.
_SHARES = {"benign": 84, "phishing": 4, "malware": 3, "adult": 4, "gambling": 5}
#: The feed lists these by mistake, so there are wrong blocks to lift whatever the model says.
WRONGLY_LISTED = {
    "casino-probability-lessons.example": "We need this for our statistics homework.",
    "poker-maths-club.example": "It is a maths club, with no betting.",
    "stop-gambling-helpline.example": "",
}


class School:
    def __init__(self, seed: int = 1) -> None:
        self._random = random.Random(seed)
        self._hosts: dict[str, list[str]] = {}
        for label, (starts, ends, _) in _WORDS.items():
            names = ["-".join(pair) for pair in product(starts.split(), ends.split())]
            self._random.shuffle(names)
            if label == "benign":
                names[200:200] = _LOOKALIKES.split()
            self._hosts[label] = [f"{name}.example" for name in names]
        self._truth = {host: label for label, hosts in self._hosts.items() for host in hosts}
        self._popularity = {
            label: list(accumulate(1 / (rank + 10) for rank in range(len(hosts))))
            for label, hosts in self._hosts.items()
        }

    def write_policy(self, folder: Path, state: StateFolder) -> Path:
        text = _POLICY
        for category in STANDARD_CATEGORIES:
            hosts = [*self._hosts[category][::2], *(WRONGLY_LISTED if category == "gambling" else ())]
            (folder / f"{category}.txt").write_text("\n".join(hosts))
            text += f"  - {{name: made-up-{category}, source: {category}.txt, category: {category}}}\n"
        state.create()
        state.overrides.write_text(_OVERRIDES)
        (path := folder / "policy.yaml").write_text(text)
        return path

    def requests(self, count: int) -> list[dict[str, str]]:
        return [
            self._request(label) for label in self._random.choices([*_SHARES], [*_SHARES.values()], k=count)
        ]

    def label(self, url: str) -> str:
        """Returns `unsure` for what someone else has asked the demo about."""
        return self._truth.get(url.partition("://")[2].partition("/")[0], "unsure")

    def gets_reported(self, url: str, verdict: str) -> bool:
        """As in life, a wrong refusal is reported far more often than anything else."""
        if verdict == "ALLOW":
            return self._random.random() < 0.01
        return self._random.random() < (0.5 if self.label(url) == "benign" else 0.1)

    def _request(self, label: str) -> dict[str, str]:
        [host] = self._random.choices(self._hosts[label], cum_weights=self._popularity[label])
        network = "198.51.100" if self._random.random() < 0.1 else "192.0.2"
        url = f"https://{host}{self._random.choice(_WORDS[label][2].split())}"
        return {"url": url, "client": f"{network}.{self._random.randrange(10, 250, 3)}"}
