"""`--output_path` and `--log_samples`, against what the real lm-eval writes, and reading them back."""

import gzip
import json
import re
import shutil
from statistics import fmean

import pytest

import faqserve
from faqserve.banks.archive import dump_bank
from faqserve.banks.logs.runs import LogChoice
from faqserve.banks.logs.tables import scores_table
from faqserve.banks.reading import inspect_bank
from faqserve_client import InputError, ScoringError
from faqserve_client.harnesses.lm_eval import LmEvalTask
from tests.harnesses.conftest import require, row_scores, scores_of
from tests.harnesses.lm_eval_tasks import full_run, register_scripted, scripted, write_tasks


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("lm_eval")
    write_tasks(made := tmp_path_factory.mktemp("tasks"))
    with pytest.MonkeyPatch.context() as patch:
        # Listing the machine's packages for each log takes seconds.
        for module in ("lm_eval.evaluator", "lm_eval.loggers.utils"):
            patch.setattr(f"{module}.add_env_info", lambda results: results.update(pretty_env_info=""))
        patch.setattr("faqserve_client.harnesses.lm_eval.outputs._BOOTSTRAP_ITERS", 2)
        yield made


@pytest.fixture
def run(server, folder, bank, tmp_path):
    def run(task, model=None, **options):
        given = {"url": server.url, "bank": bank, "name": "scripted", "draw_seed": 0, "progress": False}
        given |= {"output_path": tmp_path / "ours", "log_samples": True, "questions_per_batch": 4}
        adapter = LmEvalTask(task, include_path=folder, filter="flexible" if task == "write" else None)
        return adapter.evaluate(model or scripted(), **given | {"guided": True} | options)

    return run


def names_in(out):
    return sorted(re.sub(r"\d{4}-[-\dT.]+\d", "TIME", str(path.relative_to(out))) for path in out.rglob("*"))


def results_in(out):
    return json.loads(max(out.rglob("results_*.json")).read_text())


def samples_in(out, task):
    return [json.loads(line) for line in max(out.rglob(f"samples_{task}_2*")).read_text().splitlines()]


def unmarked(row):
    return {key: value for key, value in row.items() if key != "faqserve"}


@pytest.mark.parametrize(("task", "subtask"), [("write", "write"), ("outer", "pick")])
def test_a_full_runs_files_are_lm_evals_own(run, folder, tmp_path, task, subtask):
    real, ours = tmp_path / "real", tmp_path / "ours"
    full_run(scripted(), task, folder, real)
    run(task)
    assert names_in(ours) == names_in(real)
    theirs, own = results_in(real), results_in(ours)
    assert own.keys() - {"faqserve"} == theirs.keys() and own["config"].keys() == theirs["config"].keys()
    for part in ("group_subtasks", "versions", "n-shot", "higher_is_better", "n-samples", "task_hashes"):
        assert own[part] == theirs[part], part
    for name, entry in theirs["results"].items():
        assert own["results"][name].keys() == entry.keys()
        means = {key: value for key, value in entry.items() if "_stderr" not in key}
        assert {key: own["results"][name][key] for key in means} == means
    assert list(map(unmarked, samples_in(ours, subtask))) == samples_in(real, subtask)
    assert own["faqserve"]["adaptive"] is False
    choice = {"metric": "exact_match,flexible" if task == "write" else "acc"}
    read, truth = faqserve.read_bank(ours, **choice), faqserve.read_bank(real, **choice)
    assert (read.rows[0].origin, read.settings) == ("file", truth.settings)
    assert row_scores(read) == row_scores(truth)


def test_an_adaptive_run_reports_estimates_and_is_never_read_as_a_mean(run, client, bank, folder, tmp_path):
    ours = tmp_path / "ours"
    full_run(scripted("old"), "write", folder, tmp_path / "old")
    history = faqserve.read_bank(tmp_path / "old", filter="flexible")
    client.add_bank(bank, ("old.faqbank", dump_bank(history)))
    report = run("write", budget=12)
    results, quoted = results_in(ours), report.result.quoted
    entry, mark = results["results"]["write"], results["faqserve"]["subtasks"]["write"]
    plain = fmean(scores_of(client, report.session_id).values())
    assert entry["exact_match,flexible"] == quoted.estimate != pytest.approx(plain, abs=1e-4)
    assert entry["exact_match,last"] == report.result.metrics["exact_match,last"].estimate
    assert "chrf,flexible" not in entry, "it has no estimate, and its plain mean would be biased"
    full_run_error = (quoted.estimate * (1 - quoted.estimate) / 23) ** 0.5
    assert entry["exact_match_stderr,flexible"] > max(full_run_error, (quoted.high - quoted.low) / 2 / 1.96)
    ends = {"estimate": quoted.estimate, "low": quoted.low, "high": quoted.high}
    assert results["faqserve"]["adaptive"] and mark["estimates"]["exact_match,flexible"] == ends
    assert results["n-samples"]["write"] == {"original": 24, "effective": 12}

    alone = tmp_path / "alone"
    alone.mkdir()
    shutil.copy(samples := next(ours.rglob("samples_*")), alone)
    for source in (ours, alone):
        [row] = inspect_bank(source).to_dict()["models"]
        assert (row["origin"], row["mean"], row["complete"]) == ("session", quoted.estimate, False)
        assert row_scores(faqserve.read_bank(source)) == scores_of(client, report.session_id)
        with pytest.raises(faqserve.InputError, match="no fair sample"):
            scores_table(source, LogChoice())

    # This bank has only the chosen questions, so the row has no hole.
    client.add_bank(f"{bank}-chosen", ("chosen.faqbank", dump_bank(faqserve.read_bank(ours))))
    [row] = client.items(f"/v1/banks/{bank}-chosen/rows")
    assert (row["exact"], row["mean"], row["estimate"]) == (None, None, quoted.estimate)
    scored = client.request("POST", f"/v1/banks/{bank}-chosen/rows/score", json={"model": "scripted"})
    assert scored["score"] is None

    (packed := tmp_path / "renamed.jsonl.gz").write_bytes(gzip.compress(samples.read_bytes()))
    with pytest.raises(faqserve.InputError, match="as the harness wrote it"):
        faqserve.read_bank(packed)
    next(ours.rglob("results_*")).write_text(json.dumps(unmarked(results)))
    with pytest.raises(faqserve.InputError, match="a session chose"):
        faqserve.read_bank(ours, metric="exact_match,flexible")


