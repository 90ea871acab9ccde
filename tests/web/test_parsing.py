import pytest

from verdictd.web.parsing import RequestReader

POST = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n"
CHUNKED = b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"


def read(*pieces):
    reader, requests = RequestReader(), []
    for piece in pieces:
        for start in range(0, len(piece), 8192):
            if not reader.refusal:
                reader.feed(piece[start : start + 8192])
        while reader.requests and reader.requests[0] is not reader.unfinished:
            requests.append(reader.requests.popleft())
    return requests, reader.refusal and reader.refusal.status


def test_a_head_that_comes_again_is_not_parsed_again():
    (first, second), _ = read(POST + b"ab", POST + b"cd")
    assert (first.body, second.body) == (b"ab", b"cd")
    assert second.headers is first.headers


def test_a_known_request_inside_another_is_not_taken_for_one():
    known = POST + b"ab"
    outer = POST.replace(b"2", b"%d" % len(known))
    assert [each.body for each in read(known, outer, known)[0]] == [b"ab", known]
    assert read(known + b"GET /a HTTP/1.0\r\nA: ", known)[0][1].target == b"/a"


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (b"BREW / HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\n\r\n", 400),
        (POST.replace(b"2", b"+2"), 400),
        (POST.replace(b"Length:", b"Length :"), 400),
        (CHUNKED.replace(b"chunked", b"gzip") + b"ab", 400),
        (CHUNKED + b"1;a\nb\r\na\r\n0\r\n\r\n", 400),
        (b"GET / HTTP/1.0\r\n" + b"A: 1\r\n" * 200, 400),
        (b"GET / HTTP/1.0\r\n" + b"".join(b"A%d: 1\r\n" % n for n in range(200)), 400),
        (b"GET / HTTP/1.0\r\nA: " + b"a" * 140_000 + b"\r\n\r\n", 414),
        (b"GET / HTTP/1.0\r\nA: " + b"a" * 2**21, 414),
        (CHUNKED + b"0\r\nA: " + b"a" * 2**21, 414),
    ],
    ids=range(13),
)
def test_what_is_refused_spares_the_request_before_it(data, status):
    requests, refusal = read(POST + b"ab" + data)
    assert ([each.body for each in requests], refusal) == ([b"ab"], status)
