"""Serves a folder on loopback, as a web server or an S3 bucket would, with faults on request."""

import contextlib
import hashlib
import http.server
import re
import ssl
import threading
import urllib.parse
from xml.sax.saxutils import escape


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        self.key = urllib.parse.unquote(url.path).removeprefix("/bucket/")
        self.server.requests.append((self.key, self.headers))
        # It may wait or change files. It gives a status, the name of a fault, or None.
        self.fault = self.server.fault(self)
        with contextlib.suppress(ConnectionError):
            if isinstance(self.fault, int):
                self.answer(self.fault, b"", Location=self.server.location)
            elif url.query:
                self.list(dict(urllib.parse.parse_qsl(url.query)))
            else:
                self.send_object(self.server.folder / self.key)

    def list(self, query):
        prefix, start = query.get("prefix", ""), int(query.get("continuation-token", 0))
        paths = sorted((self.server.folder / prefix).glob("*"))
        # Pages of two.
        body = "".join(
            f"<CommonPrefixes><Prefix>{escape(prefix + path.name)}/</Prefix></CommonPrefixes>"
            if path.is_dir()
            else f"<Contents><Key>{escape(prefix + path.name)}</Key></Contents>"
            for path in paths[start : start + 2]
        )
        body += f"<IsTruncated>{str(start + 2 < len(paths)).lower()}</IsTruncated>"
        body += f"<NextContinuationToken>{start + 2}</NextContinuationToken>"
        self.answer(200, f"<ListBucketResult>{body}</ListBucketResult>".encode())

    def send_object(self, path):
        if not path.is_file():
            return self.answer(self.server.absent, b"")
        data = path.read_bytes()
        headers = {"ETag": f'"{hashlib.md5(data).hexdigest()}"'}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if self.fault == "ignore" or not wanted:
            return self.answer(200, data, **headers)
        if self.headers["If-Match"] not in (None, headers["ETag"]):
            return self.answer(412, b"")
        first, last = int(wanted[1]), min(int(wanted[2]), len(data) - 1)
        if self.fault == "shift" and first:
            first, last = first - 1, last - 1
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return self.answer(206 if first <= last else 416, data[first : last + 1], **headers)

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = self.fault == "cut"
        self.wfile.write(body[: len(body) // 2] if self.close_connection else body)


class ObjectServer(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.endpoint = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.reset()

    def reset(self):
        self.requests = []
        self.fault = lambda request: None
        self.absent = 404
        self.location = ""

    def handle_error(self, request, client_address):
        """A reader that has given up resets its connection."""


@contextlib.contextmanager
def serving_objects(folder, certificate=None):
    with ObjectServer(folder, certificate) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
