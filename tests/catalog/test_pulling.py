"""The catalogue over HTTP, in both clients and on the command line."""

import asyncio
import json
import threading

import pytest
from typer.testing import CliRunner

import faqserve
from faqserve.cli.main import app
from faqserve_client import AsyncClient, ConflictError, InvalidRequestError, JobError, NotFoundError
from tests.catalog.conftest import AGENTS, ARC, cached_in
from tests.servers import offline, wait_until

TABLE = ("mine.csv", b"model,repo__issue-0\nmine,1\n")


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_pull_makes_a_bank_and_another_leaves_it_alone(client, mirror):
    assert [(entry["name"], entry["bank"]) for entry in client.catalog("swe_bench")] == [(AGENTS, None)]
    bank = client.pull(AGENTS)
    assert (bank["name"], bank["status"], bank["models"]) == (f"public.{AGENTS}", "ready", 12)
    assert [entry["bank"] for entry in client.catalog() if entry["bank"]] == [bank["name"]]
    assert not client.leaderboard(bank["name"]).rows
    client.add_bank(bank["name"], TABLE)

    async def again():
        async with AsyncClient(client.url) as other:
            return await other.pull(AGENTS), await other.catalog(["arc_challenge", "hellaswag"])

    kept, listed = asyncio.run(again())
    assert (kept["version"], kept["models"], len(mirror.asked)) == (2, 13, 1)
    assert [entry["name"] for entry in listed] == [ARC]


def test_what_is_refused_fetches_nothing(client, mirror):
    client.add_bank("mine", TABLE)
    with pytest.raises(ConflictError, match="name another bank"):
        client.pull(AGENTS, "mine")
    with pytest.raises(InvalidRequestError, match="no bank name"):
        client.pull(AGENTS, "Not a name")
    with pytest.raises(NotFoundError, match=f"choose from {AGENTS}") as caught:
        client.pull("swe_bench")
    with pytest.raises(InvalidRequestError, match="url"):
        client.request("POST", f"/v1/catalog/{AGENTS}/pull", json={"url": mirror.url})
    assert caught.value.code == "unknown_entry" and not mirror.asked


def test_a_pull_that_fails_says_why_and_makes_no_bank(client, mirror, cache, monkeypatch):
    mirror.answer = lambda path, own: (200, {}, own[:-1])
    with pytest.raises(JobError, match="was cut off") as cut:
        client.pull(AGENTS)
    monkeypatch.setenv("FAQSERVE_MIRROR", offline()["FAQSERVE_MIRROR"])
    with pytest.raises(JobError, match="cannot be reached") as unreached:
        client.pull(AGENTS)
    assert (cut.value.code, unreached.value.code) == ("pull_failed", "offline")
    assert not list(client.items("/v1/banks")) and not cached_in(cache)


def test_what_happens_during_a_download_stands(client, mirror):
    go = threading.Event()
    mirror.answer = lambda path, own: None if go.wait(60) else 1 / 0
    cancelled, overtaken = (
        client.request("POST", f"/v1/catalog/{AGENTS}/pull", json={"bank": name})["id"] for name in "ab"
    )
    wait_until(lambda: len(mirror.asked) == 2)
    wait_until(lambda: "MIT" in client.request("GET", f"/v1/jobs/{overtaken}")["step"])
    client.request("POST", f"/v1/jobs/{cancelled}/cancel")
    client.add_bank("b", TABLE, wait=False)
    go.set()
    with pytest.raises(JobError, match="name another bank"):
        client.wait_for_job(overtaken)
    client.pull(AGENTS, "c")
    assert {bank["name"]: bank["models"] for bank in client.items("/v1/banks")} == {"b": 1, "c": 12}


def test_the_commands(client, tmp_path):
    listed = json.loads(command("catalog", "--json").stdout)["items"]
    assert listed == [{k: v for k, v in entry.items() if k != "bank"} for entry in client.catalog()]
    assert "WildEval/ZeroEval" in command("catalog", "--task=gsm8k_cot").stdout
    done = command("bank", "pull", ARC, "--bank=arc", "--url", client.url)
    assert "benchmark-prediction (0.0 MB, MIT)" in done.stderr and "arc v1: 3 models" in done.stdout

    command("bank", "pull", AGENTS, "--output", file := tmp_path / "agents.faqbank")
    assert faqserve.read_bank(file).catalog["licence"] == "MIT"
    client.add_bank("carried", file)
    assert {entry["bank"] for entry in client.catalog()} == {None, "arc", "carried"}
    for flags in (["--output=a.csv"], ["--output", file, "--bank=b"]):
        with pytest.raises(faqserve.InputError, match=r"\.faqbank|not both"):
            command("bank", "pull", AGENTS, *flags)
