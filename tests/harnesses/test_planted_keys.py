"""Keys are planted wherever the runners take one, and must turn up in no name, file, message or table."""

import gzip
import json
import shutil
import zipfile
from importlib import import_module
from pathlib import Path

import pytest

from faqserve.banks.archive import dump_bank
from faqserve.banks.reading import read_bank
from faqserve_client import Client, ClientError
from faqserve_client._runner.entrants import named_by_arguments
from faqserve_client.formats.identity import endpoint_settings
from tests.harnesses.chat_mock import completion
from tests.harnesses.conftest import json_lines, require
from tests.harnesses.served import mock as mock
from tests.harnesses.served import tasks as tasks
from tests.logs.written import lm_eval_log, write_lm_eval
from tests.servers import free_port, run_command

MARK = "pl4nted"


def key(place):
    return f"{MARK}-{place}-0123456789"


def with_keys(url, path=""):
    return url.replace("://", f"://me:{key('password')}@") + f"{path}?code={key('query')}"


def texts_in(file):
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return b"".join(map(archive.read, archive.infolist())).decode(errors="replace")
    content = file.read_bytes()
    return (gzip.decompress(content) if file.suffix == ".gz" else content).decode(errors="replace")


@pytest.fixture
def run(server, client, tmp_path):
    """Runs `faqserve-client`, and then looks for keys in all that it printed, wrote or sent."""
    (out := tmp_path / "out").mkdir()

    def run(*words, **env):
        words = [*words, "--url", with_keys(server.url).partition("?")[0], "--summary", out / "summary.md"]
        env |= {
            "FAQSERVE_CACHE": str(out / "cache"),
            "XDG_DATA_HOME": str(out / "home"),
            "HF_HUB_OFFLINE": "1",
        }
        done = run_command(*words, module="faqserve_client.cli", cwd=tmp_path, env=env)
        places = {"printed": done.stdout + done.stderr, "the server's log": server.log.read_text()}
        places |= {str(file): str(file) + texts_in(file) for file in out.rglob("*") if file.is_file()}
        places |= {
            part: json.dumps([*client.items(f"/v1/{part}")]) for part in ("banks", "sessions", "studies")
        }
        leaks = {
            name: text[max(at - 150, 0) : at + 50]
            for name, text in places.items()
            if (at := text.find(MARK)) >= 0
        }
        assert leaks == {}
        return done

    run.out = out
    return run


def echo_keys(mock, failures):
    """The provider first refuses with the keys in its error, and later has one in a reply."""

    def interfere(_):
        if len(mock.seen) <= failures:
            return 500, {}, {"error": {"message": f"bad key {key('header')} at {mock.seen[-1]['path']}"}}
        return (200, {}, completion(f"{key('header')} Answer: 1")) if len(mock.seen) == failures + 1 else None

    mock.interfere = interfere


def lm_eval_flags(mock, tasks, bank):
    arguments = {"model": "p50", "base_url": with_keys(mock.url, "/chat/completions"), "max_retries": 1}
    arguments |= {"api_key": key("argument"), "unforeseen": key("other"), "header": {"X-Sub": key("header")}}
    flags = ["--model=local-chat-completions", "--model_args", json.dumps(arguments), "--apply_chat_template"]
    return [
        *flags,
        "--include_path",
        tasks,
        "--tasks=write_many",
        "--filter=last",
        "--bank",
        bank,
        "--budget=8",
    ]


def test_lm_evals_files_and_log(run, mock, tasks, bank):
    echo_keys(mock, 1)
    more = [
        "--gen_kwargs",
        f"gateway={key('generation')}",
        "--metadata",
        json.dumps({"hub": key("metadata")}),
    ]
    done = run("lm-eval", *lm_eval_flags(mock, tasks, bank), *more, "--log_samples", "-o", run.out)
    assert done.returncode == 0, done.stderr
    [results] = run.out.rglob("results_*.json")
    shown = json.loads(results.read_text())["config"]["model_args"]
    assert (shown["model"], shown["max_retries"], shown["header"]) == ("p50", 1, {"X-Sub": "***"})
    assert list(run.out.rglob("samples_*.jsonl")) and key("query") in mock.seen[0]["path"]


def test_a_races_entrants(run, mock, tasks, bank):
    entrants = [f"--entrant=model={model},api_key={key(n)}" for n, model in enumerate(["p10", "p90", "p90"])]
    done = run("race", "lm-eval", *lm_eval_flags(mock, tasks, bank), *entrants, "--budget=30", "--json")
    assert [member["name"] for member in json.loads(done.stdout)["members"]] == [
        "model=p10,api_key=***",
        "model=p90,api_key=***",
        "model=p90,api_key=*** (2)",
    ]


def test_mistyped_entrants_and_arguments(run, mock, tasks, bank, tmp_path):
    (file := tmp_path / "e.jsonl").write_bytes(json_lines([{"name": "a", "model_args": f"k={key('file')}"}]))
    flags = lm_eval_flags(mock, tasks, bank)
    done = run("race", "lm-eval", *flags, f"--entrant=model=a,{key('bare')}", "--entrants", file)
    assert done.returncode == 2 and "entrant 1" in done.stderr and "line 1" in done.stderr
    assert "api_key=***" in run("lm-eval", *flags, f"api_key={key('stray')}").stderr


