"""The driver needs nothing of a harness but the protocol."""

import pytest

from faqserve_client import InputError, Question
from faqserve_client.harnesses.banking import Benchmark
from faqserve_client.harnesses.options import RunOptions
from faqserve_client.harnesses.run import Harness, run_harness
from faqserve_client.models import Observation
from faqserve_client.scoring import Scoring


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
