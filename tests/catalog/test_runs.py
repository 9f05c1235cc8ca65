"""A runner's `--history`, with simulated histories and models."""

import pytest

import faqserve
from faqserve.banks.archive import dump_bank
from faqserve_client import InputError, Observation, Question
from faqserve_client._runner.banks import Benchmark
from faqserve_client._runner.choices import Faults
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.single import run_harness
from faqserve_client._runner.suite import run_suite
from faqserve_client._scoring.batches import Scoring
from tests.catalog.conftest import AGENTS, ISSUES, cached_in, simulated_scores
from tests.servers import offline


class Replayed(Harness):
    name, models = "replayed", ("new",)

    def __init__(self, task="swe_bench", size=None):
        """As in the real harnesses, a question's id is not the data set's own."""
        self.task = task
        keys = [{"source_id": id} for id in ISSUES] if size is None else [{"doc_id": n} for n in range(size)]
        self.questions = [Question(f"{task}/h{n}", data=key) for n, key in enumerate(keys)]
        scores = simulated_scores(1, len(keys), seed=1)[0].tolist()
        self.scores = {question.id: own for question, own in zip(self.questions, scores, strict=True)}

    def benchmark(self, recorded, stored):
        return Benchmark({"harness": self.name, "task": self.task, "metric": "right"}, self.questions)

    def load(self):
        return Scoring([lambda question: Observation(self.scores[question.id])])


def options_for(client, **given):
    return RunOptions(**{"url": client.url, "history": "auto", "draw_seed": 0, "progress": False} | given)


def run(client, harness=None, **given):
    return run_harness(harness or Replayed(), options_for(client, **given))


def test_a_first_run_borrows_saves_labels_and_gives_credit(client, mirror, capsys):
    alone = run(client, history="none", width=0.15).result
    assert (alone.history, mirror.asked) == ("none", [])
    helped = run(client, width=0.15).result
    said = capsys.readouterr().err
    assert "agent-psychometrics: 0.1 MB, MIT" in said and "200 of 200 questions match" in said
    assert said.index("and fitting its history") < said.index("questions match")
    assert helped.history_helped and helped.labels < 0.8 * alone.labels
    assert helped.credit == "dariakryvosheieva/agent-psychometrics (MIT)"
    assert not list(client.items("/v1/banks/swe_bench/rows"))
    with pytest.raises(InputError, match="never a gate's reference"):
        run(client, not_worse_than="agent-0")
    assert run(client, budget=2).session["bank_version"] == 2 and len(mirror.asked) == 1


def test_with_no_network_a_suite_warns_once_and_a_later_run_borrows(client, mirror, monkeypatch, capsys):
    monkeypatch.setenv("FAQSERVE_MIRROR", offline()["FAQSERVE_MIRROR"])
    tasks = {name: Replayed(name) for name in ("swe_bench", "swe_bench_verified_mini", "other")}
    report = run_suite(tasks, options_for(client, budget=9), Faults())
    said = capsys.readouterr().err
    assert report.result.calls == 9 and said.count("warning:") == said.count("cannot be reached") == 1
    assert len(list(client.items("/v1/jobs", kind="pull"))) == 1
    monkeypatch.setenv("FAQSERVE_MIRROR", mirror.url)
    assert run(client, budget=2).result.history == "borrowed"


def test_a_changed_file_costs_only_the_history(client, mirror, cache, capsys):
    mirror.answer = lambda path, own: (200, {}, own.replace(b": 1", b": 0"))
    assert run(client, budget=2).result.history == "none" and "has changed" in capsys.readouterr().err
    assert [bank["name"] for bank in client.items("/v1/banks")] == ["swe_bench"] and not cached_in(cache)


def test_a_task_of_another_size_borrows_nothing_by_position(client, cache, capsys):
    assert run(client, Replayed("arc_challenge", 1171), budget=2).result.history == "none"
    assert "has 1,171 questions here and 1,172 in the public history" in capsys.readouterr().err
    bank = client.bank("arc_challenge")
    assert (bank["version"], bank["questions"], bank["donor"], len(cached_in(cache))) == (1, 1171, None, 2)
    assert run(client, Replayed("arc_challenge_chat", 1172), budget=2).result.history == "borrowed"


def test_a_file_carries_a_history_to_a_server_that_is_offline(client, cache, tmp_path, monkeypatch):
    (file := tmp_path / "agents.faqbank").write_bytes(dump_bank(faqserve.pull(AGENTS)))
    for name, value in offline().items():
        monkeypatch.setenv(name, value)
    assert "agent-psychometrics" in run(client, history=str(file), budget=2).result.credit
    assert run(client, bank="second", budget=2).result.history == "borrowed"
    assert not list(client.items("/v1/jobs", kind="pull"))
    for wrong, cause in (("gsm9k", "The catalogue has leaderboard"), ("no.faqbank", "cannot be opened")):
        with pytest.raises(InputError, match=cause):
            run(client, history=wrong, bank="third")


def test_a_users_own_bank_with_other_ids_lends_before_a_public_one(client, mirror):
    rows = [[f"m{n}", *row] for n, row in enumerate(simulated_scores(5, len(ISSUES)))]
    table = "\n".join(",".join(map(str, row)) for row in [["model", *ISSUES], *rows])
    client.add_bank("swe_bench", ("mine.csv", table.encode()))
    report = run(client, budget=2)
    assert (report.session["bank"], report.result.history) == ("swe_bench.swe_bench", "borrowed")
    assert client.bank("swe_bench")["version"] == 1 and not mirror.asked
