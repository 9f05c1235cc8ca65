"""The resident memory of a server and of its child processes, on the largest requests. Linux only.

All the tables are simulated. Each case has a new server, so that its peak is that case's alone.
"""

import argparse
import io
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.serving import serving
from faqserve_client import Client


def wide_csv(models, questions):
    random = np.random.default_rng(0)
    chances, cells = random.random(questions), np.full(2 * questions, ord(","), np.uint8)
    lines = [",".join(["model", *(f"q{number}" for number in range(questions))]).encode()]
    for model in range(models):
        cells[1::2] = ord("0") + (random.random(questions) < chances)
        lines.append(b"m%d%b" % (model, cells.tobytes()))
    return b"\n".join(lines)


def upload(url, method, path, content, field="history"):
    files = {field: ("table.csv", io.BytesIO(content))}
    return httpx.request(method, f"{url}/v1/{path}", files=files, timeout=1000, trust_env=False).status_code


def nothing(url):
    return "at rest"


def very_wide(url):
    return f"preview of 2 × 249,998: {upload(url, 'POST', 'previews/bank', wide_csv(2, 249_998))}"


def paper_size(url):
    with Client(url) as client:
        client.add_bank("large", ("table.csv", wide_csv(2200, 12_032)))
        client.evaluate("large", "new", lambda question: len(question.id) % 2, budget=300, progress=False)
    return "2,200 × 12,032: upload, fit and a session"


def most_cells(url):
    status = upload(url, "PUT", "banks/largest", wide_csv(10_000, 19_900))
    rows = httpx.get(f"{url}/v1/banks/largest/rows", timeout=1000, trust_env=False).status_code
    return f"10,000 × 19,900: upload {status}, rows {rows}, no fit"


def most_bytes(url):
    content = b"model,question,score,note\n" + b"".join(
        b"m,q%d,1,%b\n" % (number, b"x" * 100_000) for number in range(10_700)
    )
    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(lambda _: upload(url, "POST", "previews/table", content, "data"), range(4)))
    return f"four previews of {len(content) >> 20:,} MiB at once: {statuses}"


def most_values(url):
    hints = ",".join(f'"{number:026}":0.5' for number in range(1_990_000))
    body = f'{{"bank": "none", "model": "m", "hints": {{{hints}}}}}'.encode()

    def send(_):
        return httpx.post(f"{url}/v1/sessions", content=body, timeout=1000, trust_env=False).status_code

    with ThreadPoolExecutor(4) as pool:
        return f"four JSON bodies of {len(body) >> 20} MiB at once: {list(pool.map(send, range(4)))}"


CASES = {
    case.__name__: case for case in (nothing, very_wide, paper_size, most_cells, most_bytes, most_values)
}


def peak_mib(process):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) >> 10 if found else 0


def measure(case, folder):
    workers = "0" if case is most_cells else "1"
    options = ["-m", "faqserve", "serve", "--data", folder / "data", "--job-workers", workers]
    with serving(folder / "log", *options) as server:
        children, done = {}, threading.Event()

        def watch():
            while not done.wait(0.05):
                for child in server.process.children():
                    with suppress(psutil.Error, OSError):
                        # Until it starts its own program, a child shows its parent's memory.
                        if "serve" not in child.cmdline():
                            children[child.pid] = max(children.get(child.pid, 0), peak_mib(child))

        threading.Thread(target=watch, daemon=True).start()
        said = case(server.url)
        done.set()
        time.sleep(2)
        after = server.process.memory_info().rss >> 20
        print(
            f"| {said} | {peak_mib(server.process):,} | {after:,} | {list(children.values())} |", flush=True
        )


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all if left out")
    print("| Case | Server's peak, MiB | Afterwards | Each child's peak |")
    for name in options.parse_args().cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            measure(CASES[name], Path(folder))


if __name__ == "__main__":
    main()
