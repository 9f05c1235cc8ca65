"""The driver needs nothing of a harness but the protocol."""

from dataclasses import replace
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from faqserve_client import InputError, Question, harnesses
from faqserve_client._runner.banks import Benchmark
from faqserve_client._runner.choices import Faults
from faqserve_client._runner.harness import Harness
from faqserve_client._runner.options import RunOptions
from faqserve_client._runner.single import run_harness
from faqserve_client._runner.suite import run_suite
from faqserve_client._scoring.batches import Scoring
from faqserve_client.types import Observation


class Parity(Harness):
    name, models = "parity", ("evens",)

    def __init__(self, task):
        self.task, self.loaded = task, False

    def benchmark(self, recorded, stored):
        self.found = recorded, stored()
        return Benchmark({"harness": self.name, "metric": "even"}, [Question(str(n)) for n in range(5)])

    def load(self):
        self.loaded = True
        return Scoring([lambda question: Observation(int(question.id) % 2 == 0)])


def test_a_new_harness_gets_banks_gates_and_reports(server, bank):
    first, second = Parity(bank), Parity(bank)
    report = run_harness(first, RunOptions(url=server.url, threshold=0.6))
    assert (report.result.estimate, report.gate) == (pytest.approx(0.6), "pass")
    assert (report.session["bank"], report.details["metric"], first.found) == (bank, "even", ({}, []))
    with pytest.raises(InputError, match="no model 'odds'"):
        run_harness(second, RunOptions(url=server.url, not_worse_than="odds"))
    assert second.found[0]["metric"] == "even" and len(second.found[1]) == 5 and not second.loaded


class Mistakes(Parity):
    """From 0 to 10, and fewer are better."""

    def __init__(self, task, more=0):
        self.task, self._more = task, more

    def benchmark(self, recorded, stored):
        return replace(super().benchmark(recorded, stored), higher_is_better=False, example_score=4)

    def load(self):
        return Scoring([lambda question: Observation(int(question.id) + self._more)])


def test_a_suites_bars_allow_for_scales_and_directions(server, bank):
    def run(more=0, **options):
        members = {"even": Parity(f"{bank}-even"), "slips": Mistakes(f"{bank}-slips", more)}
        options = RunOptions(url=server.url, weights="slips=3", name="old", **options)
        return run_suite(members, options, Faults())

    with pytest.raises(InputError, match=r"slips: .*such as 4.*--scale-of"):
        run()
    overall = (0.6 + 3 * (1 - 2 / 10)) / 4
    assert run(scale_of=["slips=0,10"], add_to_history=True).result.overall.estimate == pytest.approx(overall)

    each = run(1, not_worse_than="old", margin=0.08)
    bars = [task["threshold"] for task in each.study["settings"]["tasks"].values()]
    assert bars == pytest.approx([0.6 - 0.08, 2 + 0.8]) and each.exit_code == 1
    together = run(1, not_worse_than="old", margin=0.08, gate="overall")
    assert (
        together.study["settings"]["threshold"] == pytest.approx(overall - 0.08) and together.exit_code == 0
    )
    assert run(2, not_worse_than="old", margin=0.08, gate="overall").exit_code == 1
    for bar, words in (
        ({"at_most": 0.5}, "point one way"),
        ({"threshold": 0.5, "gate": "tasks"}, "scales differ"),
    ):
        with pytest.raises(InputError, match=words):
            run(**bar)


def test_the_report_knows_that_lower_is_better_without_a_bar(server, client, bank):
    where = {"url": server.url, "scale": (0, 10)}
    run_harness(Mistakes(bank), RunOptions(name="old", add_to_history=True, **where))
    alone = run_harness(Mistakes(bank, 1), RunOptions(parent="old", **where))
    suite = client.create_suite({"slips": {"bank": bank, "lower_is_better": True}}, "new")
    race = client.create_race(bank, ["new", "newer"], lower_is_better=True)
    for study in suite, race:
        while not study.finished:
            study.tell({question: int(question.id) + 1 for question in study.ask(10)})
    for id in alone.session_id, suite.sessions["slips"], race.sessions["new"]:
        report = client.session(id).flips("old")
        assert {flip["change"] for flip in report["questions"]} == {"worse"}
        assert report["lower_is_better"] and "Lower scores are better" in report["conclusion"]
    assert not client.session(alone.session_id).flips(lower_is_better=False)["lower_is_better"]


def test_a_new_harness_is_one_folder_and_one_line(server, bank, tmp_path, monkeypatch):
    """The example of the contributor's page, as it stands there."""
    page = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text()
    (tmp_path / "my_harness").mkdir()
    (tmp_path / "my_harness" / "command.py").write_text(page.split("```python\n")[1].split("```")[0])
    monkeypatch.setattr(harnesses, "__path__", [*harnesses.__path__, str(tmp_path)])
    monkeypatch.setattr(harnesses, "HARNESSES", (*harnesses.HARNESSES, "my-harness"))
    app = typer.Typer()
    app.command()(harnesses.commands("evaluate")["my-harness"])
    done = CliRunner().invoke(
        app, ["--model", "m", "--bank", bank, "--threshold", "0.8", "--url", server.url]
    )
    assert done.exit_code == 1 and "The model fails: the score is below 0.8" in done.stdout
    assert "my-harness" not in harnesses.commands("race")
