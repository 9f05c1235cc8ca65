"""`examples/swebench_wave.py`, with stand-ins for the agent and for SWE-bench's harness."""

import json
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "swebench_wave.py"


def test_a_baseline_never_takes_the_models_patches(tmp_path, monkeypatch):
    agents = []

    def stand_in(words, check):
        def value(flag):
            return words[words.index(flag) + 1]

        if words[0] == "mini-extra":
            agents.append(value("--model"))
            (folder := value("--output") / "a-1").mkdir(parents=True)
            (folder / "a-1.traj.json").write_text(json.dumps({"info": {"exit_status": "Submitted"}}))
            (value("--output") / "preds.json").write_text(json.dumps(["a-1"] * (agents[-1] == "x/good")))
        else:
            report = {"resolved_ids": json.loads(value("--predictions_path").read_text())}
            (value("--report_dir") / f"m.{value('--run_id')}.json").write_text(json.dumps(report))

    monkeypatch.setattr("subprocess.run", stand_in)
    (ids := tmp_path / "ids.txt").write_text("a-1\n")
    scores = []
    for number, model in enumerate(["x/good", "x/bad", "x/good"]):
        (job := tmp_path / f"wave-1.{number}").mkdir()
        monkeypatch.setattr("sys.argv", ["", str(ids), str(job / "results"), model])
        runpy.run_path(str(EXAMPLE))
        scores.append(json.loads((job / "results").read_text())["score"])
    assert scores == [True, False, True] and agents == ["x/good", "x/bad"]
