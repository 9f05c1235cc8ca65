"""A nightly gate in real processes, whose state moves as a CI cache would move it, and the GitHub Action."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.docs.pages import ROOT, blocks_of
from tests.harnesses.chat_mock import chat_mock
from tests.harnesses.conftest import json_lines
from tests.servers import environment, run_command, wait_until

ACTION = yaml.safe_load((ROOT / "action/action.yml").read_text())
TOOLS = os.pathsep.join([str(ROOT / ".venv-tools/bin"), os.environ["PATH"]])

# At this margin about one gate in 300 has no verdict. The draws follow the seed and the order of the answers.
SAME_DRAWS = ["--draw-seed=0", "--concurrency=1"]


def sums(numbers):
    return json_lines({"id": f"q{n}", "text": f"{n} plus one?", "answer": n + 1} for n in numbers)


@pytest.fixture
def mock():
    with chat_mock() as running:
        yield running


class Job:
    """Each night has a new folder and a new cache, and gets only the data folder of the night before."""

    def __init__(self, root, mock):
        self.folders, self.mock, self.folder = (root / f"job {n}" for n in itertools.count()), mock, None
        self.files = {"sums.jsonl": sums(range(400))}

    def words(self, model, *more):
        before, self.folder = self.folder, next(self.folders)
        self.folder.mkdir()
        if before is not None:
            shutil.move(before / "state", self.folder / "state")
        for name, content in self.files.items():
            (self.folder / name).write_bytes(content)
        words = ["run", "endpoint", "--base-url", self.mock.url, "--model", model, "--temperature=0"]
        words += [f"--questions={name}" for name in self.files]
        words += ["--grader=numeric", "--history=none", "--data=state", "--summary=s.md", "--junit=j.xml"]
        return [*words, "--not-worse-than=last-pass", "--margin=0.1", *SAME_DRAWS, *more]

    def command(self, *words):
        return run_command(*words, cwd=self.folder, env={"FAQSERVE_CACHE": str(self.folder / "cache")})

    def run(self, model, *more):
        self.mock.seen.clear()
        done = self.command(*self.words(model, *more))
        self.summary, self.junit = (
            (self.folder / "s.md").read_text(),
            ElementTree.parse(self.folder / "j.xml"),
        )
        assert bool(done.returncode) == any(self.junit.findall(f".//{kind}") for kind in ("failure", "error"))
        return done


@pytest.fixture
def job(tmp_path, mock):
    return Job(tmp_path, mock)


def test_night_after_night_with_a_cancelled_job_and_changed_settings(job, mock):
    first = job.run("p80")
    assert first.returncode == 0 and "There is no reference yet, so this run makes one" in first.stderr
    assert "It is the reference for the next" in job.summary and (calls := len(mock.seen)) < 200

    go, numbers = threading.Event(), itertools.count(1)
    mock.seen.clear()
    mock.interfere = lambda body: next(numbers) > 20 and go.wait(60) and None
    words = [sys.executable, "-m", "faqserve", *job.words("p81", "--concurrency=4")]
    (job.folder / "s.md").write_text(job.summary)
    with subprocess.Popen(words, cwd=job.folder, env=environment(), stderr=subprocess.DEVNULL) as cancelled:
        # With all four calls held, none is on its way to be counted among the next night's.
        wait_until(lambda: len(mock.seen) == 20 + 4)
        cancelled.kill()
    go.set()
    assert "was killed" in (job.folder / "s.md").read_text()
    mock.interfere = lambda body: None

    second = job.run("p79", "--json")
    assert second.returncode == 0 and len(mock.seen) == calls
    assert re.search(
        r"The reference's score \| 0\.\d+.*\| Difference \| -?0\.\d+ \(95% anytime", job.summary, re.S
    )
    assert "| Reference | `p80`" in job.summary and "Adding 1" not in job.summary

    failed = job.run("p50", "--report=changes.md")
    assert failed.returncode == 1 and "more than 0.1 worse than the reference" in job.summary
    assert "| First run | `p80`" in job.summary and "Question that got worse" in job.summary
    assert job.junit.find(".//failure").get("type") == "fail"
    changes = (job.folder / "changes.md").read_text()
    assert changes.count("Adding 1") == 2 * changes.count("#### ") > 0 and "were not found" not in changes

    refused = job.run("p79", "--system=Be brief.")
    assert (refused.returncode, mock.seen) == (2, [])
    assert "scored with other settings" in job.summary and "--new-series" in job.junit.find(".//error").get(
        "message"
    )
    job.files = {"sums.jsonl": sums(range(410))}
    gained = job.run("p79")
    assert (gained.returncode, mock.seen) == (2, []) and "the questions have changed" in job.summary

    job.files = {"sums.jsonl": sums(range(400))}
    assert job.run("p78", "--max-drift=0.15").returncode == 0 and "| Reference | `p79`" in job.summary
    # The night that is no longer the reference has kept just the replies that its own report shows.
    second_id = json.loads(second.stdout)["id"]
    report = json.loads(job.command("flips", second_id, "--data=state", "--json").stdout)
    assert all(flip["output"] and flip["reference_output"] for flip in report["questions"])
    kept = (job.folder / f"state/replies/{second_id}.replies").read_text()
    assert kept.count("Adding 1") == 2 * len(report["questions"])

    assert job.command("prune", "--keep=1", "--data=state").stdout == "deleted 3 runs\n"
    assert len(list(job.folder.glob("state/replies/*.replies"))) == 2
    assert job.run("p50", "--new-series", "--parent=p78", "--report=changes.md").returncode == 0
    assert "no verdict" in job.summary
    assert job.run("p50").returncode == 0 and "| Reference | `p50`" in job.summary


def test_a_suite_has_a_test_case_for_each_task(job, mock):
    job.files = {"low.jsonl": sums(n for n in range(900) if n % 100 < 40), "all.jsonl": sums(range(400))}
    assert job.run("p80").returncode == 0 and len(job.junit.findall(".//testcase")) == 1
    assert job.run("p45").returncode == 1
    cases = {case.get("name"): case.find("failure") for case in job.junit.iter("testcase")}
    assert cases["low"] is None and "more than 0.1 worse" in cases["all"].get("message")
    assert re.search(r"`all` \| 0\.\d+ \| 0\.\d+ \| -0\.\d+ \(-0\.\d+ to -0\.\d+\) \| Fails", job.summary)
    small = job.run("p80", "--margin=0.02")
    assert small.returncode == 3 and "too few for a margin of 0.02" in small.stderr.partition("dashboard:")[0]
    assert "would do" in job.summary


class Workflow:
    """Runs the action's steps as GitHub does. A folder stands in for the cache service."""

    def __init__(self, root):
        self.root, self.saved = root, {}

    def run(self, number, event="schedule", **inputs):
        workspace = self.root / f"workspace {number}"
        workspace.mkdir()
        (workspace / "sums.jsonl").write_bytes(sums(range(400)))
        values = {f"inputs.{name}": one.get("default") for name, one in ACTION["inputs"].items()}
        values |= {f"inputs.{name}": value for name, value in inputs.items()}
        values |= {"github.run_id": str(number), "github.run_attempt": "1"}

        def filled(mapping):
            return {
                name: re.sub(r"\$\{\{ (\S+) \}\}", lambda found: values[found[1]], text)
                for name, text in mapping.items()
            }

        self.summary, self.log = workspace / "summary", ""
        for step in ACTION["runs"]["steps"]:
            unless = re.search(r"!startsWith\(github.event_name, '(\w+)'\)", step.get("if", ""))
            if unless and event.startswith(unless[1]):
                continue
            if "uses" in step:
                outputs = self._cache(step["uses"], workspace, filled(step["with"]))
            elif (outputs := self._shell(step["run"], workspace, filled(step["env"]))) is None:
                return self.code
            values |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs.items()}
        return 0

    def _cache(self, action, workspace, given):
        folder = workspace / given["path"]
        if action.startswith("actions/cache/save") and (folder / "faqserve.db").exists():
            assert given["key"] not in self.saved
            self.saved[given["key"]] = shutil.make_archive(workspace / "cache", "tar", folder)
        if action.startswith("actions/cache/restore"):
            found = next((key for key in reversed(self.saved) if key.startswith(given["restore-keys"])), "")
            if found:
                shutil.unpack_archive(self.saved[found], folder, filter="tar")
            return {"cache-primary-key": given["key"], "cache-matched-key": found}
        return {}

    def _shell(self, script, workspace, env):
        assert "${{" not in script
        (outputs := workspace / "outputs").write_text("")
        env |= {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(self.summary)}
        env["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        done = subprocess.run(shell, cwd=workspace, env=environment(**env), capture_output=True, text=True)
        self.code, self.log = done.returncode, self.log + done.stdout + done.stderr
        return None if self.code else dict(line.split("=") for line in outputs.read_text().splitlines())


def test_the_actions_steps(tmp_path, mock):
    workflow = Workflow(tmp_path)

    def night(number, model, more="", **inputs):
        arguments = f"--questions sums.jsonl --base-url {mock.url} --model {model}\n"
        arguments += f"--temperature 0 --history none {' '.join(SAME_DRAWS)} {more}"
        return workflow.run(number, runner="endpoint", arguments=arguments, margin="0.1", **inputs)

    assert (
        night(1, "p80", "--name 'one $(touch ran) `touch ran`'") == 0
        and "::warning::No earlier" in workflow.log
    )
    assert "$(touch ran)" in workflow.summary.read_text() and not list(tmp_path.glob("*/ran"))
    assert night(2, "p50", replies="true", keep="1") == 1 and "::warning::" not in workflow.log
    assert all(words in workflow.summary.read_text() for words in ("The model fails", "Adding 1"))
    assert ElementTree.parse(tmp_path / "workspace 2/faqserve-junit.xml").find(".//failure") is not None
    assert night(3, "p80", "--no-such-flag") == 2 and "could not run" in workflow.summary.read_text()
    assert night(4, "p80", "--name 'open") == 2
    assert night(5, "p80", **{"max-drift": "0.1"}) == 0 and "The model passes" in workflow.summary.read_text()
    assert night(6, "p80", event="pull_request") == 0 and "The model passes" in workflow.summary.read_text()
    assert len(workflow.saved) == 5


def test_actionlint_accepts_the_action_and_the_guides_workflow(tmp_path):
    if (actionlint := shutil.which("actionlint", path=TOOLS)) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs actionlint")
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copytree(ROOT / "action", tmp_path / "action")
    [guide] = (block.text for block in blocks_of("docs/guides/nightly.md") if block.language == "yaml")
    guide, count = re.subn(r"uses: \S+/action@\S+", "uses: ./action", guide)
    (workflows / "guide.yml").write_text(guide)
    # actionlint reads only an action's inputs and outputs, so its steps are checked as those of a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": job}})
    )
    env = os.environ | {"PATH": TOOLS}
    done = subprocess.run([actionlint], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (count, done.returncode) == (1, 0), done.stdout + done.stderr


def test_the_guides_pytest_test_passes_and_then_fails(tmp_path, mock):
    [test] = (block.text for block in blocks_of("docs/guides/pytest.md") if block.language == "python")
    Path(tmp_path, "test_model.py").write_text(test)
    (tmp_path / "questions.jsonl").write_bytes(sums(range(400)))
    for model, code in (("p80", 0), ("p30", 1)):
        env = environment(MODEL=model, MODEL_URL=mock.url)
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == code, done.stdout
    assert "The model fails" in done.stdout
