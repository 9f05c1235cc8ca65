"""Every command that a page offers, run as it is copied."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.docs.test_examples import save_tiny_model
from tests.harnesses import test_harbor as harbor
from tests.harnesses.chat_mock import chat_mock
from tests.harnesses.conftest import json_lines, require
from tests.harnesses.lm_eval_tasks import write_tasks
from tests.server.quick_server import QuickServer
from tests.servers import environment
from tests.web.conftest import button, calls, rows_of, sign_in
from tests.web.test_banks import CASES, LOG, choose
from tests.web.world import start_study

SUMS = [{"id": f"n{n}", "text": f"{n} plus one", "answer": n + 1} for n in range(100)]
TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes

@task
def sums():
    return Task([Sample(f"{n} plus one", target=f": {n + 1}") for n in range(100)], scorer=includes())
"""
GRADER = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    print(json.dumps({key: asked.get(key, 0 if "baseline" in key else 1) for key in sys.argv[1:]}))
"""
ALL_WRONG = """
import json, sys
_, ids, results = sys.argv[1:]
with open(results, "w") as file:
    file.writelines(json.dumps({"id": id.strip(), "score": 0}) + "\\n" for id in open(ids))
"""


def run(page, folder, token="", **env):
    """With nothing changed but the token."""
    in_shell(page.locator("pre").inner_text().replace("YOUR_TOKEN", token), folder, **env)


def in_shell(text, folder, **env):
    path = f"{Path(sys.executable).parent}:{environment()['PATH']}"
    env = environment(PATH=path, HF_HUB_OFFLINE="1", HF_HOME=str(folder / "hf"), **env)
    done = subprocess.run(
        ["sh", "-c", text], cwd=folder, env=env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def admin(guarded):
    with guarded.client(token=guarded.tokens["admin"]) as client:
        client.add_bank("sums", questions=("sums.jsonl", json_lines(SUMS)))
        yield client


@pytest.fixture
def offered(page, guarded, admin):
    """Starts a session, and opens its command for a harness with these fields filled in."""

    def offer(harness, fields=(), bank="sums", model="p100", **settings):
        session = admin.create_session(bank, model, **{"budget": 20, **settings})
        sign_in(page, guarded, "evaluate", f"sessions/{session.id}")
        page.get_by_label("What scores the questions").select_option(harness)
        for label, value in dict(fields).items():
            page.get_by_label(label, exact=True).fill(str(value))
            expect(page.locator("pre")).to_contain_text(str(value))

    return offer


@pytest.fixture(params=[False, True], ids=["alone", "paired"])
def pair(request):
    return request.param


def test_python_with_a_token_and_a_baseline(page, offered, guarded):
    offered("Your own Python function", baseline="worse")
    snippet = page.locator("pre").inner_text().replace("YOUR_TOKEN", guarded.tokens["evaluate"])
    exec(snippet, {"grade": lambda _: 1, "grade_baseline": lambda _: 0})
    expect(page.get_by_text("p100 scores higher than worse.")).to_be_visible()


def test_pipes_loop_to_the_end_with_the_keys_that_the_page_names(page, offered, guarded, tmp_path, pair):
    (tmp_path / "grader.py").write_text(GRADER)
    offered(
        "Any program, through pipes", baseline="worse" if pair else None, sampled=True, max_tokens_total=4
    )
    keys = page.get_by_text("prints one with").inner_text().split('"')[1::2]
    page.get_by_label("Your grader's command").fill(f"python grader.py {' '.join(keys)}")
    expect(page.locator("pre")).to_contain_text("grader.py")
    run(page, tmp_path, guarded.tokens["evaluate"])
    expect(page.get_by_text("Token cap reached")).to_be_visible()


def test_a_program_in_waves_and_then_the_next_step(page, offered, guarded, tmp_path, pair):
    (tmp_path / "wrong.py").write_text(ALL_WRONG)
    fields = {"Your program's command": "python wrong.py {model} {ids} {results}"}
    offered("Any program, a wave at a time", fields, baseline="old" if pair else None, threshold=0.9)
    in_shell(
        page.locator("pre").inner_text().replace("YOUR_TOKEN", guarded.tokens["evaluate"]) + "; [ $? = 1 ]",
        tmp_path,
    )
    command = page.locator(".next code")
    expect(command).to_contain_text(f"--url {guarded.url}")
    in_shell(command.inner_text(), tmp_path, FAQSERVE_TOKEN=guarded.tokens["read"])


def test_harbor(page, offered, guarded, admin, tmp_path, monkeypatch):
    harbor.require_harbor()
    monkeypatch.chdir(tmp_path)
    harbor.make_tasks(harbor.TASKS)
    harbor.plan()
    admin.add_bank("agents", questions=("tasks.jsonl", json_lines({"id": id} for id in harbor.TASKS)))
    flags = " ".join(word for word in harbor.AGENT if word not in ("-m", "strong"))
    offered("Harbor", {"Harbor's flags": flags}, bank="agents", model="strong")
    _, *words = shlex.split(page.locator("pre").inner_text().splitlines()[-1])
    harbor.ended(harbor.start("-m", "faqserve_client.cli", *words, FAQSERVE_TOKEN=guarded.tokens["admin"]))
    expect(page.locator(".lead")).to_contain_text("0.583")


def test_an_endpoint_with_prices(page, offered, guarded, tmp_path, pair):
    with chat_mock() as mock:
        fields = {"The endpoint's address": mock.url, "Price": "1 2"}
        fields |= {"The baseline's price": "1 2"} if pair else {}
        offered("An OpenAI-compatible endpoint", fields, baseline="p0" if pair else None, max_cost=5)
        run(page, tmp_path, guarded.tokens["evaluate"])
        assert {request["model"] for request in mock.seen} == ({"p100", "p0"} if pair else {"p100"})
    expect(calls(page)).to_have_text("40" if pair else "20")


def test_a_harness_goes_on_with_a_race_by_the_flag_that_the_page_names(page, guarded, admin, tmp_path):
    env = {"FAQSERVE_URL": guarded.url, "FAQSERVE_TOKEN": guarded.tokens["evaluate"]}
    with chat_mock() as mock:
        command = f"faqserve-client race endpoint --bank sums --base-url {mock.url} --temperature 0"
        command += " --entrant p10 --entrant p90"
        mock.interfere = lambda body: (404, {}, {"error": "down"}) if body["model"] == "p90" else None
        in_shell(f"! {command}", tmp_path, **env)
        [race] = admin.items("/v1/studies", search="p90")
        sign_in(page, guarded, "evaluate", f"studies/{race['id']}")
        [flag] = re.findall(r"--study \w+", page.get_by_text("If a harness began").text_content())
        mock.interfere = lambda body: None
        in_shell(f"{command} {flag}", tmp_path, **env)
    expect(page.get_by_text("Choose p90.")).to_be_visible()


def test_inspect(page, offered, guarded, tmp_path, pair):
    require("inspect_ai")
    (tmp_path / "sums.py").write_text(TASK)
    names = {"model": "openai-api/local/p100", "baseline": "openai-api/local/p0" if pair else None}
    with chat_mock() as mock:
        env = {"LOCAL_API_KEY": "none", "LOCAL_BASE_URL": mock.url}
        first = f"faqserve-client inspect sums.py --model {names['model']} --bank inspected --budget 2"
        in_shell(first, tmp_path, FAQSERVE_URL=guarded.url, FAQSERVE_TOKEN=guarded.tokens["admin"], **env)
        offered("Inspect", {"Task": "sums.py"}, "inspected", **names)
        run(page, tmp_path, guarded.tokens["evaluate"], **env)
        assert {request["model"] for request in mock.seen} == ({"p100", "p0"} if pair else {"p100"})
    expect(calls(page)).to_have_text("40" if pair else "20")


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    """A folder with lm-eval's task `pick`, and the tiny models `tiny/one` and `tiny/other`."""
    require("lm_eval")
    write_tasks(folder := tmp_path_factory.mktemp("lm-eval"))
    for name in ("one", "other"):
        save_tiny_model(folder / "tiny" / name)
    return folder


