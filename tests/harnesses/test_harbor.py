"""`faqserve run harbor` with real Harbor, which runs in a Python of its own. The tasks are made up."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import faqserve
from faqserve.banks.archive import dump_bank
from faqserve.catalog import recipes
from faqserve.cli import run as run_commands
from faqserve_client import InputError
from faqserve_client.harnesses.harbor import evaluate
from tests.harnesses.conftest import json_lines, scores_of
from tests.servers import environment, wait_until

ROOT = Path(__file__).parents[2]
PYTHON = Path(os.environ.get("FAQSERVE_HARBOR_PYTHON") or ROOT / ".venv-harbor/bin/python")
TASKS = [f"task-{letter}" for letter in "abcdefghijkl"]
SOLVED = TASKS[:7]
LOCAL = ("-p", "set", "--env", "local_harbor:Local")
# To look up a model's provider, Harbor would import LiteLLM, which takes seconds.
AGENT = (*LOCAL, "-a", "local_harbor:Agent", "-m", "strong", "--skip-model-parsing-and-provider-mapping")
KEY = "sk-planted-0123456789abcdef"
TEST = '#!/bin/bash\n[ -f done ]; echo $((1 - $?)) > "$(dirname "$0")/../../verifier/reward.txt"\n'


def make_tasks(names, folder="set", owner=None, test=TEST):
    for name in names:
        files = {
            "instruction.md": f"Solve {name}",
            "task.toml": f'[task]\nname = "{owner}/{name}"\n' if owner else "",
            "environment/Dockerfile": "FROM scratch\n",
            "solution/solve.sh": "#!/bin/bash\n" + "touch done\n" * (name in SOLVED),
            "tests/test.sh": test,
        }
        for path, text in files.items():
            Path(folder, name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name, path).write_text(text)


def plan(**more):
    Path("agent.json").write_text(json.dumps({"solves": SOLVED, **more}))


def lines_of(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def start(*words, **env):
    paths = os.pathsep.join(map(str, (ROOT, ROOT / "clients", Path(__file__).parent)))
    quiet = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HOME": str(Path.cwd())}
    settings = environment(PYTHONPATH=paths, **quiet, **env)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([PYTHON, *map(str, words)], env=settings, text=True, **pipes)


def ended(process, code=0):
    try:
        out, err = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == code, err
    return out, err


def job_of(folder):
    job = json.loads(Path(folder, "result.json").read_text())
    return job, next(iter(job["stats"]["evals"].values()))


def session_in(jobs="jobs"):
    [record] = Path(jobs).glob("*/faqserve.json")
    return json.loads(record.read_text())["session"]


def require_harbor():
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {PYTHON}: see .ci/run")


@pytest.fixture
def begin(server, bank, tmp_path, monkeypatch):
    require_harbor()
    monkeypatch.chdir(tmp_path)
    make_tasks(TASKS)
    plan()
    ours = ("-m", "faqserve_client.cli", "harbor", "--url", server.url, "--bank", bank, "--json")
    return lambda *words, **env: start(*ours, *words, **env)


@pytest.fixture
def run(begin):
    def run(*words, code=0, **env):
        out, err = ended(begin(*words, **env), code)
        return json.loads(out or "{}") | {"said": err}

    return run


def test_a_full_run_has_harbors_own_score_and_folder(run, client, bank):
    own = ("-c", "from harbor.cli.main import app; app()", "run")
    ended(start(*own, *LOCAL, "-a", "oracle", "--job-name", "own", "--timeout-multiplier", 2))
    client.add_bank(bank, ("own.faqbank", dump_bank(faqserve.read_bank("jobs/own"))))
    report = run(*LOCAL, "-a", "oracle", "--job-name", "ours", "--timeout-multiplier", 2)
    (_, theirs), (job, ours) = job_of("jobs/own"), job_of("jobs/ours")
    assert theirs["metrics"] == ours["metrics"] == [{"mean": 7 / 12}] and job["finished_at"]
    assert report["result"]["estimate"] == pytest.approx(7 / 12) and report["logs"] == ["jobs/ours"]
    assert "warning" not in report["said"]
    files = [{path.name for path in Path("jobs", name).glob("[!.]*.*")} for name in ("own", "ours")]
    assert files[1] == files[0] | {"faqserve.json"}
    [row] = faqserve.read_bank("jobs/ours").rows
    assert (row.name, row.origin) == ("oracle", "file")
    gate = ("--not-worse-than", "oracle", "--margin", 0.1, "--timeout-multiplier", 2)
    assert run(*LOCAL, "-a", "nop", *gate, code=1)["result"]["high"] < 7 / 12
    assert "override_cpus" in str(run(*LOCAL, "-a", "nop", *gate, "--override-cpus", 3, code=2))


@pytest.mark.usefixtures("begin")
def test_one_command_needs_no_server_and_works_in_waves():
    plan(faults={"task-l": ["no cost"]})
    out, err = ended(start("-m", "faqserve", "run", "harbor", *AGENT, "--waves", 2, "--history", "none"))
    assert "0.583" in out and re.search(r"Log +`?jobs/", out) and sorted(lines_of("paid.txt")) == TASKS
    assert "12 trials, costing 2.75, and 1 of them state no cost" in err


def test_chosen_tasks_run_side_by_side_and_their_mean_is_no_score(run, client, bank):
    Path("set").rename("unused")
    make_tasks(TASKS, owner="lab")
    rows = ({"model": f"m{n}", **{task: int(at < n + 5) for at, task in enumerate(TASKS)}} for n in range(5))
    client.add_bank(f"{bank}-public", ("history.jsonl", json_lines(rows)))
    plan(seconds=0.5)
    report = run(*AGENT, "-n", 3, "--budget", 6, "--no-sampled", "--history", f"{bank}-public")
    result, [folder] = report["result"], report["logs"]
    assert "12 of 12 questions match" in report["said"] and report["model"] == "local_harbor:Agent + strong"
    assert scores_of(client, report["id"]) == {f"lab/{task}": task in SOLVED for task in lines_of("paid.txt")}
    assert max(map(int, lines_of("running.txt"))) == 3
    assert (
        (result["cost"], result["tokens"]) == (1.5, 6600) == (report["job"]["cost"], report["job"]["tokens"])
    )
    bounds = {name: result[name] for name in ("estimate", "low", "high")}
    job, figures = job_of(folder)
    assert (figures["metrics"], figures["pass_at_k"], job["n_total_trials"]) == ([bounds], {}, 12)
    [row] = faqserve.read_bank(folder).rows
    assert (row.origin, row.estimate, row.info["partial"]) == (
        "session",
        result["estimate"],
        "6 of 12 questions",
    )

    report = run(*AGENT, "--extend", report["id"], "--budget", 12)
    assert report["logs"] == [folder] and sorted(lines_of("paid.txt")) == TASKS
    assert job_of(folder)[1]["metrics"] == [{"mean": 7 / 12}]


def test_an_estimate_for_a_part_of_the_tasks_is_not_the_jobs(run, client, bank):
    rows = [{"model": "all", **dict.fromkeys(TASKS, 1)}, {"model": "some", **dict.fromkeys(TASKS[:10], 1)}]
    client.add_bank(bank, ("history.jsonl", json_lines(rows)))
    report = run(*AGENT, "--no-sampled", "--not-worse-than", "some", "--shared", "--margin", 0.35)
    assert set(lines_of("paid.txt")) <= set(TASKS[:10])
    assert job_of(report["logs"][0])[1]["metrics"] == []
    assert faqserve.read_bank("jobs").rows[0].estimate is None


def test_repeats_are_fresh_trials_and_give_no_plain_mean(run):
    report = run(*AGENT, "--budget", 40, "--sampled", "--draw-seed", 0, "-n", 1)
    assert len(lines_of("paid.txt")) == 40 and sorted(set(lines_of("paid.txt"))) == TASKS
    [row] = faqserve.read_bank("jobs").rows
    assert (row.origin, row.estimate) == ("session", report["result"]["estimate"])


def test_several_rewards_are_estimated_from_the_same_trials(run, bank):
    rewards = r'"{\"right\": $((1 - $?)), \"style\": 3}"'
    make_tasks(TASKS, test=TEST.replace("txt", "json").replace("$((1 - $?))", rewards))
    flags = (*AGENT, "--no-sampled", "-n", 1)
    assert "leave out --session. If this run made its bank" in run(*flags, code=4)["said"]
    flags += ("--bank", f"{bank}-right", "--metric", "right,style", "--scale-of", "style=0,5", "-k", 2)
    report = run(*flags)
    result, (_, figures) = report["result"], job_of(report["logs"][0])
    ours = {"right": result["estimate"], "style": result["metrics"]["style"]["estimate"]}
    assert figures["metrics"] == [{"right": 7 / 12, "style": 3}] == [pytest.approx(ours)]
    assert len(lines_of("paid.txt")) == 1 + 24 and "warning" not in report["said"]


def test_an_invalid_trial_is_a_failed_call_and_is_paid_for(run, client):
    # Harbor keeps the reward after a refusal, and retries an outage itself. The other fault is left to us.
    faults = {"task-a": ["AgentSafetyRefusalError"], "task-b": ["ApiError"], "task-c": ["BadRequestError"]}
    plan(faults=faults | {"task-d": [None] + ["BadRequestError"] * 20})
    flags = (*AGENT, "-k", 2, "-r", 1, "--attempts", 2, "--no-sampled")
    said = run(*flags, code=4)["said"]
    assert re.search(
        r"'task-d': scoring failed 2 times: the trial is invalid \(BadRequestError\), see jobs/", said
    )
    session = session_in()
    assert "task-d" not in scores_of(client, session)
    report = run(*flags, "--session", session, "--failure-score", 0)
    assert scores_of(client, session) == {task: task in SOLVED and task != "task-d" for task in TASKS}
    paid = Counter(lines_of("paid.txt"))
    assert report["failed"] == 1 and min(paid.values()) == 2 and paid["task-b"] >= 3 <= paid["task-c"]
    assert report["result"]["cost"] == report["job"]["cost"] == 0.25 * paid.total()
    assert "mean" not in job_of(report["logs"][0])[1]["metrics"][0]


def test_a_killed_run_pays_for_no_finished_trial_again(run, client):
    plan(fault_at={"1": "ApiError"})
    flags = (*AGENT, "-n", 3)
    run(*flags, code=-signal.SIGKILL, KILL_AT_TRIAL="7")
    results = [json.loads(path.read_text()) for path in Path("jobs").glob("*/*/result.json")]
    finished = {result["task_name"] for result in results if result["reward_valid"]}
    session = session_in()
    assert scores_of(client, session).keys() < finished
    [row] = faqserve.read_bank("jobs").rows
    assert (row.origin, row.estimate) == ("session", None)
    assert f"add --session {session}" in run(*flags, code=2)["said"]
    assert "another model" in run(*flags, "--ak", "effort=high", "--session", session, code=2)["said"]
    Path("paid.txt").unlink()
    plan()
    report = run(*AGENT, "-n", 2, "--session", session)
    assert sorted(lines_of("paid.txt")) == sorted(set(TASKS) - finished)
    assert scores_of(client, session) == {task: task in SOLVED for task in TASKS}
    assert report["result"]["cost"] == 0.25 * (len(results) + len(lines_of("paid.txt")))
    assert job_of(report["logs"][0])[1]["metrics"] == [{"mean": 7 / 12}]


def test_trials_are_not_picked_up_for_another_model_before_the_first_score(run):
    plan(fault_at={"2": "ModelNotFoundError"})
    run(*AGENT, "-n", 1, "-k", 2, code=4)
    said = run(*AGENT, "-k", 2, "--ak", "effort=high", "--session", session_in(), code=2)["said"]
    assert "has trials of another model" in said


def test_a_gate_that_is_decided_cancels_the_trials_still_out(run):
    make_tasks(more := [f"more-{number}" for number in range(40)])
    plan(solves=TASKS + more, fault_at=dict.fromkeys(range(14, 60), "hang"))
    report = run(*AGENT, "--threshold", 0.2, "--no-sampled", "-n", 14, "--max-cost", 99, "--max-call-cost", 1)
    boxes = Counter(lines_of("boxes.txt"))
    assert report["result"]["scored"] < boxes["start"] == boxes["stop"]
    assert job_of(report["logs"][0])[0]["stats"]["n_cancelled_trials"] > 0
    assert faqserve.read_bank("jobs").rows[0].estimate == report["result"]["estimate"]


def test_ctrl_c_removes_the_containers_and_counts_what_they_spent(begin, run):
    plan(always="hang")
    process = begin(*AGENT, "-n", 2)
    try:
        wait_until(lambda: len(lines_of("paid.txt")) == 2 or process.poll() is not None, 100)
        assert "still at work" in run(*AGENT, "--session", session_in(), code=2)["said"]
    finally:
        process.send_signal(signal.SIGINT)
    assert "2 trials, costing 0.5" in ended(process, 130)[1]
    assert lines_of("boxes.txt") == ["start", "start", "stop", "stop"]
    plan()
    assert run(*AGENT, "--session", session_in())["result"]["cost"] == 0.25 * 14


def test_a_cap_holds_through_failures_and_trials_that_state_no_cost(run):
    plan(always="ApiError", fault_at={"1": "no cost"})
    report = run(*AGENT, "-n", 1, "--max-cost", 0.75, "--max-call-cost", 0.25, "--attempts", 5)
    assert (report["result"]["scored"], len(lines_of("paid.txt")), report["job"]["cost"]) == (1, 3, 0.75)


def test_a_cap_allows_for_the_trials_that_a_kill_cut_off(begin, run):
    plan(fault_at={"2": "hang", "3": "hang"})
    flags = (*AGENT, "-n", 2, "--max-cost", 1.5, "--max-call-cost", 0.25)
    process = begin(*flags)
    try:
        wait_until(lambda: len(lines_of("paid.txt")) == 3 or process.poll() is not None, 100)
    finally:
        process.kill()
    ended(process, -signal.SIGKILL)
    report = run(*flags, "--session", session_in())
    assert report["job"]["cost"] == report["result"]["cost"] == 0.25 * len(lines_of("paid.txt")) <= 1.5
    assert len(list(Path("jobs").glob("*/*/"))) == report["job"]["trials"] == len(lines_of("paid.txt")) - 2


def test_a_cap_on_an_agent_that_reports_no_cost_can_be_mended(run):
    plan(always="no cost")
    assert "give --max-call-cost" in run(*AGENT, "--max-cost", 1, code=4)["said"]
    report = run(*AGENT, "--max-call-cost", 0.25, "--session", session_in())
    assert report["result"]["cost"] == 0.25 * len(lines_of("paid.txt")) <= 1


def test_a_cap_counts_trials_of_several_steps_that_state_no_cost(run):
    for task in Path("set").iterdir():
        (task / "task.toml").write_text('[[steps]]\nname = "only"\n')
        (task / "steps/only").mkdir(parents=True)
        (task / "instruction.md").rename(task / "steps/only/instruction.md")
    plan(always="no cost")
    report = run(*AGENT, "--max-cost", 1, "--max-call-cost", 0.25)
    assert (report["result"]["cost"], len(lines_of("paid.txt"))) == (1, 4)


def test_a_paired_run_at_given_prices(run):
    prices = ("--price", 100, 1000, "--baseline-price", 0, 1000)
    flags = (*AGENT, "--baseline-model", "weak", "--no-sampled", "-n", 1, *prices)
    # The model's trial of the second task is done, and the baseline's then stops the run.
    plan(fault_at={"4": "ModelNotFoundError"})
    run(*flags, code=4)
    report = run(*flags, "--session", session_in())
    assert len(lines_of("paid.txt")) == 25
    assert (report["result"]["estimate"], report["result"]["cost"]) == pytest.approx(
        (7 / 12, 12 * 0.2 + 13 * 0.1)
    )
    assert len(faqserve.read_bank(report["logs"][0]).rows) == 2


def test_a_wrong_key_stops_the_run_and_shows_nowhere(run, server):
    plan(always="AuthenticationError", key=KEY)
    keys = ("--ak", f"api_key={KEY}", "--ae", f"LAB_AUTH={KEY}", "--ve", f"JUDGE=http://me:{KEY}@127.0.0.1")
    said = run(*AGENT, *keys, "-n", 1, "--failure-score", 0, code=4)["said"]
    assert "AuthenticationError" in said and len(lines_of("paid.txt")) == 1
    stored = b"".join(path.read_bytes() for path in server.log.parent.iterdir() if path.is_file())
    assert KEY not in said + next(Path("jobs").glob("*/faqserve.json")).read_text()
    assert b"Agent + strong" in stored and KEY.encode() not in stored


REFUSALS = """
import json, sys
from faqserve_client import ClientError
from faqserve_client.harnesses.harbor import evaluate
for flags in json.loads(sys.argv[1]):
    try:
        evaluate(flags, url=sys.argv[2], bank=sys.argv[3], progress=False)
    except ClientError as error:
        print(json.dumps(str(error)))
