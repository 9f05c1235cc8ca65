from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from tests.real_data import REAL_DATA

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Tests run side by side, and BLAS threads that fight over cores are far slower than one."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Runners keep replies in the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAQSERVE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_earlier_keys(monkeypatch):
    """One test's key may be a word in another's message."""
    monkeypatch.setattr("faqserve_client.formats.redaction._registered", frozenset())


@pytest.fixture(scope="session")
def real_data() -> Path:
    if not REAL_DATA.is_dir():
        pytest.skip("needs the real data sets: set FAQSERVE_REAL_DATA to their folder")
    return REAL_DATA


def pytest_make_parametrize_id(val, argname):
    """A compressed file holds the time, and workers that name a test differently refuse to run."""
    return argname if isinstance(val, bytes) and not val.isascii() else None
