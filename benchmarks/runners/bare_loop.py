"""The least that asks an endpoint a file's first questions: `bare_loop.py FILE URL IN_FLIGHT COUNT`.

Each thread has a client of its own, since one shared httpx client is several times slower at 256 in flight.
"""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx


def main(path, url, in_flight, count):
    questions = list(map(json.loads, Path(path).read_text().splitlines()))[: int(count)]
    own, tls = threading.local(), httpx.create_ssl_context()

    def score(question):
        if not hasattr(own, "client"):
            own.client = httpx.Client(verify=tls, timeout=None)
        body = {"model": "replay", "messages": [{"role": "user", "content": question["text"]}]}
        reply = own.client.post(f"{url}/chat/completions", json=body).json()["choices"][0]["message"]
        return reply["content"].split()[-1] == question["answer"].replace(",", "")

    with ThreadPoolExecutor(int(in_flight)) as threads:
        print(sum(threads.map(score, questions)) / len(questions))


if __name__ == "__main__":
    main(*sys.argv[1:])
