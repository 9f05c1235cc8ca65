"""The time of each command, route and page, on simulated input of a usual size and of ten times that.

The usual bank has 100 models and 2,000 questions, with 20 finished runs of 300 scores and 10 nightly ones.
The harnesses' runners have `benchmarks.runners`. A route's time is the server's own mean, from `/metrics`.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import httpx
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.adaptive.banks import row
from benchmarks.serving import serving
from faqserve.adaptive.arrays import sigmoid
from faqserve_client import Client

PROGRAM = """import json, sys, zlib
with open(sys.argv[2], "w") as results:
    for id in open(sys.argv[1]).read().split():
        print(json.dumps({"id": id, "score": int(zlib.crc32(id.encode()) % 10 < 7)}), file=results)
"""
ALONE = [
    "--help",
    "run lm-eval --help",
    "catalog",
    "bank inspect history.csv",
    "plan history.csv --width 0.05",
    "backtest history.csv",
    "run command --questions questions.csv --history history.csv --model a --width 0.05 -- {program}",
    "run command --questions questions.csv --model b --width 0.05 -- {program}",
    "compare compare.csv --report compare.html",
    "factorial factorial.csv --score score --fixed model,setting --random prompt",
    "factorial-plan prompts.csv --out plan.csv --factor model=a,b --factor setting=c,d",
    "error-budget budget.csv --score score --item item --facets prompt,judge",
    "dependence prompts.csv --text prompt --successes successes --trials trials",
    "backup backup.db --data served",
    "restore backup.db --data restored",
    "token create someone --data restored",
    "token list --data restored",
    "token revoke someone --data restored",
    "session list --data restored",
]
WITH_A_SERVER = [
    "bank add again history.csv --questions questions.csv",
    *("bank list", "bank show bank", "bank leaderboard bank", "bank export bank bank.faqbank"),
    *("bank export bank bank.csv", "bank retire again q1", "bank delete again --yes"),
    *("session list", "session show {session}", "session watch {session}", "flips {night}", "gate {night}"),
    *("session export {session} --part questions", "session extend {old} --budget 400"),
    *("session stop {old}", "session delete {old}", "study list", "study show {suite}"),
    *("study watch {suite}", "study export {suite} --part questions", "study export {race}"),
    *("start --bank bank --model c --budget 300", "ask {running} --count 100", "job list"),
    "label replies.csv --rubric rubric.txt --sheet sheet.xlsx",
    "prune --keep 5",
]
PAGES = [
    *("sessions", "sessions/{session}", "sessions/{running}", "changes/{night}", "new-session", "studies"),
    *("studies/{suite}", "studies/{race}", "new-suite", "new-race", "labels", "labels/{labels}"),
    *("grade/{labels}", "leaderboard/bank", "scores", "banks", "banks/bank", "series/bank", "catalogue"),
    *("upload", "analyses", "analyses/compare", "jobs", "new-labelling"),
]


def write_inputs(folder, times):
    random, ids = np.random.default_rng(28), [f"q{number}" for number in range(2000 * times)]

    def texts(count):
        return [" ".join(f"w{word}" for word in random.zipf(1.3, 40) % 5000) for _ in range(count)]

    def crossed(file, **levels):
        table = pd.MultiIndex.from_product(map(range, levels.values()), names=list(levels)).to_frame(False)
        effects = sum(random.normal(size=count)[table[name]] for name, count in levels.items())
        table = table.apply(lambda column: column.name[0] + column.astype(str))
        table.assign(score=(effects + random.normal(size=len(table))).round(2)).to_csv(
            folder / file, index=False
        )

    logits = random.normal(size=(100, 4)) @ random.normal(size=(4, len(ids))) + random.normal(0, 2, len(ids))
    history = pd.DataFrame((random.random(logits.shape) < sigmoid(logits)).astype(int), columns=ids)
    history.rename(index="m{}".format).to_csv(folder / "history.csv", index_label="model")
    groups = [f"g{number % 10}" for number in range(len(ids))]
    pd.DataFrame({"id": ids, "group": groups, "text": texts(len(ids))}).to_csv(
        folder / "questions.csv", index=False
    )
    count = 500 * times
    prompts = pd.DataFrame({"id": ids[:count], "prompt": texts(count)})
    prompts.assign(successes=random.integers(0, 11, count), trials=10).to_csv(
        folder / "prompts.csv", index=False
    )
    prompts.assign(reply=texts(count), judge=random.integers(0, 2, count)).to_csv(
        folder / "replies.csv", index=False
    )
    crossed("compare.csv", system=4, seed=3, item=count)
    crossed("factorial.csv", model=3, setting=2, prompt=100 * times)
    crossed("budget.csv", item=100 * times, prompt=4, judge=3)
    (folder / "rubric.txt").write_text("Pass a reply that is right.")
    (folder / "program.py").write_text(PROGRAM)


def answer(model, id):
    return int(crc32(id.encode()) % 10 < 7) ^ (crc32(f"{model} {id}".encode()) % 50 == 0)


def add_runs(client, folder, times):
    """Fill the server, and return the ids that the commands and the pages name."""

    def run(model, **settings):
        session = client.create_session("bank", model, seed=0, **settings)
        while questions := session.ask(500):
            session.tell({one.id: answer(model, one.id) for one in questions})
        return session.id

    def scores(name, questions):
        return [answer(name, one.id) for one in questions]

    for name in ("bank", "other"):
        client.add_bank(name, folder / "history.csv", questions=folder / "questions.csv")
    nights = [run(f"night {number}", reference="last-pass", margin=0.05) for number in range(10 * times)]
    earlier = [run(f"run {number}", budget=300) for number in range(20 * times)]
    ids = {"old": earlier[0], "session": run("long", budget=600 * times)}
    study = {"score_batch": scores, "batch_size": 500, "budget": 600 * times, "seed": 0, "progress": False}
    ids["suite"] = client.evaluate_suite(["bank", "other"], "model", **study).study_id
    ids["race"] = client.select_best("other", list("abcd"), **study).study_id
    return ids | {"night": nights[-1], "running": client.create_session("bank", "open", width=0.02).id}


def commands(folder, lines, ids, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("FAQSERVE_")}
    env |= {"FAQSERVE_CACHE": str(folder / "cache"), **variables}
    program = f"{shlex.quote(sys.executable)} program.py {{ids}} {{results}}"
    for line in lines:
        words, began = shlex.split(line.format(program=program, **ids)), time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-P", "-m", "faqserve", *words],
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            print(f"{line} exited with {done.returncode}:\n{done.stderr[-600:]}", file=sys.stderr)
        else:
            yield f"faqserve {line}", time.perf_counter() - began


def pages(url, ids):
    """From a blank tab until the page's last request has been answered, and nothing is loading."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page, pending = browser.new_page(), set()
        page.on("request", lambda one: "/events" in one.url or pending.add(one))
        for event in ("requestfinished", "requestfailed"):
            page.on(event, pending.discard)
        for address in PAGES:
            page.goto("about:blank")
            pending.clear()
            began = time.perf_counter()
            page.goto(f"{url}/#/{address.format(**ids)}")
            page.locator("h1").wait_for()
            while pending or page.get_by_text("Loading…").count():
                page.wait_for_timeout(10)
            yield f"page {address}", time.perf_counter() - began
        browser.close()


