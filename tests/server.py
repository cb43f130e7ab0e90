"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(content, finish_reason="stop", **more):
    choice = {
        "message": {"role": "assistant", "content": content, **more},
        "finish_reason": finish_reason,
    }
    return 200, {}, {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def failure(status, message="No.", headers=None, **details):
    return status, headers or {}, {"error": {"message": message, **details}}


def asked(request):
    """The user's text."""
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(
                {**request, "path": self.path, "key": self.headers["Authorization"]}
            )
            server.headers.append(dict(self.headers))
            server.running += 1
            server.most_at_once = max(server.most_at_once, server.running)
        reply = server.script(request)
        with server.lock:
            server.running -= 1
        status, headers, body = answer(reply) if isinstance(reply, str) else reply
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):  # the test may have killed the client
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass


@contextmanager
def scripted(script):
    """`script` takes a request, and gives a text or (status, headers, body)."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.script, server.requests, server.lock = script, [], threading.Lock()
        server.headers = []
        server.running = server.most_at_once = 0
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.options = ["--endpoint", server.url, "--model", "scripted"]
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
