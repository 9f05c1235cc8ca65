"""Simulated banks with a known truth, and ways to run sessions on them."""

import numpy as np

from faqserve import Session
from faqserve.adaptive.arrays import sigmoid
from faqserve.adaptive.replay import Replay


def simulated_scores(models, questions, seed, level=0.0):
    """Coin flips from a factor model with abilities, difficulties and two skills."""
    random = np.random.default_rng(seed)
    skills = random.normal(size=(models, 2)) @ random.normal(size=(2, questions))
    logits = level + random.normal(size=(models, 1)) + 2 * random.normal(size=questions) + skills
    return (random.random(logits.shape) < sigmoid(logits)).astype(float)


def finished(fitted, scores, baseline_scores=None, **settings):
    replay = Replay(Session(fitted, **settings), scores, baseline_scores)
    replay.run(lag=0.2)
    return replay


def answer(session, scores, questions):
    positions = session.fitted.bank.question_positions
    return session.tell({question: scores[positions[question]] for question in questions})


def assert_covers(hits, level):
    """Fails when coverage is more than three simulation errors short of the level."""
    assert np.mean(hits) >= level - 3 * np.sqrt(level * (1 - level) / len(hits))