def test_a_group_has_the_sessions_estimate_and_each_subtask_its_own(run, tmp_path):
    result, ours = run("outer", budget=30).result, tmp_path / "ours"
    found, first = results_in(ours), "acc,none"
    groups = {group.name: group.estimate for group in result.groups}
    assert found["groups"]["outer"][first] == result.estimate
    assert {name: found["results"][name][first] for name in groups} == groups
    assert found["groups"]["both"][first] == pytest.approx((groups["pick"] + groups["pick_few"]) / 2)
    assert found["groups"]["outer"]["sample_len"] == 30
    estimates = {
        task: faqserve.read_bank(ours, task=task).rows[0].estimate for task in ("outer", "both", "pick")
    }
    assert estimates == {"outer": result.estimate, "both": None, "pick": groups["pick"]}


def test_a_subtask_that_was_not_asked_gives_its_group_no_figure(run, tmp_path):
    result = run("by_size", budget=1).result
    found = results_in(tmp_path / "ours")
    unasked = [group.name for group in result.groups if not group.labels]
    assert {"pick", "pick_few"} & set(unasked) and "acc,none" not in found["results"]["both"]
    assert all("acc,none" not in found["results"][name] for name in unasked)
    assert faqserve.read_bank(tmp_path / "ours").rows[0].estimate == result.estimate


def test_a_resumed_and_an_extended_run_write_all_their_samples(run, client, bank, tmp_path):
    ours, model, asked = tmp_path / "ours", scripted(), []
    answer = model.loglikelihood

    def fails_later(requests):
        asked.append(requests)
        return answer(requests) if len(asked) < 3 else 1 / 0

    model.loglikelihood = fails_later
    with pytest.raises(ScoringError):
        run("pick", model, budget=20, attempts=1)
    [session] = client.items("/v1/sessions", bank=bank)
    assert 0 < session["result"]["scored"] < 20 and not list(ours.rglob("*.json*"))
    run("pick", session=session["id"])
    assert len(samples_in(ours, "pick")) == 20 and not (ours / ".faqserve").exists()
    before = {row["doc_id"]: unmarked(row) for row in samples_in(ours, "pick")}
    run("pick", extend=session["id"], budget=28)
    after = {row["doc_id"]: unmarked(row) for row in samples_in(ours, "pick")}
    assert len(after) == 28 and before == {id: after[id] for id in before}
    assert run("pick", extend=session["id"], budget=30, output_path=None, log_samples=False).result.metrics


def test_a_difference_is_neither_models_score(run, client, tmp_path):
    report = run("pick", baseline=scripted("old"), baseline_name="old", budget=16)
    for name, field in (("scripted", "score"), ("old", "baseline_score")):
        entry = results_in(own := tmp_path / "ours" / name)["results"]["pick"]
        assert "acc,none" not in entry and entry["acc_norm_difference,none"] == report.result.estimate
        read = faqserve.read_bank(own)
        assert (read.rows[0].origin, read.rows[0].estimate) == ("session", None)
        assert row_scores(read) == scores_of(client, report.session_id, field)


def test_a_suite_from_the_command_line(command, folder, bank, tmp_path):
    register_scripted()
    flags = ["lm-eval", "--model=scripted", "--model_args=pretrained=org/m,api_key=sk-secret", "--json"]
    flags += ["--tasks=pick,write", "--include_path", folder, f"--bank=pick={bank}-p,write={bank}-w"]
    with pytest.raises(InputError, match="needs --output_path"):
        command(*flags, "--log_samples")
    with pytest.raises(InputError, match="cannot be written"):
        command(*flags, "--output_path", folder / "pick.yaml" / "under")
    done = command(*flags, "--budget=30", "--output_path", tmp_path / "out.json", "--log_samples", "--guided")
    report = json.loads(done.stdout)
    assert names_in(tmp_path) == ["out_TIME.json", "samples_pick_TIME.jsonl", "samples_write_TIME.jsonl"]
    [log], tasks = tmp_path.glob("out_*"), report["result"]["tasks"]
    results = json.loads(log.read_text())
    assert report["logs"] == [str(log)] and "sk-secret" not in log.read_text()
    assert results["results"]["write"]["exact_match,flexible"] == tasks["write"]["estimate"]
    assert results["faqserve"]["result"]["overall"] == report["result"]["overall"]
    assert faqserve.read_bank(tmp_path, task="pick").rows[0].estimate == tasks["pick"]["estimate"]
    assert "forecast: at most 30 scores (47% of a full run)" in done.stderr
