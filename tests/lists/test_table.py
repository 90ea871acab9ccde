"""The hashed table against a plain statement of what an entry covers."""

from ipaddress import IPv4Address, ip_network

from hypothesis import given, settings
from hypothesis import strategies as st

from verdictd.lists.compiler import TableBuilder
from verdictd.lists.entries import parse_entry
from verdictd.lists.table import Lookup
from verdictd.urls.canonical import parse_url

hosts = st.lists(st.sampled_from(["www", "a", "ba"]), max_size=2).map(
    lambda labels: ".".join([*labels, "a.example"])
)
places = st.tuples(
    hosts,
    st.sampled_from([None, None, 80, 8080]),
    st.lists(st.sampled_from(["x", "X", "xy"]), max_size=2),
    st.lists(st.sampled_from(["p=1", "p=2", "q=1", "r="]), max_size=3),
)


def spelt(place):
    host, port, segments, parameters = place
    return f"{host}{f':{port}' if port else ''}/{'/'.join(segments)}?{'&'.join(parameters)}"


def covers(entry, url):
    return (
        (url[0] == entry[0] or url[0].endswith(f".{entry[0]}") or f"www.{url[0]}" == entry[0])
        and entry[1] in (None, url[1] or 80)
        and [s.lower() for s in url[2][: len(entry[2])]] == [s.lower() for s in entry[2]]
        and set(entry[3]) <= set(url[3])
    )


def found(entries, urls):
    builder = TableBuilder()
    for position, text in enumerate(entries):
        builder.add(parse_entry(text), position)
    table = builder.build(range(len(entries)))
    matches = table.find(Lookup([parse_url(url) for url in urls], table.prefix_lengths, False))
    return [{match.position for match in matches.get(number, ())} for number in range(len(urls))]


@settings(max_examples=300)
@given(st.lists(places, max_size=12), st.lists(places, max_size=12))
def test_names_ports_paths_and_parameters(entries, urls):
    expected = [{number for number, entry in enumerate(entries) if covers(entry, url)} for url in urls]
    assert found(list(map(spelt, entries)), list(map(spelt, urls))) == expected


addresses = st.integers(0xC0000200, 0xC00002FF)


@given(st.lists(st.tuples(addresses, st.integers(22, 32)), max_size=6), addresses)
def test_ranges_cover_every_spelling(ranges, number):
    networks, address = [ip_network(each, strict=False) for each in ranges], IPv4Address(number)
    octal = ".".join(f"0{part:o}" for part in address.packed)
    spellings = [str(address), str(number), hex(number), octal, f"[::ffff:{address}]", f"{address}."]
    expected = {position for position, network in enumerate(networks) if address in network}
    assert found(list(map(str, networks)), [f"http://{each}/" for each in spellings]) == [expected] * 6


def test_padding_hides_nothing():
    urls = ["a." * 900 + "lure.example", "files.example/bad" + "/x" * 30000]
    urls.append("video.example/watch?" + "&".join(f"p{n}=1" for n in range(6000)) + "&v=1")
    assert found(["lure.example", "files.example/bad", "video.example/watch?v=1"], urls) == [{0}, {1}, {2}]
