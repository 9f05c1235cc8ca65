"""Scores that are known beforehand, and several hints, on simulated models and judges."""

import numpy as np
import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from faqserve.adaptive.arrays import sigmoid
from faqserve.adaptive.holdout.replay import Replay
from faqserve.errors import InputError


def by_id(values, positions=None):
    return {f"q{j}": values[j] for j in (range(len(values)) if positions is None else positions)}


def finished(fitted, scores, baseline_scores=None, **settings):
    Replay(session := faqserve.Session(fitted, **settings), scores, baseline_scores).run()
    return session


def test_known_scores_count_and_are_neither_asked_nor_paid_for(fitted, newcomers):
    scores = newcomers[0]
    known = by_id(scores, np.flatnonzero(scores == 0)[:100])
    session = finished(fitted, scores, known=known, seed=0)
    result = session.result
    assert not known.keys() & {draw.question for draw in session.draws}
    assert (result.scored, result.questions, result.quoted.interval) == (500, 500, "exact")
    assert result.estimate == pytest.approx(scores.mean(), abs=1e-12)
    assert session.expected_scores() == by_id(scores)


def test_groups_pairs_and_bars_are_about_all_the_questions():
    groups, ours, theirs = [*"aabbcc"], np.array([1, 0, 1, 1, 0, 0.5]), np.array([0, 0, 0, 1, 1, 0])
    fitted = faqserve.fit(bank_of(np.empty((0, 6)), groups))
    result = finished(fitted, ours, known=by_id(ours, [0, 1, 2]), seed=0).result
    assert [group.estimate for group in result.groups] == pytest.approx([0.5, 1, 0.25])
    # The baseline is ahead on the questions that are asked, and behind on all.
    known = by_id(np.column_stack([ours, theirs]), [0, 2])
    result = finished(fitted, ours, theirs, baseline="other", known=known, seed=0).result
    assert (result.estimate, result.verdict) == (pytest.approx(0.25), "above")
    gate = finished(fitted, ours, known=by_id(ours, [0, 2, 3]), threshold=0.45, seed=0).result
    assert (gate.verdict, gate.scored) == ("above", 1)


def test_the_interval_covers_when_only_failures_are_known(blank, newcomers):
    covered = []
    for seed in range(200):
        scores = newcomers[seed % len(newcomers)]
        known = by_id(scores, np.argsort(scores, kind="stable")[:120])
        result = finished(blank, scores, known=known, budget=60, seed=seed).result
        covered.append(result.low <= scores.mean() + 1e-12 and scores.mean() - 1e-12 <= result.high)
    assert np.mean(covered) >= 0.92


def variance(fitted, scores, budget, **settings):
    """The estimate's true variance, on the bank's scale."""
    found = []
    for seed in range(6):
        replay = Replay(faqserve.Session(fitted, budget=budget, seed=seed, **settings), scores)
        replay.run(lag=0.2)
        found.append((replay.standard_error() * replay.session.log.estimand.scale.span) ** 2)
    return np.mean(found)


@pytest.fixture(scope="module")
def judged():
    """Scores, and five judges' of which only the last knows anything."""
    random = np.random.default_rng(0)
    quality = random.normal(size=600)
    scores = (random.random(600) < sigmoid(6 * quality)).astype(float)
    return scores, np.column_stack([random.random((600, 4)), 0.7 + 0.2 * sigmoid(quality)])


def test_the_good_one_of_several_hints_is_found_and_useless_ones_cost_little(blank, judged):
    scores, judges = judged
    plain = variance(blank, scores, 150)
    assert variance(blank, scores, 150, hints=by_id(judges)) < plain / 1.8
    assert variance(blank, scores, 150, hints=by_id(judges[:, :4])) < 1.05 * plain


def test_hints_serve_as_well_where_marks_keep_to_a_part_of_the_scale(blank):
    random = np.random.default_rng(0)
    quality = random.normal(size=600)
    marks, judges = (sigmoid(quality[:, None] + random.normal(size=(600, count))) for count in (1, 5))

    def gain(spread):
        scores = 0.5 + spread * (marks[:, 0] - 0.5)
        return variance(blank, scores, 30) / variance(blank, scores, 30, hints=by_id(judges))

    assert gain(0.4) > 0.99 * gain(1) > 1.5


def test_known_scores_teach_and_badly_chosen_ones_cost_little(blank, judged):
    scores, judges = judged

    def gain(positions):
        rest = [f"q{j}" for j in range(600) if j not in positions]
        alone = variance(blank, scores, 40, hints=by_id(judges), subset=rest) * (len(rest) / 600) ** 2
        return alone / variance(blank, scores, 40, hints=by_id(judges), known=by_id(scores, positions))

    assert gain(range(150)) > 1.3
    assert gain(np.flatnonzero(scores == 0)[:150].tolist()) > 0.95


def test_questions_with_the_same_hints_share_what_is_learned(blank):
    random = np.random.default_rng(0)
    answer = random.integers(60, size=600)
    scores, hints = random.integers(2, size=60)[answer].astype(float), random.random(60)[answer]
    assert variance(blank, scores, 150, hints=by_id(hints)) < variance(blank, scores, 150) / 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"known": {"nowhere": 1}}, "no question 'nowhere'"),
        ({"known": {"q1": 2}}, "known score for question 'q1' is 2, outside"),
        ({"known": {"q1": None}}, "not a number"),
        ({"known": {"q1": 1}, "baseline": "other"}, "two known scores"),
        ({"known": {"q1": 1}, "sampled": True}, "one run's"),
        ({"known": {"q1": 1}, "metrics": {"other": {}}}, "further metrics"),
        ({"known": {"q1": 1}, "method": "paper"}, "cannot use known"),
        ({"known": {"q1": 1, "q2": 0}, "subset": ["q1", "q2"]}, "the result is 0.5"),
        ({"hints": {"q1": [1, 0], "q2": 1}}, "None for each gap"),
        ({"hints": {"q1": [1, 7]}}, "hint for question 'q1' is 7"),
        ({"hints": {"q1": [0] * 17}}, "from 1 to 16"),
        ({"baseline_hints": {"q1": 1}}, "name a baseline"),
    ],
)
def test_bad_input_is_refused(fitted, settings, words):
    with pytest.raises(InputError, match=words):
        faqserve.Session(fitted, **settings)
