"""One access log through the real squidGuard and through the imported policy."""

import random
from collections import Counter
from ipaddress import ip_address, ip_network
from itertools import product

import pytest

from tests.support.squidguard import MONDAY, Switch
from verdictd.engine.access_log import LogReader

SCHOOL = """
time lessons {
    weekly mtwhf 08:00 - 12:00 13:00 - 16:30
    weekly saturdays 09:00-12:00
    date 2027.01.10
}
time evening {
    weekly * 18:00-22:00
}
src office {
    ip 10.0.9.0/24
    user head
}
src staff {
    userlist staff.users
}
src library {
    ip 10.0.1.10-10.0.1.40 10.0.5.0/255.255.255.0
    within evening
}
src infants {
    iplist infants.ips
}
src pupils {
    ip 10.0.1.0/24 10.0.2.0/24
}
dest good {
    domainlist good/domains
    urllist good/urls
}
dest porn {
    domainlist porn/domains
    urllist porn/urls
    expressionlist porn/expressions
    log porn.log
}
dest games {
    domainlist games/domains
}
dest chat {
    domainlist chat/domains
    outside evening
}
dest kids {
    domainlist kids/domains
}
acl {
    office {
        pass any
    }
    staff {
        pass good !porn all
    }
    library {
        pass good !porn any
    }
    infants within lessons {
        pass good !games kids none
    } else {
        pass none
    }
    pupils within lessons {
        pass good !in-addr !porn !games !chat all
    } else {
        pass good !in-addr !porn !chat all
    }
    default {
        pass good none
        redirect http://proxy.school.example/blocked?url=%u
    }
}
"""
LISTS = {
    "staff.users": "# teachers\nteacher1\nTeacher2\n",
    "infants.ips": "10.0.3.1 10.0.3.2  # room 1\n10.0.3.64/26\n",
    "good/domains": "school.example\nhealth.smut.example\nmaths.arcade.example\nblogs.example\n",
    "good/urls": "arcade.example/learn/\n",
    "porn/domains": "smut.example\nrude.blogs.example\nwww.lewd.example\nxxx\n.dotted.example\n",
    "porn/urls": "mixed.example/adult\n",
    "porn/expressions": "(^|[-.?+=/_])(hardcore|nsfw)([-.?+=/_]|$)\n\\<erotica\\>\n(.)\\1{5}\n",
    "games/domains": "arcade.example\nplay.kids.example\ntoys.example\n8.8.4.4\n",
    "chat/domains": "chat.example\nforum.example http://proxy.school.example/later\n",
    "kids/domains": "kids.example\nshop.toys.example\n",
}
HOSTS = [
    "school.example",
    "www.school.example",
    "smut.example",
    "a.b.smut.example",
    "health.smut.example",
    "notsmut.example",
    "blogs.example",
    "rude.blogs.example",
    "www.lewd.example",
    "lewd.example",
    "site.xxx",
    "dotted.example",
    "mixed.example",
    "www.mixed.example",
    "cdn.mixed.example",
    "arcade.example",
    "maths.arcade.example",
    "kids.example",
    "play.kids.example",
    "toys.example",
    "shop.toys.example",
    "chat.example",
    "forum.example",
    "news.example",
    "nsfw.example",
    "8.8.4.4",
    "9.9.9.9",
    "192.168.1.1",
    "[2001:db8::1]",
    "intranet",
]
PATHS = ("/", "/learn/sums", "/adult/1", "/adulthood", "/a?q=Hardcore", "/Erotica/", "/eroticas", "/zzzzzz")
CLIENTS = [
    "10.0.1.5",
    "10.0.1.20",
    "10.0.2.7",
    "10.0.3.2",
    "10.0.3.70",
    "10.0.3.9",
    "10.0.5.5",
    "10.0.9.9",
    "10.9.9.9",
]
USERS = ("-", "-", "-", "pupil7", "teacher1", "TEACHER2", "head")
MINUTES = (0, 479, 480, 719, 720, 780, 989, 990, 1079, 1080, 1319, 1320)


