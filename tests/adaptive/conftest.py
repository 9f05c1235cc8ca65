import pytest

import faqserve
from benchmarks.adaptive.banks import bank_of
from tests.adaptive.simulated import simulated_scores

HISTORY_MODELS = 30


@pytest.fixture(scope="session")
def all_scores():
    return simulated_scores(HISTORY_MODELS + 40, 600, seed=0)


@pytest.fixture(scope="session")
def fitted(all_scores):
    return faqserve.fit(bank_of(all_scores[:HISTORY_MODELS]))


@pytest.fixture(scope="session")
def blank(fitted):
    """The same questions with no history."""
    return faqserve.fit(fitted.bank.with_rows([]))


@pytest.fixture(scope="session")
def newcomers(all_scores):
    """Models that the fit has not seen."""
    return all_scores[HISTORY_MODELS:]
