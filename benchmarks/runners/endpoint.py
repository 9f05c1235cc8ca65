"""A chat endpoint that replays one model's real GSM8K row, and counts the calls that it is sent.

A question takes lognormal(0.7) times the median, twice that if its answer is wrong, and at most 12 medians.
"""

import asyncio
import json
import math
import multiprocessing
import random
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import httpx

_SPREAD, _LONGEST = 0.7, 12


@dataclass(frozen=True)
class Behaviour:
    right: list[bool]
    """By question."""
    median: float
    seed: int = 0
    slots: int | None = None
    """How many calls it works on at once. The others wait in a queue."""
    refuses: bool = False
    """Whether the others get a 429 instead."""


class _Model:
    def __init__(self, questions):
        self._questions = questions
        self._by_first_line = {}
        for place, question in enumerate(questions):
            self._by_first_line[question["text"].splitlines()[0].strip()] = place
        assert len(self._by_first_line) == len(questions)

    def reset(self, behaviour):
        self.behaviour, draw = behaviour, random.Random(behaviour.seed).gauss
        self._seconds = [
            behaviour.median * min(math.exp(draw(0, _SPREAD)) * (2 - right), _LONGEST)
            for right in behaviour.right
        ]
        self.working, self.queue = 0, deque()
        self.counts = {"calls": 0, "refused": 0, "hung_up": 0, "peak": 0, "first": None, "last": None}

    def reply_to(self, body):
        """The text, in the forms of all three harnesses, and the seconds that it takes."""
        lines = body["messages"][-1]["content"].splitlines()
        found = (self._by_first_line.get(line.removeprefix("Question:").strip()) for line in lines)
        place = next(place for place in found if place is not None)
        number = int(self._questions[place]["answer"].replace(",", "")) + (not self.behaviour.right[place])
        return f"#### {number}\nANSWER: {number}", self._seconds[place]


class _Connection(asyncio.Protocol):
    def __init__(self, model):
        self._model, self._received, self._timer, self._call = model, b"", None, None

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._received += data
        head, found, body = self._received.partition(b"\r\n\r\n")
        if not found or len(body) < int(head.lower().split(b"content-length:")[1].split()[0]):
            return
        self._received = b""
        if b"/reset" in head:
            self._send(200, self._model.reset(Behaviour(**json.loads(body))))
        elif b"/counts" in head:
            self._send(200, self._model.counts)
        else:
            self._take_call(json.loads(body))

    def _take_call(self, body):
        model, counts = self._model, self._model.counts
        if model.working == model.behaviour.slots and model.behaviour.refuses:
            counts["refused"] += 1
            self._send(429, {"error": {"message": "Too many requests"}})
            return
        self._call = model.reply_to(body)
        model.queue.append(self)
        counts["calls"] += 1
        counts["first"] = counts["first"] or time.time()
        counts["peak"] = max(counts["peak"], model.working + len(model.queue))
        self._take_turns()

    def _take_turns(self):
        model = self._model
        while model.queue and model.working != model.behaviour.slots:
            model.working += 1
            waiting = model.queue.popleft()
            waiting._timer = asyncio.get_running_loop().call_later(waiting._call[1], waiting._answer)

    def _answer(self):
        message = {"role": "assistant", "content": self._call[0]}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        self._send(200, {"id": "1", "model": "replay", "choices": choices, "usage": usage})
        self._end_call()

    def connection_lost(self, _):
        if self._call is not None:
            self._model.counts["hung_up"] += 1
            self._end_call()

    def _end_call(self):
        if self._timer is None:
            self._model.queue.remove(self)
        else:
            self._timer.cancel()
            self._model.working -= 1
        self._timer = self._call = None
        self._model.counts["last"] = time.time()
        self._take_turns()

    def _send(self, status, answer):
        body = json.dumps(answer).encode()
        head = f"HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        self._transport.write(head.encode() + body)


def _serve(questions, ports):
    async def serve():
        model, loop = _Model(questions), asyncio.get_running_loop()
        server = await loop.create_server(lambda: _Connection(model), "127.0.0.1", 0, backlog=2048)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(serve())


@dataclass(frozen=True)
class Endpoint:
    url: str

    def reset(self, behaviour):
        httpx.post(f"{self.url}/reset", json=asdict(behaviour), trust_env=False).raise_for_status()

    def counts(self):
        """`calls` are those that it accepted. `first` and `last` are when one began and one ended."""
        return httpx.post(f"{self.url}/counts", json={}, trust_env=False).json()


@contextmanager
def replaying(questions):
    """Gives an `Endpoint`, which runs in a process of its own."""
    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    process = context.Process(target=_serve, args=(questions, ports), daemon=True)
    process.start()
    try:
        yield Endpoint(f"http://127.0.0.1:{ports.get(timeout=120)}/v1")
    finally:
        process.kill()
