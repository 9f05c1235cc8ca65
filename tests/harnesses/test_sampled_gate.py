"""The gate against a reference that was sampled. The mock's replies are simulated coin flips."""

import csv
import gzip
import random
from collections import Counter

import pytest

from faqserve_client import InputError
from faqserve_client.harnesses.endpoint import EndpointModel, evaluate
from tests.harnesses.chat_mock import completion, number_in
from tests.harnesses.conftest import json_lines
from tests.harnesses.test_sampled import add_sums
from tests.harnesses.test_sampled import mock as mock
from tests.real_data import REAL_DATA

RATES = REAL_DATA / "rates" / "math500.csv.gz"


@pytest.fixture
def run(server, bank, mock):
    def run(rates, seed, temperature=0.7, **options):
        asked = Counter()

        def flip(body):
            asked[number := number_in(body)] += 1
            right = random.Random(f"{seed} {number} {asked[number]}").random() < rates[number]
            return 200, {}, completion(f"Answer: {number + right}")

        mock.interfere = flip
        model = EndpointModel("p0", mock.url, parameters={"temperature": temperature})
        return evaluate(model, url=server.url, bank=bank, progress=False, draw_seed=seed, **options)

    return run


def row_of(client, bank, name):
    version = client.bank(bank)["version"]
    return next(row for row in client.items(f"/v1/banks/{bank}/rows", version=version) if row["name"] == name)


def test_a_row_of_unknown_making_has_noise_only_for_a_sampled_run(run, client, bank):
    add_sums(client, bank, 20)
    history = ({"model": "old", "question": f"q{n}", "score": n % 2} for n in range(20))
    client.add_bank(bank, ("h.jsonl", json_lines(history)))
    rates, noise = [n % 2 for n in range(20)], row_of(client, bank, "old")["noise"]["weighted"]
    assert run(rates, 0, not_worse_than="old").session["threshold_error"] == noise > 0
    cold = run(rates, 0, temperature=0, not_worse_than="old")
    assert (cold.gate, cold.session["threshold_error"]) == ("pass", 0)


def test_a_session_with_repeats_is_a_reference_by_its_estimate(run, client, command, bank):
    add_sums(client, bank, 10)
    first = run([0.5] * 10, 0, budget=40, name="old", add_to_history=True)
    gated = run([1, 0] * 5, 1, not_worse_than="old", sampled=False)
    assert gated.session["threshold"] == pytest.approx(first.result.estimate)
    assert gated.session["threshold_error"] == row_of(client, bank, "old")["noise"]["weighted"] > 0
    assert (gated.result.stop_reason, gated.result.verdict, gated.gate) == ("exhausted", None, "undecided")
    judged = command("gate", gated.session_id)
    assert judged.exit_code == 3 and "equal" not in judged.stdout and "standard error" in judged.stdout
    with pytest.raises(InputError, match="not of the macro average"):
        run([0.5] * 10, 1, not_worse_than="old", average="macro")


@pytest.mark.skipif(not RATES.exists(), reason="needs the rates of MATH-500")
@pytest.mark.parametrize("seed", [0, 10, 20])
def test_a_model_does_not_fail_against_itself_and_a_worse_one_does(run, client, bank, seed):
    with gzip.open(RATES, "rt") as file:
        rows = [list(map(float, row[1:])) for row in list(csv.reader(file))[1:]]
    rates = rows[3 + seed]
    worse = [rate * (1 - 0.12 * len(rates) / sum(rates)) for rate in rates]
    add_sums(client, bank, len(rates))
    run(rates, seed, name="earlier", add_to_history=True)
    gate = {"not_worse_than": "earlier", "margin": 0.01}
    reports = [run(rates, seed + 1, **gate), run(worse, seed + 2, **gate)]
    print(sum(rates) / len(rates), [(r.gate, r.result.scored, r.session["threshold_error"]) for r in reports])
    assert reports[0].gate != "fail" and reports[1].gate == "fail"