from harbor.cli.main import app
import typer
print(json.dumps([flag for each in typer.main.get_command(app).commands["run"].params for flag in each.opts]))
"""


def test_bad_input_is_named_and_no_flag_is_shared_with_harbor(begin, server, bank):
    Path("jobs/taken").mkdir(parents=True)
    Path("max.json").write_text('{"metrics": [{"type": "max"}]}')
    make_tasks(TASKS[:1], "more")
    Path("two.json").write_text('{"datasets": [{"path": "set"}, {"path": "more"}]}')
    make_tasks(TASKS, "secret/set")
    Path("secret/set/task-a/task.toml").write_text('[environment.env]\nHOME = "${HOME}"\n')
    make_tasks(
        TASKS, "named/set", test=TEST.replace("txt", "json").replace("$((1 - $?))", "'{\"style\": 1}'")
    )
    cases = {
        "No such option: --widht": [*AGENT, "--widht", "0.1"],
        "--agent-env takes NAME=VALUE": [*AGENT, "--ae", KEY],
        "word 12 of Harbor's flags": [*AGENT, "--ae", "LAB_KEY=", KEY],
        "takes no --upload": [*AGENT, "--upload"],
        "one agent and one model": [*AGENT, "-m", "other"],
        "without verification": [*AGENT, "--disable-verification"],
        "n_concurrent_trials": [*AGENT, "-n", "0"],
        "datasets or tasks must be provided": ["-a", "nop"],
        "several data sets": ["-c", "two.json", *LOCAL[2:]],
        "a metric of its own": [*AGENT, "-c", "max.json"],
        "another --job-name": [*AGENT, "--job-name", "taken"],
        "no_such_module": ["-p", "set", "--env", "no_such_module:Box"],
        "agree or give --yes": [*AGENT, "-p", "secret/set"],
        "Give --metric one of 'style'": [*LOCAL, "-p", "named/set", "-a", "nop"],
    }
    out, err = ended(start("-c", REFUSALS, json.dumps(list(cases.values())), server.url, bank))
    *errors, harbors = (json.loads(line) for line in re.findall(r'(?m)(?:^\["|(?<!\S)").*$', out))
    for words, error in zip(cases, errors, strict=True):
        assert words in error
    assert KEY not in out + err and not lines_of("paid.txt")
    ours = typer.main.get_command(run_commands.app).commands["harbor"].params
    assert "--agent" in harbors and not {flag for each in ours for flag in each.opts} & set(harbors)


@pytest.mark.parametrize(
    ("dataset", "entry"),
    [
        ("terminal-bench", "terminal-bench"),
        ("terminal-bench/terminal-bench-2", "terminal-bench"),
        ("swebench-verified", "swebench-verified"),
        ("swe-bench/swe-bench-verified", "swebench-verified"),
    ],
)
def test_the_catalogue_knows_harbors_names_for_its_histories(dataset, entry):
    assert [found.name for found in recipes.entries(dataset)] == [entry]


@pytest.mark.skipif(find_spec("harbor") is not None, reason="is about a Python without Harbor")
def test_without_harbor_the_command_says_what_to_install(server, monkeypatch):
    words = ["harbor", "-d", "terminal-bench@2.0", "--width", "0.1", "-a", "nop", "--url", server.url]
    monkeypatch.setattr(sys, "version_info", (3, 11, 7))
    with pytest.raises(InputError, match=r"needs Python 3\.12 or later"):
        CliRunner().invoke(run_commands.app, words, catch_exceptions=False)
    monkeypatch.setattr(sys, "version_info", (3, 12, 1))
    with pytest.raises(InputError, match="pip install 'harbor=="):
        evaluate(["-a", "nop"])