def generated_log(path):
    draw = random.Random(5)
    with path.open("w") as log:
        for day, minute, _ in product((0, 4, 5, 6), MINUTES, range(400)):
            host = draw.choice(HOSTS)
            request = (
                f"CONNECT {host}:443" if draw.random() < 0.3 else f"GET http://{host}{draw.choice(PATHS)}"
            )
            at = MONDAY + day * 86400 + minute * 60 + 10
            client, user = draw.choice(CLIENTS), draw.choice(USERS)
            log.write(f"{at}.042     17 {client} TCP_MISS/200 512 {request} {user} HIER_DIRECT/192.0.2.1 -\n")
    with path.open("rb") as log:
        return [visit for batch in LogReader().batches(log, path.name) for visit in batch]


def cause_of_difference(switch, visit, now_blocked):
    """The line whose note announces it, and words of that note."""
    _, client, url, user = visit
    if user == "head" and ip_address(client) not in ip_network("10.0.9.0/24") and not now_blocked:
        return switch.line_of("src office"), "only its users count"
    known = {
        ("/zzzzzz", False): ("expressions:3", "RE2 refuses"),
        ("mixed.example/adulthood", False): (switch.line_of("porn/urls"), "whole path segments"),
        ("cdn.mixed.example/adult/", True): (switch.line_of("porn/urls"), "covers sub-domains"),
        ("maths.arcade.example/learn/", False): (switch.line_of("good/urls"), "covers sub-domains"),
        ("/lewd.example", True): (switch.line_of("porn/domains"), "now covers `site.example`"),
        ("/dotted.example", True): ("domains:5", "leading dot"),
        ("192.168.1.1", False): (switch.line_of("!in-addr"), "private addresses"),
        ("[2001:db8::1]", True): (switch.line_of("!in-addr"), "IPv6"),
    }
    return next(
        (note for (text, way), note in known.items() if text in f"/{url}" and way == now_blocked), None
    )


def test_every_difference_from_squidguard_is_announced_by_line(tmp_path):
    switch, visits = Switch(tmp_path, SCHOOL, LISTS), generated_log(tmp_path / "access.log")
    theirs, ours = switch.squidguard_blocks(visits), switch.verdictd_blocks(visits)
    assert len(visits) == 19_200
    assert 0.2 < sum(theirs) / len(visits) < 0.8
    causes = Counter()
    for visit, before, now in zip(visits, theirs, ours, strict=True):
        if before != now:
            cause = cause_of_difference(switch, visit, now)
            assert cause, f"{visit} is now {'blocked' if now else 'allowed'}"
            assert switch.noted(*cause), cause
            causes[cause] += 1
    assert len(causes) == 8, causes


def random_configuration(draw):
    """All of it carries over: overlapping lists in any order, and sources that overlap and have hours."""

    def timed(chance):
        return f"{draw.choice(['within', 'outside'])} t{draw.randrange(2)}" if draw.random() < chance else ""

    def rule():
        steps = [draw.choice(["!", ""]) + name for name in draw.sample("abcde", draw.randrange(6))]
        return f"{{\npass {' '.join(steps)} {draw.choice(['all', 'any', 'none', ''])}\n}}"

    text = "\ntime t0 {\nweekly mw 08:00-16:00\n}\ntime t1 {\nweekly mon tue 12:00-24:00\n}\n"
    by_user, acls = draw.random() < 0.3, ""
    for number in range(draw.randrange(5)):
        first, last = sorted(draw.choices(range(6), k=2))
        users = " ".join(f"u{each}" for each in range(first, last + 1))
        clients = f"user {users}" if by_user else f"ip 10.0.0.{first}-10.0.0.{last}"
        text += f"src s{number} {{\n{clients}\n{timed(0.5)}\n}}\n"
        if draw.random() < 0.9:
            hours = timed(0.5)
            acls += (
                f"s{number} {hours} {rule()} {f'else {rule()}' if hours and draw.random() < 0.7 else ''}\n"
            )
    # squidGuard misses a site whose list also holds one of its sub-domains, so no list here does.
    lists = {name: [draw.choice(chain) for chain in draw.sample(NESTED, 2)] for name in "abcde"}
    text += "".join(f"dest {name} {{\ndomainlist {name}\n{timed(0.2)}\n}}\n" for name in lists)
    text += f"acl {{\n{acls}default {rule()[:-1]}redirect http://blocked.example/\n}}\n}}"
    return text, {name: "\n".join(hosts) + "\n" for name, hosts in lists.items()}


