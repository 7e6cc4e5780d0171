"""A loopback HTTP server that answers from a function, and misbehaves on demand."""

import dataclasses
import json
import re
import socket
import ssl
import struct
import threading
import urllib.parse
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .wire import Refusal

OVERSIZED_MIB = 40
GZIP_MAGIC = b"\x1f\x8b"


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    text: str

    @property
    def path(self) -> list[str]:
        return [urllib.parse.unquote(part) for part in urllib.parse.urlsplit(self.target).path.split("/")[1:]]

    @property
    def args(self) -> dict[str, str]:
        return dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.target).query))

    def all(self, name: str) -> list[str]:
        """The values of a parameter that may repeat."""
        return urllib.parse.parse_qs(urllib.parse.urlsplit(self.target).query).get(name, [])

    @property
    def body(self) -> dict:
        return json.loads(self.text or "{}")

    def matches(self, pattern: str) -> bool:
        return re.search(pattern, f"{self.method} {self.target} {self.text}", re.S) is not None


# A refusal, or one of: reset, hang, html, truncated, oversized, lost (carried out, but never answered).
Trouble = Refusal | str


@dataclasses.dataclass
class Fault:
    pattern: str
    trouble: Trouble
    times: int | None


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, answer: Callable[[Request], dict | str | bytes], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.answer, self.closing = answer, threading.Event()
        self.requests: list[Request] = []
        self.faults: list[Fault] = []
        self.chaos: Callable[[], Trouble | None] = lambda: None
        self.crashes: list[str] = []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()
        assert not self.crashes

    def handle_error(self, request, client_address) -> None:
        """A client that goes away mid-request is no error."""

    def fail(self, pattern: str, trouble: Trouble, times: int | None = None) -> None:
        self.faults.append(Fault(pattern, trouble, times))

    def received(self, pattern: str) -> list[Request]:
        return [request for request in self.requests if request.matches(pattern)]

    def trouble_for(self, request: Request) -> Trouble | None:
        for fault in self.faults:
            if fault.times != 0 and request.matches(fault.pattern):
                fault.times = fault.times and fault.times - 1
                return fault.trouble
        return self.chaos()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def _serve(self) -> None:
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, text)
        self.server.requests.append(request)
        match trouble := self.server.trouble_for(request):
            case Refusal():
                self._send(trouble.status, json.dumps(trouble.body()).encode())
            case "html":
                self._send(502, b"<html><title>Bad Gateway</title></html>")
            case "oversized":
                self._send(200, b" " * (OVERSIZED_MIB << 20))
            case "truncated":
                status, body = self._answer(request)
                self._send(status, body, cut=len(body) // 2)
                self.close_connection = True
            case "hang":
                self.server.closing.wait(120)
                self._reset()
            case "lost":
                self._answer(request)
                self._reset()
            case "reset":
                self._reset()
            case None:
                self._send(*self._answer(request))

    def _answer(self, request: Request) -> tuple[int, bytes]:
        # Google's front end does this before any API sees the request.
        if request.method == "POST" and "content-length" not in request.headers:
            return 411, b"<html><title>Error 411 (Length Required)</title></html>"
        try:
            reply = self.server.answer(request)
        except Refusal as refusal:
            return refusal.status, json.dumps(refusal.body()).encode()
        except Exception as error:
            self.server.crashes.append(f"{request.method} {request.target}: {error!r}")
            return 501, b"{}"
        text = json.dumps(reply) if isinstance(reply, dict) else reply
        return 200, text.encode() if isinstance(text, str) else text

    def _send(self, status: int, body: bytes, cut: int | None = None) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        if body.startswith(GZIP_MAGIC):
            self.send_header("content-encoding", "gzip")
        self.send_header("metadata-flavor", "Google")
        self.end_headers()
        self.wfile.write(body[:cut])

    def _reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    do_GET = do_POST = _serve

    def log_message(self, *_) -> None:
        pass
