"""A server that answers as Hugging Face's hub does, with a second one for its large files."""

import hashlib
import http.server
import threading
from pathlib import Path

from tests.examples.programs import ProgramTest

LARGE = 1000


class Handler(http.server.BaseHTTPRequestHandler):
    def reply(self, status: int, headers: dict, content: bytes = b"") -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def do_GET(self) -> None:
        hub = self.server
        hub.requests.append((self.command, self.path, dict(self.headers)))
        owner, model, _, revision, file = self.path[1:].split("/", 4)
        repository = f"{owner}/{model}"
        fault = hub.faults.pop(0) if hub.faults and self.command == "GET" else None
        commit = hub.commit if revision == "main" else revision
        headers = {"X-Repo-Commit": commit}
        if (repository, file) not in hub.files:
            is_known = any(name == repository for name, _ in hub.files)
            cause = "EntryNotFound" if is_known else "RepoNotFound"
            return self.reply(404, headers | {"X-Error-Code": cause})
        content = hub.files[repository, file]
        if hub.store and len(content) >= LARGE:
            headers["X-Linked-Etag"] = f'"{hashlib.sha256(content).hexdigest()}"'
            headers |= {"X-Linked-Size": len(content), "Location": hub.store.url + self.path}
            return self.reply(302, headers | hub.headers)
        git_id = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        headers["ETag"] = f'"{git_id}"'
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if fault != "no ranges" else 0
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        rest = content[start:]
        headers["Content-Length"] = len(rest)
        if isinstance(fault, int):
            return self.reply(fault, {})
        rest = {"cut": rest[: len(rest) // 2], "damaged": rest[::-1]}.get(fault, rest)
        return self.reply(206 if start else 200, headers | hub.headers, rest)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, *_) -> None:
        pass


class Hub(http.server.ThreadingHTTPServer):
    def __init__(self, store: "Hub | None" = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.store, self.commit, self.requests = store, "a" * 40, []
        self.files = store.files if store else {}
        self.faults = []  # Each download takes the next.
        self.headers = {}  # They replace the right ones.
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def publish(self, repository: str, folder: Path) -> None:
        self.files.update({(repository, path.name): path.read_bytes() for path in folder.iterdir()})


class HubTest(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.store = self.enterContext(Hub())
        self.hub = self.enterContext(Hub(self.store))
        self.addCleanup(self.store.shutdown)
        self.addCleanup(self.hub.shutdown)
        self.cache = self.folder / ".cache/huggingface/hub"
        self.variables = {
            "HOME": str(self.folder),
            "BUILD_WORKING_DIRECTORY": str(self.folder),
            "HF_ENDPOINT": self.hub.url + "/",
        }
