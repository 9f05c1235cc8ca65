"""Models that history misleads about, and a harness that makes life hard. The tests use these too."""

import heapq

import numpy as np

from faqserve import Observation, Session
from faqserve.adaptive.holdout.clock import Clock, answers_from, run_on_clock
from faqserve.adaptive.holdout.replay import Replay
from faqserve.adaptive.inference.random_sample import random_sample_error, random_sample_width

_LOSSES = (1, 2, 10)
HOSTILE_KINDS = (
    "shuffled",
    "inverted",
    "50% of errors fixed",
    "96% of errors fixed",
    *(f"copy, {lost}% lost{naming}" for naming in ("", ", named") for lost in _LOSSES),
)


def hostile_model(kind, scores, history, random):
    """Simulated scores of this kind, and the parent to name. The kind "real" is `scores` themselves."""
    if kind == "real":
        return scores, None
    if kind == "shuffled":
        return random.permutation(scores), None
    if kind == "inverted":
        return 1 - scores, None
    chosen = random.random(len(scores)) < int(kind.removeprefix("copy, ").partition("%")[0]) / 100
    if kind.endswith("fixed"):
        return np.where(chosen, 1.0, scores), None
    parent = int(random.integers(len(history.rows)))
    copied = np.nan_to_num(history.dense_row(parent))
    return np.where(chosen, 0.0, copied), history.rows[parent].name if kind.endswith("named") else None


def flipped(scores, share, random):
    """A simulated child that differs on exactly this share of the answers."""
    places = random.permutation(len(scores))[: round(share * len(scores))]
    child = scores.copy()
    child[places] = 1 - child[places]
    return child


def collapsed(scores, share, random):
    """Graded scores of which this share has fallen to the bottom of the scale."""
    return np.where(random.permutation(len(scores)) < share * len(scores), 0.0, scores)


def covers(low, high, truth):
    return low - 1e-9 <= truth <= high + 1e-9


def run_with_costs(fitted, scores, costs, max_cost, random, in_flight=64):
    """The result at a cost stop. A dear answer takes longer to come back."""
    session = Session(fitted, max_cost=max_cost, seed=int(random.integers(2**48)))
    positions, now, due = fitted.bank.question_positions, 0.0, []
    while not session.finished:
        for question in session.ask(in_flight - len(due)):
            heapq.heappush(due, (now + costs[positions[question]], question))
        now, question = heapq.heappop(due)
        session.tell({question: Observation(scores[positions[question]], costs[positions[question]])})
    return session.result


def coverage_trial(fitted, scores, random, labels, width, **settings):
    """Coverage at each of `labels`, with the first at once, at a width with 256 out, and at any time."""
    replay = Replay(Session(fitted, seed=int(random.integers(2**48)), **settings), scores)
    covered, always = [], True
    for count in labels:
        replay.run(until=count, lag=0.2)
        result = replay.session.result
        covered.append(covers(result.low, result.high, replay.truth))
        # The anytime interval only ever shrinks, so it covers now only if it has at every step before.
        always &= covers(result.anytime_low, result.anytime_high, replay.truth)
    replay = Replay(Session(fitted, seed=int(random.integers(2**48)), **settings), scores)
    replay.tell(replay.session.ask(labels[0]))
    covered.append(covers(*replay.session.log.estimator.fixed_interval(), replay.truth))
    session = Session(fitted, width=width, seed=int(random.integers(2**48)), **settings)
    run_on_clock(session, answers_from(session, scores[None], random, Clock()), slots=256)
    return [*covered, covers(*session.log.hull.fixed_interval(), replay.truth), always]


def gains(fitted, models, labels, seed=0, lag=1 / 32):
    """The gain and the width gain at each number of `labels`, over pairs of scores and session settings."""
    ours, theirs = [], []
    for number, (scores, settings) in enumerate(models):
        replay = Replay(Session(fitted, seed=seed + number, **settings), scores)
        shares = np.full(len(scores), 1 / len(scores))
        for count in labels:
            replay.run(until=count, lag=lag)
            low, high = replay.session.log.estimator.fixed_interval()
            ours.append((replay.standard_error(), high - low))
            theirs.append(
                (random_sample_error(shares, scores, count), random_sample_width(shares, scores, count, 0.95))
            )
    ours, theirs = (np.reshape(values, (-1, len(labels), 2)).mean(axis=0) for values in (ours, theirs))
    return np.square(theirs / ours).T
