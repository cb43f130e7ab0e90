"""A Hugging Face hub on loopback, which serves folders under any names."""

import hashlib
import json
import os
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def commit_of(folder):
    return hashlib.sha1(str(folder).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def _send(self, status, content=b"", **headers):
        with suppress(OSError):  # the client may have given up
            self.send_response(status)
            for name, value in {"Content_Length": len(content), **headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

    def do_GET(self):
        is_api, model, rest = re.fullmatch(
            r"(/api/models)?/([^/]+/[^/]+)(.*)", urlsplit(self.path).path
        ).groups()
        entry = self.server.models.get(model)
        if entry is None:
            return self._send(401, X_Error_Code="RepoNotFound")
        if entry == "gated":
            return self._send(401, X_Error_Code="GatedRepo")
        if entry == "silent":
            return time.sleep(30)
        if isinstance(entry, int):
            return self._send(entry)
        files = {file.name: file for file in entry.iterdir() if file.is_file()}
        commit = commit_of(entry)
        if is_api and rest.startswith("/tree"):
            return self._send(404, X_Error_Code="EntryNotFound")
        if is_api:
            siblings = [{"rfilename": n, "size": file.stat().st_size} for n, file in files.items()]
            return self._send(
                200, json.dumps({"id": model, "sha": commit, "siblings": siblings}).encode()
            )
        if (name := rest.split("/", 3)[-1]) not in files:
            return self._send(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        content = files[name].read_bytes()
        self.server.downloads[model, name] += self.command == "GET"
        return self._send(
            200, content, X_Repo_Commit=commit, ETag=hashlib.sha1(content).hexdigest()
        )

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def loopback_hub(models, home):
    """`models` gives each name a folder, a status, "gated" or "silent". `env` is a new user's."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.models, hub.downloads = models, Counter()
        hub.env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        hub.env |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        hub.env |= {"HF_HOME": str(home / "hub"), "CAPVAR_CACHE": str(home / "capvar")}
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
