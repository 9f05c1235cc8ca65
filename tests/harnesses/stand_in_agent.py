"""A program that stands in for an agent: `stand_in_agent.py IDS RESULTS WAVE [FORM]`.

`agent.json` in the working folder has each question's score and cost, and may list faults. Each is used once.
Every question that is worked on is added to `paid.txt`.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

ids_file, results, wave, *form = sys.argv[1:]
plan = json.loads(Path("agent.json").read_text())
ids = Path(ids_file).read_text(encoding="utf-8").splitlines()
fault = plan.get("faults", {}).pop(wave, None) or plan.get("always")
Path("agent.json").write_text(json.dumps(plan))
with Path("starts.txt").open("a") as starts:
    print(wave, len(ids), file=starts)


def work(id):
    with Path("paid.txt").open("a", encoding="utf-8") as paid:
        print(id, file=paid)
    return {"id": id, "score": plan["scores"][id], "cost": plan.get("costs", {}).get(id, 0.5)}


if fault == "silent":
    sys.exit(0)
if form == ["swebench"]:
    lists = {"resolved": [], "unresolved": [], "empty_patch": [], "error": []}
    for id in ids:
        lists["resolved" if work(id)["score"] else "unresolved"].append(id)
    report = {"total_instances": len(plan["scores"])}
    report |= {f"{name}_instances": len(found) for name, found in lists.items()}
    report |= {f"{name}_ids": found for name, found in lists.items()}
    Path(results).mkdir()
    Path(results, "preds.json").write_text("{}")
    Path(results, f"agent.wave-{wave}.json").write_text(json.dumps(report, indent=4))
    sys.exit(0)
if form == ["csv"]:
    rows = [f"{line['id']};{('no', 'yes')[line['score']]};{line['cost']}\n" for line in map(work, ids)]
    Path(f"{results}.csv").write_text("".join(["Instance_ID;Resolved;Cost\n", *rows]))
    sys.exit(0)

others = [id for id in plan["scores"] if id not in ids]
ids += {"greedy": others, "one more": others[-1:]}.get(fault, [])
with Path(results).open("w") as file:
    for place, id in enumerate(ids):
        halfway = place == len(ids) // 2
        if id in plan.get("poison", ()) or (halfway and fault == "crash"):
            print('{"id": "half a li', end="", file=file)
            sys.exit(7)
        if halfway and fault in ("kill both", "kill the run"):
            os.kill(os.getppid(), signal.SIGKILL)
            if fault == "kill both":
                os.kill(os.getpid(), signal.SIGKILL)
            # It goes on alone once the next run is there to wait for it.
            while not Path("go on").exists():
                time.sleep(0.05)
        if fault == "omit" and place % 3 == 0:
            continue
        line = work(id)
        if fault == "outage" or (fault == "fail" and halfway):
            line |= {"score": None, "failed": True, "error": "the sandbox broke"}
        if fault == "percent" and halfway:
            line["score"] = 100
        print(json.dumps(line), file=file, flush=True)
