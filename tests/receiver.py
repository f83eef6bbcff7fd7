"""A local endpoint that alerts are sent to: the shop's webhook, a chat, and a heartbeat monitor."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from standardwebhooks import Webhook

SECRET = "whsec_" + "dGVzdC1zZWNyZXQtZm9yLWFsZXJ0cy0wMTIzNDU2"


class Receiver(ThreadingHTTPServer):
    """`answer` gives the status for a body. Only what was answered 200 is kept."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.events, self.messages, self.beats, self.answer = [], [], 0, lambda _: 200
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {
            "ORDERWATCH_ALERT_URLS": f"json://127.0.0.1:{self.server_port}/chat",
            "ORDERWATCH_ALERT_SECRET": SECRET,
        }

    def handle_error(self, request, client_address):
        """A sender that is killed in mid-request is no news."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.beats += 1
        self._answer(200)

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(raw) if self.path == "/chat" else Webhook(SECRET).verify(raw, dict(self.headers))
        if (status := self.server.answer(body)) == 200:
            (self.server.messages if self.path == "/chat" else self.server.events).append(body)
        self._answer(status)

    def _answer(self, status):
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()
