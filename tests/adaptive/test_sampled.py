"""Models that sample, simulated by coins with known rates. benchmarks/adaptive/sampled.py runs real rates."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from benchmarks.adaptive.sampling_models import SAMPLED_KINDS, hostile_rates, run_sampled
from benchmarks.adaptive.trials import covers
from faqserve import Observation, Session
from faqserve.adaptive.arrays import sigmoid
from faqserve.adaptive.sampling import sweeps
from faqserve.errors import NotAskedError, SettingsError
from tests.adaptive.simulated import assert_covers

QUESTIONS = 40
GROUPS = np.array(["a"] * 30 + ["b"] * 10)


@pytest.fixture(scope="module")
def rates():
    random = np.random.default_rng(0)
    noise = random.normal(size=(32, QUESTIONS))
    return sigmoid(random.normal(size=(32, 1)) + 3 * random.normal(size=QUESTIONS) + noise)


@pytest.fixture(scope="module")
def fitted(rates):
    return faqserve.fit(bank_of(rates[:12], GROUPS.tolist()))


class Chooser:
    """Stands in for the sampler's random numbers, and takes the branch that `path` names at each choice."""

    def __init__(self, path):
        self.path, self.place, self.chance, self.branches = path, 0, 1.0, []

    def choose(self, chances):
        branch = self.path[self.place] if self.place < len(self.path) else 0
        self.place, self.chance = self.place + 1, self.chance * chances[branch]
        self.branches.append((branch, len(chances)))
        return branch

    def sweep(self, expected, _):
        """With two questions and two draws, the fractions make one cell at most."""
        whole = np.floor(expected + 1e-9).astype(int)
        places = list(np.repeat([0, 1], whole))
        if len(places) < round(expected.sum()):
            places.append(self.choose(expected - whole))
        return np.array(places[:: 1 - 2 * self.choose([0.5, 0.5])]), np.ones(2)


@pytest.mark.parametrize(
    ("labels", "batch"), [(3, 1), (4, 1), pytest.param(5, 2, marks=pytest.mark.slow), (5, 3)]
)
def test_the_estimate_is_unbiased_over_every_sweep_and_sample(monkeypatch, labels, batch):
    fitted = faqserve.fit(bank_of(np.array([[0.9, 0.4], [1, 0.2]]), weights=[3, 1]))
    truth, total, mean, path = np.array([0.8, 0.3]), 0.0, 0.0, []
    while path is not None:
        chooser = Chooser(path)
        monkeypatch.setattr(sweeps, "sweep_of", chooser.sweep)
        session = Session(fitted, sampled=True, budget=50, seed=0)
        while len(session.draws) < labels:
            for draw in session.draw(min(batch, labels - len(session.draws))):
                rate = truth[int(draw.question[1:])]
                session.observe([Observation(chooser.choose([1 - rate, rate]), draw=draw.index)])
        total, mean = total + chooser.chance, mean + chooser.chance * session.log.estimator.unclipped
        taken = [branch for branch, _ in chooser.branches]
        last = max(
            (at for at, (branch, count) in enumerate(chooser.branches) if branch + 1 < count), default=None
        )
        path = None if last is None else [*taken[:last], taken[last] + 1]
    assert (total, mean) == pytest.approx((1, 0.75 * 0.8 + 0.25 * 0.3), abs=1e-12)


def test_a_sweep_has_the_counts_and_the_evenness_that_it_states():
    """The enumeration above trusts these."""
    expected, random = np.array([0.1, 0.45, 0.7, 1.0, 1.25, 2.5]), np.random.default_rng(0)
    drawn = [sweeps.sweep_of(expected, random) for _ in range(8000)]
    counts = np.array([np.bincount(places, minlength=6) for places, _ in drawn])
    assert counts.mean(axis=0) == pytest.approx(expected, abs=0.02)
    assert 1 - counts.var(axis=0) / expected == pytest.approx(
        np.mean([one for _, one in drawn], axis=0), abs=0.05
    )
    assert np.bincount([places[0] for places, _ in drawn]) / 8000 == pytest.approx(expected / 6, abs=0.02)


