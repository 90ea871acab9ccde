"""Steady requests beside whatever else a test does."""

import http.client
import threading
from collections import Counter
from contextlib import contextmanager

import orjson


@contextmanager
def steady_requests(port, url, connections=2):
    """Gives a count of what came back: each verdict, status or exception."""
    outcomes, done, lock = Counter(), threading.Event(), threading.Lock()

    def ask():
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        while not done.wait(0.01):
            try:
                connection.request("POST", "/v1/decide", orjson.dumps({"url": url}))
                reply = connection.getresponse()
                outcome = orjson.loads(reply.read()).get("verdict", reply.status)
            except (OSError, http.client.HTTPException) as error:
                outcome = type(error).__name__
                connection.close()
            with lock:
                outcomes[outcome] += 1
        connection.close()

    threads = [threading.Thread(target=ask) for _ in range(connections)]
    for thread in threads:
        thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        for thread in threads:
            thread.join()