def routes(url, ids, folder):
    """Read every route that can be read. The commands and the pages have used most others."""
    subjects = {"sessions": ids["session"], "studies": ids["suite"], "labellings": ids["labels"]}
    with httpx.Client(base_url=url, trust_env=False, timeout=600) as http:
        subjects |= {"banks": "bank", "jobs": http.get("/v1/jobs").json()["items"][0]["id"]}
        for path, methods in http.get("/openapi.json").json()["paths"].items():
            if "get" in methods and not path.endswith("/events"):
                http.get(re.sub(r"(\w+)/\{\w+\}", lambda found: f"{found[1]}/{subjects[found[1]]}", path))
        table = ("replies.csv", (folder / "replies.csv").read_bytes())
        http.post("/v1/labellings/items", files={"table": table}).raise_for_status()
        families = text_string_to_metric_families(http.get("/metrics").text)
    [samples] = [family.samples for family in families if family.name == "faqserve_request_seconds"]
    totals, counts = (
        {"{method} {route}".format(**one.labels): one.value for one in samples if one.name.endswith(kind)}
        for kind in ("_sum", "_count")
    )
    return {route: total / counts[route] for route, total in sorted(totals.items())}


def measure(folder, times):
    write_inputs(folder, times)
    serve = ("-P", "-m", "faqserve", "serve", "--data", folder / "served")
    with serving(folder / "log", *serve) as server, Client(server.url) as client:
        ids = add_runs(client, folder, times)
        label = [sys.executable, "-P", "-m", "faqserve", "label", "replies.csv", "--rubric", "rubric.txt"]
        label += ["--no-wait", "--json"]
        started = subprocess.run([*label, "--url", server.url], cwd=folder, capture_output=True, check=True)
        ids["labels"] = json.loads(started.stdout)["id"]
        seconds = dict(pages(server.url, ids))
        seconds |= commands(folder, WITH_A_SERVER, ids, FAQSERVE_URL=server.url)
        seconds |= routes(server.url, ids, folder)
    return seconds | dict(commands(folder, ALONE, ids))


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--sizes", type=lambda text: list(map(int, text.split(","))), default=[1, 10])
    sizes, found = options.parse_args().sizes, []
    for times in sizes:
        with TemporaryDirectory() as folder:
            found.append(measure(Path(folder), times))
    row("Seconds", *(f"× {times}" for times in sizes))
    for name in sorted(found[-1], key=found[-1].get, reverse=True):
        row(name, *(f"{one.get(name, np.nan):.3f}" for one in found))


if __name__ == "__main__":
    main()
