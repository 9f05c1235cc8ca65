"""A chat endpoint on loopback. Its model `pN` gets N percent of the sums right, and any other is a judge."""

import contextlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NEVER = object()
"""From `interfere`: send no answer, and add the request to `hung_up` once the caller has left."""


def completion(text):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {
        "model": "mock",
        "choices": [choice],
        "usage": {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9},
    }


def number_in(body) -> int:
    return int(re.findall(r"(\d+) plus one", body["messages"][-1]["content"])[-1])


def verdict_on(body, verdict=None):
    """A judge's answer, which passes a right sum or gives it the highest mark."""
    asked = body["messages"][1]["content"]
    line, low, high = re.findall(r'"(VERDICT \d+:)" and then (?:a mark from (\S+) to (\d+))?', asked)[-1]
    is_right = f"Answer: {int(re.findall(r'([0-9]+) plus one', asked)[0]) + 1}\n" in asked
    return completion(
        f"I checked the sum.\n{line} {verdict or (high or 'PASS' if is_right else low or 'FAIL')}"
    )


def reply_to(body):
    if not re.fullmatch(r"p\d+", body["model"]):
        return verdict_on(body)
    number = number_in(body)
    return completion(f"Adding 1 to {number}... Answer: {number + (number % 100 < int(body['model'][1:]))}")


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        about = {"key": self.headers["authorization"], "api-key": self.headers["api-key"], "path": self.path}
        self.server.seen.append({**body, **about, "at": time.monotonic()})
        if (instead := self.server.interfere(body)) is NEVER:
            with contextlib.suppress(ConnectionError):
                self.rfile.read(1)
            self.server.hung_up.append(body)
            return
        status, headers, answer = instead or (200, {}, reply_to(body))
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())


@contextlib.contextmanager
def chat_mock():
    """`seen` lists the requests. `interfere(body)` may give a status, headers and an answer instead."""
    with _Server(("127.0.0.1", 0), _Handler) as mock:
        mock.seen, mock.hung_up, mock.interfere = [], [], lambda body: None
        mock.url = f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield mock
        finally:
            mock.shutdown()