@pytest.mark.parametrize("baseline", [None, "tiny/other"])
def test_lm_eval(page, offered, guarded, harness, baseline):
    first = "faqserve-client lm-eval --model dummy --tasks pick --include_path . --metric acc --budget 2"
    in_shell(first, harness, FAQSERVE_URL=guarded.url, FAQSERVE_TOKEN=guarded.tokens["admin"])
    offered(
        "lm-evaluation-harness", {"Folder of your own tasks": harness}, "pick", "tiny/one", baseline=baseline
    )
    expect(page.locator("pre")).to_contain_text("--tasks pick")
    run(page, harness, guarded.tokens["evaluate"])
    expect(calls(page)).to_have_text("40" if baseline else "20")


def test_an_empty_server_offers_one_command_that_fills_it(page, harness, tmp_path):
    with QuickServer(tmp_path) as server:
        page.goto(server.url)
        expect(page.locator("pre")).to_contain_text("SmolLM2-135M-Instruct --tasks gsm8k --width 0.05")
        page.get_by_label("Model", exact=True).fill("tiny/one")
        page.get_by_label("Task").fill("pick.yaml")
        expect(page.locator("pre")).to_contain_text("pick.yaml")
        button(page, "Copy").click()
        assert page.evaluate("getSelection().toString()") == page.locator("pre").inner_text()
        run(page, harness)
        expect(rows_of(page, "Sessions")).to_have_text(
            [re.compile("tiny/one.*(Width reached|Every question asked)")]
        )
        page.goto("about:blank")


def test_the_command_for_a_refused_log(page, guarded, admin, tmp_path):
    sign_in(page, guarded, "admin", "upload")
    page.get_by_label("Name").fill("from-logs")
    choose(page, "results.json", LOG)
    page.get_by_label("Folder of the logs").fill(str(CASES / "lm-eval-rounding-over-one"))
    expect(page.locator("pre")).to_contain_text("rounding-over-one")
    run(page, tmp_path, guarded.tokens["admin"])
    assert admin.bank("from-logs")["questions"] == 4


def test_a_read_token_sees_no_form_that_it_cannot_use(page, guarded, admin):
    session = admin.create_session("sums", "watched")
    race = start_study(admin, kind="race", bank="sums", models=["a", "b"])
    page.expects_failures = True
    page.goto(guarded.url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    page.get_by_label("Token").fill(guarded.tokens["read"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="watched")).to_be_visible()
    for address in ("new-session", "new-suite", "new-race", "new-labelling", "upload", "analyses/compare"):
        page.goto(f"{guarded.url}/#/{address}")
        expect(page.get_by_role("heading", level=1)).to_have_text("Your token may not do this")
    acts = re.compile("^(New|Add|Replace|Delete|Stop|Extend|Pull|Run|Roll|Retire|Compare|Connect)")
    for address, loaded in (
        (f"sessions/{session.id}", "waits for its first scores"),
        (f"studies/{race}", "Standings"),
        ("banks/sums", "Version 1"),
        ("catalogue", "Apache-2.0"),
        ("analyses", "Earlier analyses"),
    ):
        page.goto(f"{guarded.url}/#/{address}")
        expect(page.get_by_text(loaded).first).to_be_visible()
        expect(page.locator("main :is(a, button, summary)", has_text=acts)).to_have_count(0)
    button(page, "Sign out read").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
