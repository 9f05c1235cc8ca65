"""Simulated banks with a known truth, and ways to run sessions on them."""

import numpy as np
from scipy.stats import binomtest

from faqserve import Session
from faqserve.adaptive.arrays import sigmoid
from faqserve.adaptive.holdout.replay import Replay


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


def one_by_one(fitted, scores, **settings):
    return Session(fitted, **settings).run(lambda question: scores[fitted.bank.question_positions[question]])


def answer(session, scores, questions):
    positions = session.fitted.bank.question_positions
    return session.tell({question: scores[positions[question]] for question in questions})


def assert_covers(hits, level=0.95):
    """Passes only if the runs, which must be independent, show that coverage is not a step under the level.

    That step doubles the misses: at level 95 %, a true 90 % fails 99 times in 100, however few the runs are.
    Coverage must also be within chance of the guarantee, which allows a fifth more misses: 94 %.
    """
    covered, runs, misses = int(np.sum(hits)), len(hits), 1 - level
    assert binomtest(covered, runs, 1 - 2 * misses, alternative="greater").pvalue < 0.01, covered / runs
    assert binomtest(covered, runs, 1 - 1.2 * misses, alternative="less").pvalue > 0.01, covered / runs
