"""slow_web.py FOLDER: serves /SECONDS/PATH from the folder on loopback, after that delay."""

import http.server
import re
import sys
import time
from pathlib import Path


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        _, delay, name = self.path.split("/", 2)
        time.sleep(float(delay))
        path = Path(sys.argv[1], name)
        if not path.is_file():
            return self.answer(404, {"Content-Length": 0})
        info = path.stat()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        first, last = map(int, wanted.groups()) if wanted else (0, info.st_size)
        last = min(last, info.st_size - 1)
        headers = {"Content-Length": last + 1 - first, "ETag": f'"{info.st_mtime_ns}"'}
        if wanted:
            headers["Content-Range"] = f"bytes {first}-{last}/{info.st_size}"
        self.answer(206 if wanted else 200, headers)
        with path.open("rb") as file:
            return self.connection.sendfile(file, first, last + 1 - first)

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