NESTED = [[f"{name}.example", f"x.{name}.example", f"y.x.{name}.example"] for name in "pqr"]


@pytest.mark.parametrize("seed", range(60))
def test_pass_order_and_hours_carry_over_exactly(tmp_path, seed):
    switch = Switch(tmp_path, *random_configuration(random.Random(seed)))
    hosts = [*(host for chain in NESTED for host in chain), "other.example"]
    visits = [
        (MONDAY + hour * 3600 + 10, f"10.0.0.{number}", f"http://{host}/", f"u{number}")
        for hour, number, host in product((3, 9, 13, 17), range(7), hosts)
    ]
    pairs = zip(visits, switch.squidguard_blocks(visits), switch.verdictd_blocks(visits), strict=True)
    assert [visit for visit, before, now in pairs if before != now] == [], switch.text


DATE_LINES = [
    "2027.01.30",
    "2027-01-29 - 2027-02-02",
    "2027.01.31-2028.01.30",
    "2027.02.01-2027.02.29",
    "*.01.31",
    "*-*-01",
    "*.02.*",
    "2027.*.30",
    "2028.01.*",
    "*.*.*",
]
#: These lie around the end of January, in two years, and on 1 and 2 March.
DAYS_ON = (24, 25, 26, 27, 28, 29, 30, 56, 57, 391, 392, 393, 394)


@pytest.mark.parametrize("seed", range(8))
def test_dates_carry_over_exactly(tmp_path, seed):
    draw = random.Random(seed)
    hours = ["", "00:00-00:00", "08:00-12:00", "08:00 - 10:00 12:00-14:00"]
    text = ""
    for name in "abc":
        lines = "".join(f"date {each} {draw.choice(hours)}\n" for each in draw.sample(DATE_LINES, 2))
        text += f"time t{name} {{\n{draw.choice(['', 'weekly mtwhf 08:00-16:00'])}\n{lines}}}\n"
    text += "src room {\nip 10.0.0.1\nwithin ta\n}\nsrc all-rooms {\nip 10.0.0.0/24\n}\n"
    text += "dest games {\ndomainlist games\noutside tb\n}\ndest chat {\ndomainlist chat\n}\n"
    text += "acl {\nroom {\npass chat none\n}\nall-rooms within tc {\npass !games !chat all\n} else {\n"
    text += "pass !games all\n}\ndefault {\npass none\nredirect http://blocked.example/\n}\n}"
    switch = Switch(tmp_path, text, {"games": "games.example\n", "chat": "chat.example\n"})
    visits = [
        (MONDAY + day * 86400 + hour * 3600 + 10, f"10.0.0.{number}", f"http://{host}.example/", "-")
        for day, hour, number, host in product(DAYS_ON, (0, 9, 11, 13), (1, 2), ("games", "chat", "news"))
    ]
    pairs = zip(visits, switch.squidguard_blocks(visits), switch.verdictd_blocks(visits), strict=True)
    assert [visit for visit, before, now in pairs if before != now] == [], switch.text
    assert not any("`date" in note for note in switch.notes)
    assert not any("never active" in warning for warning in switch.policy.warnings)
