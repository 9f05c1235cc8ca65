"""Simulated models that sample: coins are flipped with known rates. The tests use these too."""

import heapq

import numpy as np

from faqserve import Observation, Session

SAMPLED_KINDS = ("shuffled", "inverted", "near perfect", "fair coins", "rarely right", "not sampling")


def hostile_rates(kind, rates, random):
    return {
        "real": rates,
        "shuffled": random.permutation(rates),
        "inverted": 1 - rates,
        "near perfect": np.maximum(rates, 0.98),
        "fair coins": np.full(len(rates), 0.5),
        "rarely right": np.full(len(rates), 0.03),
        "not sampling": rates.round(),
    }[kind]


def run_sampled(fitted, rates, random, baseline_rates=None, in_flight=16, slow_when_wrong=False, **settings):
    """The finished session. With `slow_when_wrong`, a wrong answer takes five times as long to come back."""
    baseline = None if baseline_rates is None else "baseline"
    session = Session(fitted, sampled=True, baseline=baseline, seed=int(random.integers(2**48)), **settings)
    positions, now, due = fitted.bank.question_positions, 0.0, []
    models = [own for own in (rates, baseline_rates) if own is not None]
    while not session.finished:
        for draw in session.draw(in_flight - len(due)):
            scores = [float(random.random() < own[positions[draw.question]]) for own in models]
            delay = random.exponential(5 - 4 * scores[0]) if slow_when_wrong else 1
            heapq.heappush(due, (now + delay, draw.index, scores))
        now, told = due[0][0], []
        while due and due[0][0] == now:
            _, index, scores = heapq.heappop(due)
            told += [Observation(score, draw=index, model=model) for model, score in enumerate(scores)]
        session.observe(told)
    return session
