import os
import signal
from pathlib import Path

import psutil
import pytest

from faqserve.api.routes.planning import BacktestRequest
from faqserve.service.analyses import start_analysis
from faqserve.service.errors import BusyError, ConflictError, UnknownJobError
from faqserve.service.idempotency import NO_KEY
from faqserve.service.jobs import runner
from faqserve.service.jobs.cluster import ClusterExecutor
from faqserve.service.jobs.kinds import KINDS, JobKind
from faqserve.service.jobs.process import ProcessExecutor
from faqserve.service.jobs.queue import end_job
from faqserve.service.jobs.work import Output
from faqserve.service.limits import Limits
from faqserve.service.planning import start_backtest
from faqserve.store import jobs
from faqserve.tables.sources import Upload
from tests.server.samples import fitted, upload
from tests.servers import wait_until

ROOT = Path(__file__).parents[2]

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def kinds(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in ("wait_for_file", "refuse", "crash"):
        monkeypatch.setitem(KINDS, name, JobKind(f"tests.server.job_functions:{name}"))


def submit(service, file, kind="wait_for_file"):
    return service.jobs.submit(kind, "a test", {"file": str(file)}, {"data": b"hello"})["id"]


def processes(service, job):
    """The ids of the job's process, its worker and its parent, once it is under way."""
    wait_until(lambda: service.jobs.get(job)["progress"] == 0.5, what="the job's progress")
    return [int(pid) for pid in service.jobs.get(job)["step"].split()]


def ended(service, job):
    wait_until(lambda: service.jobs.get(job)["status"] not in ("queued", "running"), what="the job's end")
    return service.jobs.get(job)


def wait_until_gone(pids):
    def gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(gone, pids)), what="the job's processes to end")


def test_a_job_outlives_a_shutdown(make_service, tmp_path):
    first = make_service(executor=ProcessExecutor())
    job = submit(first, tmp_path / "go")
    pids = processes(first, job)
    with pytest.raises(ConflictError):
        first.jobs.report(job)
    first.close()
    wait_until_gone(pids[:2])
    (tmp_path / "go").touch()
    second = make_service(executor=ProcessExecutor())
    assert ended(second, job)["result"] == {"echo": "hello"} and second.jobs.report(job) == b"<p>report</p>"
    assert second.jobs.cancel(job)["status"] == "finished"
    assert [listed["id"] for listed in second.jobs.search(status="finished")["items"]] == [job]
    second.jobs.delete(job)
    with pytest.raises(UnknownJobError):
        second.jobs.get(job)


def test_another_replica_can_cancel_a_job_with_its_workers(make_service, tmp_path):
    service = make_service(executor=ProcessExecutor())
    job = submit(service, tmp_path / "never")
    pids = processes(service, job)
    assert make_service(start=False).jobs.cancel(job)["status"] == "cancelled"
    wait_until_gone(pids[:2])


def test_a_silent_runners_job_is_taken_over_and_its_late_result_ignored(make_service, tmp_path):
    service = make_service(start=False)
    job = submit(service, tmp_path, "refuse")
    with service.database.write() as connection:
        jobs.change(connection, job, {}, status="running", claim="dead", updated_at=0.0)
    service.start()
    error = {"code": "invalid_table", "detail": "data.csv, line 3, column 'score': no number"}
    assert ended(service, job)["error"] == error
    with service.database.write() as connection:
        end_job(connection, jobs.find(connection, job), "dead", Output({"stale": True}))
    assert service.jobs.get(job)["status"] == "failed"


@on_sqlite
def test_a_job_that_keeps_dying_is_given_up(make_service, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MAX_ATTEMPTS", 2)
    service = make_service(executor=ProcessExecutor())
    assert ended(service, submit(service, tmp_path, "crash"))["error"]["code"] == "job_died"


def test_the_queue_is_bounded_and_a_cancelled_fit_can_be_asked_for_again(make_service):
    service = make_service(Limits(max_queued_jobs=1), start=False)
    job = service.banks.replace("b", upload())["job"]
    with pytest.raises(BusyError):
        service.banks.replace("other", upload())
    assert [bank["name"] for bank in service.banks.search()["items"]] == ["b"]
    service.jobs.cancel(job)
    assert service.banks.get("b")["error"]["code"] == "cancelled"
    assert service.banks.replace("b", upload())["version"] == 2


def start_factorial(service, resamples):
    table = Upload("factorial.csv", (ROOT / "examples" / "factorial.csv").read_bytes())
    options = {"score": ["quality"], "fixed": ["model"], "random": ["prompt"], "resamples": resamples}
    return start_analysis(service.jobs, "factorial", table, options)["id"]


@on_sqlite
def test_an_analysis_can_be_cancelled_and_outlives_a_shutdown(make_service):
    first = make_service(Limits(job_workers=1), ProcessExecutor())
    cancelled, kept = start_factorial(first, 20_000), start_factorial(first, 100)
    wait_until(lambda: first.jobs.get(cancelled)["progress"] > 0, what="the bootstrap")
    assert first.jobs.cancel(cancelled)["status"] == "cancelled"
    wait_until(lambda: first.jobs.get(kept)["status"] == "running", what="the freed worker")
    first.close()
    second = make_service(start=False)
    assert second.jobs.get(kept)["status"] == "queued"
    second.start()
    assert ended(second, kept)["result"]["variances"]["prompt"] > 0 and b"<svg" in second.jobs.report(kept)
    assert (second.jobs.get(cancelled)["status"], second.jobs.get(cancelled)["result"]) == ("cancelled", None)


def outcomes(service, bank):
    """What a fit, a backtest and a bootstrap give."""
    service.banks.replace(bank, upload(questions=40))
    backtest = BacktestRequest(budgets=[10], methods=["adaptive"], models=2, repeats=1)
    options = backtest.model_dump(exclude={"bank_version"})
    started = start_backtest(service, bank, None, options, NO_KEY)["id"], start_factorial(service, 100)
    done = [ended(service, job) for job in started]
    assert [job["error"] for job in done] == [None, None] and fitted(service, bank)["status"] == "ready"
    return service.bank_cache.arrays(service.banks.version(bank).id), [job["result"] for job in done]


@on_sqlite
def test_dask_gives_the_local_results_and_survives_a_killed_worker(make_service, dask_cluster, tmp_path):
    address, workers = dask_cluster
    local = make_service(executor=ProcessExecutor())
    expected = outcomes(local, "local")
    local.close()

    service = make_service(executor=ClusterExecutor(address))
    job = submit(service, tmp_path / "go")
    *pids, worker = processes(service, job)
    assert worker in workers
    os.kill(worker, signal.SIGKILL)
    wait_until_gone(pids)
    (tmp_path / "go").touch()
    assert ended(service, job)["result"] == {"echo": "hello"}

    job = submit(service, tmp_path / "never")
    pids = processes(service, job)
    service.jobs.cancel(job)
    wait_until_gone(pids[:2])

    assert outcomes(service, "cluster") == expected
