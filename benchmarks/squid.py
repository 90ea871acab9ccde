"""Requests through a real Squid: the shipped squid.conf with our helper, against squidGuard in its place.

Squid, its helpers and the daemon share one core; wrk and the origin have the other. Squid sends every
request to the loopback origin.
"""

import random
import re
from contextlib import ExitStack
from itertools import accumulate
from statistics import median

import psutil

from benchmarks.measuring import CLIENT_CORE, SERVER_CORE, Row, daemon_on, on_cores, wrk
from benchmarks.workload import POPULAR_URLS
from tests.support.needs import ROOT, free_port, program
from tests.support.proxies import Nginx, Squid
from tests.support.web import Client

_ROUNDS, _SECONDS, _CONNECTIONS = 3, 4, 32
#: Squid's own default.
_CHILDREN = 20
#: One URL in this many is harmful. A refusal spares Squid the fetch, so many would flatter a filter.
_HARMFUL_EVERY = 50
_PLAIN_URL = re.compile(r"https://[a-z0-9][a-z0-9.-]*(/[\w./?=&-]{0,1000})?", re.A)
#: Squid looks each host up even so, on loopback, where nobody answers. Left to pile up, those look-ups would
#: cost it more than either filter, and hide the difference.
_TO_ORIGIN = """
cache_peer 127.0.0.1 parent {port} 0 no-query no-digest no-netdb-exchange
never_direct allow all
cache deny all
dns_timeout 20 milliseconds
dns_retransmit_interval 20 milliseconds
ipcache_size 500000
"""


def squid(workload):
    pages_port = free_port()
    with ExitStack() as stack:
        with on_cores(CLIENT_CORE):
            origin = stack.enter_context(Nginx())
            origin.start(
                f"keepalive_requests 1000000; server {{ listen 127.0.0.1:{origin.port}; return 200 ok; }}"
            )
        to_origin = _TO_ORIGIN.format(port=origin.port)
        options = workload.policy_text, "--pages-listen", f"127.0.0.1:{pages_port}"
        daemon = stack.enter_context(daemon_on([SERVER_CORE], workload.folder / "squid", *options))
        ours, peer = stack.enter_context(Squid()), stack.enter_context(Squid())
        with on_cores(SERVER_CORE):
            ours.start_shipped("squid.conf", {8470: daemon.port, 8471: pages_port}, {}, extra=to_origin)
            peer.start(_with_squidguard(peer, workload) + to_origin, {})
        with workload.large_list.open() as hosts:
            listed = f"http://{hosts.readline().strip()}/"
        for proxy in (ours, peer):
            assert Client(proxy.port, is_proxy=True).get(listed).status == 302, proxy.log

        sides = (ours, [ours.process, daemon.process]), (peer, [peer.process])
        for words, urls in _traffic(workload).items():
            path = workload.folder / "through-squid.txt"
            path.write_text("".join(f"{url}\n" for url in urls))
            rounds = [[_load(proxy, path, processes) for proxy, processes in sides] for _ in range(_ROUNDS)]
            (rate, cost), (peer_rate, peer_cost) = (
                map(median, zip(*side, strict=True)) for side in zip(*rounds, strict=True)
            )
            work = f"Through Squid, {words} URLs, 5 M entries"
            yield Row(work, f"{rate:,.0f}/s", f"squidGuard {peer_rate:,.0f}/s", rate / peer_rate)
            yield Row(
                "The same, CPU a request",
                f"{cost:.0f} µs",
                f"squidGuard {peer_cost:.0f} µs",
                peer_cost / cost,
            )


def _with_squidguard(proxy, workload):
    """The shipped file, with the verdictd part taken out and squidGuard put in."""
    workload.compile_for_squidguard()
    workload.folder.chmod(0o755)  # Squid may run it as another user
    workload.large_list.with_suffix(".db").chmod(0o666)
    rules = "acl {\n default {\n  pass !bad all\n  redirect 302:http://127.0.0.1/blocked\n }\n}\n"
    places = f"dbhome {workload.folder}\nlogdir {proxy.folder}\ndest bad {{\n domainlist list/domains\n}}\n"
    config = re.sub(
        r"(?s)# ---- verdictd: .*to here ----", "", (ROOT / "integrations/squid/squid.conf").read_text()
    )
    config = config.replace("3128", f"127.0.0.1:{proxy.port}").replace("/var/spool/squid", str(proxy.folder))
    return (
        config.replace("10.0.0.0/8", "127.0.0.0/8")
        + f"url_rewrite_program {program('squidGuard')} -c {proxy.write('squidGuard.conf', places + rules)}\n"
        + f"url_rewrite_children {_CHILDREN} startup={_CHILDREN} queue-size=4096\n"
    )


def _traffic(workload):
    rows = [(url, harmful) for url, harmful in workload.labelled if _PLAIN_URL.fullmatch(url)]
    good, bad = (
        [url.replace("s", "", 1) for url, harmful in rows if harmful == side] for side in (False, True)
    )
    distinct = [(good if n % _HARMFUL_EVERY else bad)[n - 1] for n in range(1, POPULAR_URLS + 1)]
    shares = list(accumulate(1 / rank for rank in range(1, len(distinct) + 1)))
    browsing = random.Random(1).choices(distinct, cum_weights=shares, k=len(distinct))
    return {"browsing-like": browsing, "distinct": distinct}


def _load(proxy, urls_file, processes):
    """Requests a second, and the microseconds of CPU that each cost those processes and their children."""
    before = _cpu_seconds(processes)
    load = wrk(proxy.url, urls_file, connections=_CONNECTIONS, seconds=_SECONDS, kind="proxied")
    assert not load.refused, f"{load.refused} requests through Squid failed"
    return load.rate, (_cpu_seconds(processes) - before) / load.requests * 1e6


def _cpu_seconds(processes):
    parents = [psutil.Process(process.pid) for process in processes]
    return sum(sum(each.cpu_times()[:2]) for parent in parents for each in (parent, *parent.children(True)))
