"""A local HTTP file server with configurable failures."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class FileHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_file_headers()

    def do_GET(self):
        self.wfile.write(self.send_file_headers()[: self.server.max_response_bytes])

    def send_file_headers(self):
        """Send the status and the headers, and return the body."""
        server = self.server
        server.requests.append(self.path)
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.supports_ranges else 0
        server.offsets.append(offset)
        content, headers = server.files.get(self.path, b""), dict(server.extra_headers)
        if server.failures:
            (status, headers), content = server.failures.pop(0), b""
        elif not content:
            status = 404
        else:
            status = 416 if offset >= len(content) else 206 if offset else 200
            headers["ETag"] = hashlib.sha256(content).hexdigest()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content[offset:])}).items():
            self.send_header(name, value)
        self.end_headers()
        return content[offset:]

    def log_message(self, *_):
        pass


@contextmanager
def serve_files(ssl_context=None):
    with HTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.files, server.requests, server.offsets = {}, [], []
        server.failures, server.extra_headers = [], {}  # A failure is (status, headers).
        server.max_response_bytes, server.supports_ranges = None, True
        server.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{server.server_port}"
        if ssl_context:
            server.socket = ssl_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def publish_model(server, model_id, commit, directory):
    """Serve the files in `directory` as the latest commit of a Hugging Face hub model."""
    server.extra_headers = {"X-Repo-Commit": commit}
    for path in directory.iterdir():
        for revision in ("main", commit):
            server.files[f"/{model_id}/resolve/{revision}/{path.name}"] = path.read_bytes()
