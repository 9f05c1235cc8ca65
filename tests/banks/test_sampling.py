"""How a row was sampled, and its noise."""

from dataclasses import replace

import numpy as np
import pytest

import faqserve
from faqserve.banks.bank import Bank, Cells, HistoryRow, Question
from faqserve.banks.noise import Noise, standard_error
from faqserve.banks.sampling import PREFIX, sampling_of
from tests.logs.written import inspect_log, lm_eval_log, write_inspect, write_lm_eval

LONG = "model,question,seed,score\na,q1,0,1\na,q1,1,0\na,q2,0,1\na,q2,1,1\nb,q1,0,1\nb,q1,1,1\nc,q1,0,1\n"


def read(tmp_path, text, **options):
    (tmp_path / "history.csv").write_text(text)
    return faqserve.read_bank(tmp_path / "history.csv", **options)


def told(bank):
    found = (sampling_of(bank, position) for position in range(len(bank.rows)))
    return [(each.sampled, each.epochs, each.averaged_epochs) for each in found]


def as_released(bank):
    rows = [replace(r, info={n: v for n, v in r.info.items() if not n.startswith(PREFIX)}) for r in bank.rows]
    return replace(bank, rows=tuple(rows))


def test_a_wide_tables_columns_say_how_rows_were_sampled(tmp_path):
    lines = ["a,yes,,,1,0", "b,,0.7,4,0.25,1", "c,,0,,1,0", "d,,,,1,1", "e,,,3,1,0", "f,no,1,1,0,0"]
    bank = read(tmp_path, "\n".join(["model,Sampled,temperature,n_samples,q1,q2", *lines]))
    assert [question.id for question in bank.questions] == ["q1", "q2"]
    expected = [(True, None, 1), (True, 4, 4), (False, None, 1), (None, None, 1), (None, 3, 1), (False, 1, 1)]
    assert told(bank) == expected


def test_a_long_tables_repeats_are_sampled_if_they_differ(tmp_path):
    assert told(read(tmp_path, LONG)) == [(True, 2, 2), (None, 2, 2), (None, None, 1)]
    text = "model,question,temperature,samples,score\na,q1,0.6,8,0.5\na,q2,0.6,4,0.25\nb,q1,0,1,1\n"
    assert told(read(tmp_path, text)) == [(True, 4, 4), (False, 1, 1)]


def test_a_table_that_an_earlier_release_read_changes_nothing(tmp_path):
    old = as_released(read(tmp_path, LONG))
    assert read(tmp_path, LONG, base=old).rows == old.rows
    # That release took these columns for questions.
    questions = tuple(map(Question, ("sampled", "temperature", "q1")))
    old = Bank(questions, (HistoryRow("a"),), Cells.from_dense(np.ones((1, 3))))
    again = read(tmp_path, "model,sampled,temperature,q1\na,true,1,1\n", base=old)
    assert (again.rows, again.questions) == (old.rows, old.questions)


@pytest.mark.parametrize(
    ("backend", "kind", "generation", "sampled"),
    [
        ("hf", None, None, None),
        ("hf", "multiple_choice", {"temperature": 1}, False),
        ("hf", "generate_until", {}, False),
        ("hf", "generate_until", {"temperature": 0.7, "do_sample": True}, True),
        ("local-chat-completions", "generate_until", {}, False),
        ("local-chat-completions", "generate_until", {"temperature": 1, "do_sample": False}, True),
    ],
)
def test_lm_evals_generation_settings(tmp_path, backend, kind, generation, sampled):
    log = lm_eval_log()
    log[0]["config"]["model"] = backend
    log[0]["configs"]["sums"] |= {"output_type": kind, "generation_kwargs": generation, "repeats": 4}
    choice = {"metric": "acc", "filter": "loose"}
    bank = faqserve.read_bank(write_lm_eval(tmp_path, log), **choice)
    assert told(bank) == [(sampled, kind and 4, 1)]
    old = as_released(bank)
    assert faqserve.read_bank(tmp_path, base=old, **choice).rows == old.rows


@pytest.mark.parametrize(
    ("config", "second", "sampled"),
    [({}, "CI", True), ({"temperature": 0}, "CI", False), ({"temperature": 0}, "IC", True)],
)
def test_inspects_temperature_and_epochs(tmp_path, config, second, sampled):
    log = inspect_log("CI", mean=0.5) | {"plan": {"config": config}}
    log["eval"]["config"]["epochs"] = 2
    log["samples"] += [each | {"epoch": 2} for each in inspect_log(second)["samples"]]
    assert told(faqserve.read_bank(write_inspect(tmp_path / "log.eval", log))) == [(sampled, 2, 2)]


def error_of_first_row(scores, epochs=1):
    questions = tuple(Question(f"q{n}") for n in range(scores.shape[1]))
    bank = Bank(questions, tuple(HistoryRow(f"m{n}") for n in range(len(scores))), Cells.from_dense(scores))
    return standard_error(Noise(bank).variances(0, epochs), np.ones(len(questions)), epochs)


@pytest.mark.parametrize(("rows", "epochs", "most"), [(1, 1, 1.6), (40, 1, 1.12), (2, 4, 1.03)])
def test_noise_is_near_the_true_deviation_of_simulated_rows(rows, epochs, most):
    rng = np.random.default_rng(0)
    rates = 1 / (1 + np.exp(rng.normal(0, 3, 200) + rng.normal(0, 0.5, (rows, 1))))
    true = np.sqrt((rates[0] * (1 - rates[0])).sum() / epochs) / 200
    found = [error_of_first_row(rng.binomial(epochs, rates) / epochs, epochs) for _ in range(100)]
    assert 0.98 < np.mean(found) / true < most


def test_neither_a_copy_nor_a_lucky_neighbour_hides_the_noise():
    rng = np.random.default_rng(0)
    found = []
    for _ in range(50):
        scores = rng.integers(0, 2, (200, 60)).astype(float)
        scores[1] = scores[2] = scores[0]
        scores[2, 0], scores[3] = 1 - scores[0, 0], np.where(np.arange(60) < 40, scores[0], np.nan)
        found.append(error_of_first_row(scores))
    assert np.mean(found) == pytest.approx(0.5 / np.sqrt(60), rel=0.03)


@pytest.mark.parametrize("epochs", [1, 4])
def test_samples_that_all_agree_still_have_noise(epochs):
    assert error_of_first_row(np.ones((1, 30)), epochs) == pytest.approx(1 / 30 / epochs)
