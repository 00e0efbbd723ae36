"""An HTTP server on the loopback interface that serves a directory, with fault injection."""

import hashlib
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class FileRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def send_reply(self, status, body=b"", **headers):
        self.server.bytes_sent += len(body)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def send_truncated_reply(self):
        """Send fewer bytes than Content-Length declares, then close the connection."""
        self.send_reply(200, b"half", **{"Content-Length": 100})
        self.close_connection = True

    def do_GET(self):
        key = unquote(urlsplit(self.path).path).lstrip("/")
        self.server.requests.append(key)
        if self.server.intercept(self, key):
            return None
        file = self.server.directory / key
        if not file.is_file():
            return self.send_reply(404)
        content = file.read_bytes()
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        if self.headers["If-None-Match"] == tag:
            return self.send_reply(304)
        if self.server.supports_ranges and self.headers["Range"]:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            span = range(len(content))
            span = span[int(first) : int(last) + 1] if first else span[-int(last) :]
            headers = {"Content-Range": f"bytes {span.start}-{span.stop - 1}/{len(content)}"}
            return self.send_reply(206, content[span.start : span.stop], ETag=tag, **headers)
        return self.send_reply(200, content, ETag=tag)


class LoopbackServer(ThreadingHTTPServer):
    """`requests` lists the requested keys. `intercept(handler, key)` is true if it replied."""

    request_queue_size = 64

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), FileRequestHandler)
        self.directory = Path(directory)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.bytes_sent = 0
        self.supports_ranges = True
        self.intercept = lambda handler, key: False

    def handle_error(self, request, address):
        """Ignore errors: clients close connections deliberately."""


@contextmanager
def serve_directory(directory, certificate=None):
    with LoopbackServer(directory) as server:
        if certificate:
            certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
