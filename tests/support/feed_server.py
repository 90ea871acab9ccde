"""A feed's server, on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zlib import crc32


class FeedServer:
    """Serves `body` with `status`. `missing` bytes are promised and never sent.

    `headers` are added to the usual ones, and a None among them takes one away. It also serves as a proxy.
    """

    def __init__(self, body):
        self.body, self.status, self.missing, self.answered = body, 200, 0, []
        self.headers, self.asked = {}, []
        feed = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body, status, missing = feed.body, feed.status, feed.missing
                tag = f'"{crc32(body)}"'
                if status == 200 and self.headers["If-None-Match"] == tag:
                    status, body = 304, b""
                self.send_response(status)
                feed.asked.append((self.path, self.headers))
                for name, value in (
                    {"ETag": tag, "Content-Length": len(body) + missing} | feed.headers
                ).items():
                    if value is not None:
                        self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)
                feed.answered.append(status)

            def do_CONNECT(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/list?key=secret"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