@pytest.mark.parametrize(
    "settings",
    [{}, {"budget": 40}, {"budget": 160}, {"width": 0.2, "in_flight": 64, "slow_when_wrong": True}],
    ids=["one run", "independent", "sweeps", "width"],
)
def test_the_expected_score_is_covered(fitted, rates, settings):
    hits = []
    for run in range(350):
        random, kind = np.random.default_rng(run), ("real", *SAMPLED_KINDS)[run % 7]
        own = hostile_rates(kind, rates[12 + run % 20], random)
        result = run_sampled(fitted, own, random, **settings).result
        group = result.groups[run % 2]
        hits.append(
            (
                covers(result.low, result.high, own.mean()),
                covers(result.anytime_low, result.anytime_high, own.mean()),
                covers(group.low, group.high, own[group.name == GROUPS].mean()),
            )
        )
    for column in np.transpose(hits):
        assert_covers(column)


@pytest.mark.parametrize("settings", [{}, {"budget": 120}], ids=["one run", "sweeps"])
def test_an_expected_difference_is_covered(fitted, rates, settings):
    hits = []
    for run in range(300):
        first, second = rates[12 + run % 20], rates[12 + run % 7]
        result = run_sampled(fitted, first, np.random.default_rng(run), second, **settings).result
        hits.append(covers(result.low, result.high, (first - second).mean()))
    assert_covers(hits)


def test_repeats_go_to_unsettled_questions_and_beat_equal_epochs():
    own, blank = np.array([0.0, 1.0, 0.0, 0.5] * 10), faqserve.fit(bank_of(np.empty((0, QUESTIONS))))
    adaptive, equal = (
        run_sampled(blank, own, np.random.default_rng(0), budget=48 * QUESTIONS, method=method)
        for method in ("adaptive", "random")
    )
    assert set(Counter(draw.question for draw in equal.draws).values()) == {48}
    assert equal.result.estimate == pytest.approx(np.mean(equal.log.labels), abs=2e-3)
    assert np.mean([own[int(draw.question[1:])] == 0.5 for draw in adaptive.draws]) > 0.45
    assert (equal.result.width / adaptive.result.width) ** 2 > 1.4
    assert 1.3 < adaptive.result.label_ratio < 2.6 and 0.85 < equal.result.label_ratio < 1.15


def test_with_no_stop_rule_it_is_one_full_run_that_is_not_exact(fitted):
    calls = []
    result = faqserve.evaluate(fitted, lambda question: calls.append(question) or 1, sampled=True, batch=7)
    assert sorted(calls) == sorted(fitted.bank.question_positions)
    assert (result.estimate, result.target, result.quoted.interval) == (1, "expected", "fixed")
    assert result.low < 1 - 2.5 / QUESTIONS


def test_a_gate_alone_stays_within_one_full_run(fitted):
    session = run_sampled(fitted, np.full(QUESTIONS, 0.5), np.random.default_rng(0), threshold=0.5)
    assert (len(session.draws), session.result.verdict) == (QUESTIONS, None)


def test_the_references_noise_keeps_a_model_from_failing_against_itself(fitted):
    own, wrong = np.full(QUESTIONS, 0.5), Counter()
    error = 0.5 / np.sqrt(QUESTIONS)
    for run, counted in product(range(120), (True, False)):
        random = np.random.default_rng(run)
        bar = np.mean(random.random(QUESTIONS) < own)
        settings = {"threshold": bar, "threshold_error": error * counted, "budget": 400, "in_flight": 64}
        wrong[counted] += run_sampled(fitted, own, random, **settings).result.verdict is not None
    assert wrong[True] <= 6 and wrong[False] > 24


def test_ask_never_has_a_question_out_twice_and_a_second_score_is_refused():
    session = Session(faqserve.fit(bank_of(np.empty((0, 3)))), sampled=True, budget=30, seed=0)
    while not session.finished:
        asked = session.ask(8)
        assert len(set(asked)) == len(asked) > 0 and not session.ask(8)
        session.tell(dict.fromkeys(asked, 1))
        with pytest.raises(NotAskedError, match="each time that it was asked"):
            session.tell({asked[0]: 1})
    assert session.result.scored == 30


@pytest.mark.parametrize(
    "settings", [{"sampled": True, "method": "paper"}, {"threshold_error": 0.1}, {"max_cost": 0}]
)
def test_settings_that_do_not_fit_are_refused(fitted, settings):
    with pytest.raises(SettingsError):
        Session(fitted, **settings)
