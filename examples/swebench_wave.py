"""One wave of SWE-bench Verified: mini-swe-agent writes the patches, and SWE-bench's harness tests them.

faqserve run command --bank swebench-verified --model MODEL --width 0.08 -- \
    python swebench_wave.py {ids} {results} {model}

Any further arguments go to `mini-extra swebench`.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

# After any other ending, such as an outage of the API, the patch is empty and would pass for a wrong one.
OWN_ENDINGS = {
    "Submitted",
    "LimitsExceeded",
    "TimeExceeded",
    "RepeatedFormatError",
    "ContextWindowExceededError",
}

ids_file, results, model, *further = sys.argv[1:]
ids, job = Path(ids_file).read_text().split(), Path(results).parent
# All of a model's waves share this folder, so a patch is never paid for twice, even after a kill.
patches = job.parent / "patches" / quote(model, safe="")


def info_of(id):
    trajectory = patches / id / f"{id}.traj.json"
    return json.loads(trajectory.read_text())["info"] if trajectory.exists() else {}


if todo := [id for id in ids if info_of(id).get("exit_status") not in OWN_ENDINGS]:
    agent = ["mini-extra", "swebench", "--subset", "verified", "--split", "test", "--model", model]
    only = "|".join(f"{re.escape(id)}$" for id in todo)
    subprocess.run([*agent, "--output", patches, "--filter", only, "--redo-existing", *further], check=True)

# The harness reuses its verdicts within one run id.
run_id = f"{job.parent.name}-{job.name}"
harness = [sys.executable, "-m", "swebench.harness.run_evaluation", "--run_id", run_id, "--report_dir", job]
harness += ["--dataset_name", "SWE-bench/SWE-bench_Verified", "--predictions_path", patches / "preds.json"]
subprocess.run([*harness, "--instance_ids", *ids], check=True)
report = json.loads(next(job.glob(f"*.{run_id}.json")).read_text())

with Path(results).open("w") as file:
    for id in ids:
        info = info_of(id)
        line = {"id": id, "cost": info.get("model_stats", {}).get("instance_cost")}
        if info.get("exit_status") not in OWN_ENDINGS:
            line |= {"failed": True, "error": info.get("exit_status")}
        elif id in report.get("infra_failure_ids", ()):
            # The patch is tested again, and its cost comes with that verdict.
            line |= {"failed": True, "error": "its tests could not be run", "cost": None}
        else:
            line["score"] = id in report["resolved_ids"]
        print(json.dumps(line), file=file)