def test_an_entrant_without_a_key_keeps_the_name_that_was_typed():
    given = [
        ("runs/epoch=3", {"pretrained": "runs/epoch=3"}),
        ("dtype=half, seed=1", {"dtype": "half", "seed": 1}),
    ]
    given += [(f"s3://models/step-{n}", {"pretrained": f"s3://models/step-{n}"}) for n in (1, 2)]
    assert named_by_arguments(given) == [text for text, _ in given]


@pytest.mark.parametrize("format", ["eval", "json"])
def test_inspects_logs(run, mock, bank, tmp_path, format):
    require("openai")
    # It teaches zipfile the compression of Inspect's logs.
    from inspect_ai.log import read_eval_log

    shutil.copy(Path(__file__).with_name("inspect_served_task.py"), tmp_path / "served.py")
    echo_keys(mock, 1)
    flags = ["--model=openai-api/mock/p50", "--model-base-url", f"{mock.url}/{key('path')}", "--bank", bank]
    flags += [
        "-M",
        f"api_key={key('argument')}",
        "-M",
        f"default_headers={json.dumps({'X-Sub': key('header')})}",
    ]
    flags += ["-E", f"extra_headers={json.dumps({'X-More': key('extra')})}", "-E", "max_retries=0"]
    done = run(
        "inspect", "served.py", *flags, "--temperature=0", "--log-dir", run.out, "--log-format", format
    )
    assert done.returncode == 0, done.stderr
    [file] = run.out.glob(f"*.{format}")
    log = read_eval_log(file)
    assert log.results.scores[0].name == "faqserve" and len(log.samples) >= 12
    assert len(read_bank(file).questions) == 12


def test_inspects_log_and_trace_of_a_refused_key_from_the_environment(run, mock, bank, tmp_path):
    require("openai")
    # It teaches zipfile the compression of Inspect's logs.
    import_module("inspect_ai.log")
    shutil.copy(Path(__file__).with_name("inspect_served_task.py"), tmp_path / "served.py")
    mock.interfere = lambda _: (401, {}, {"error": {"message": "bad {key} at {path}".format(**mock.seen[0])}})
    flags = ["--model=openai-api/mock/p50", "--bank", bank, "--log-dir", run.out, "-E", "max_retries=0"]
    variables = {"MOCK_API_KEY": key("variable"), "MOCK_BASE_URL": f"{mock.url}/{key('path')}"}
    done = run("inspect", "served.py", *flags, **variables)
    assert done.returncode == 4 and "bad Bearer ***" in done.stderr
    assert list(run.out.glob("*.eval")) and list(run.out.rglob("trace-*"))


def test_lm_evals_samples_with_a_key_from_the_environment(run, mock, tasks, bank):
    mock.interfere = lambda _: (200, {}, completion(f"{mock.seen[0]['key']} Answer: 1"))
    flags = ["--model=local-chat-completions", f"--model_args=model=p50,base_url={mock.url}/chat/completions"]
    flags += [*lm_eval_flags(mock, tasks, bank)[3:], "--log_samples", "-o", run.out]
    assert run("lm-eval", *flags, OPENAI_API_KEY=key("variable")).returncode == 0
    assert "Bearer ***" in next(run.out.rglob("samples_*.jsonl")).read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        f"model=small api_key={key('spaced')},revision=main;token={key('revision')}",
        {"pretrained": with_keys("https://hub.example", "/org/small")},
    ],
)
def test_a_bank_from_a_log(tmp_path, arguments):
    results, rows = lm_eval_log()
    results["config"]["model_args"] = arguments
    write_lm_eval(tmp_path, (results, rows))
    bank = read_bank(tmp_path, metric="acc", filter="loose")
    (archive := tmp_path / "bank").write_bytes(dump_bank(bank))
    assert "small" in bank.rows[0].name and MARK not in texts_in(archive)


def test_a_short_key_among_a_banks_settings():
    recorded = endpoint_settings("exact", None, {"api_key": "hunter", "reasoning_effort": "low"})[
        "conditions"
    ]
    assert recorded["reasoning_effort"] == "low" and "hunter" not in recorded.values()


def test_why_a_task_was_withdrawn(client, bank):
    client.add_bank(bank, questions=("q.jsonl", json_lines({"id": n} for n in range(9))))
    suite = client.create_suite({"a": bank, "b": bank}, "m")
    suite.withdraw("a", f"no answer from {with_keys('https://provider.example')}")
    assert "provider.example" in (stored := json.dumps(client.study(suite.id).info)) and MARK not in stored


@pytest.mark.parametrize("start", ["http://127.0.0.1:{}", "ftp://127.0.0.1:{}", "http://127.0.0.1:x{}"])
def test_a_servers_address(start):
    with (
        pytest.raises(ClientError) as caught,
        Client(with_keys(start.format(free_port())), retry_seconds=0) as client,
    ):
        client.bank("any")
    assert "127.0.0.1" in str(caught.value) and MARK not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:{key}@127.0.0.1:{port}/db?sslpassword={key}",
        "postgresql://me:a@{key}@127.0.0.1:{port}/db",
        "mysql://127.0.0.1:{port}/db?password={key}",
    ],
)
def test_a_databases_address(url):
    done = run_command("token", "list", "--database", url.format(key=key("database"), port=free_port()))
    assert done.returncode in (2, 4) and "error: " in done.stderr and MARK not in done.stderr
