"""A session's job folder: Harbor's usual files, and a record of the draw that each trial is for."""

import json
import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

from filelock import FileLock, Timeout
from harbor.models.job.result import JobResult, JobStats
from harbor.models.trial.result import TrialResult
from harbor.utils.logger import logger

from faqserve_client._clients.blocking import Session
from faqserve_client._scoring.spending import Bill
from faqserve_client.errors import InputError
from faqserve_client.formats.results.harbor import RECORD_FILE
from faqserve_client.formats.sniffing import HARBOR_FILE
from faqserve_client.harnesses.harbor.dataset import Dataset
from faqserve_client.types import Json

_VERSION = 1


class Draw(NamedTuple):
    """What a trial is run for. Side 0 is the model, and 1 the baseline."""

    side: int
    task: str
    number: int | None


def records_in(jobs_dir: Path) -> dict[Path, Json]:
    """Return the record of each job in this folder that a session ran, by the job's folder."""
    records = {}
    for path in sorted(jobs_dir.glob(f"*/{RECORD_FILE}")):
        try:
            records[path.parent] = record = json.loads(path.read_bytes())
            is_later = record["version"] > _VERSION
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path} is damaged. Move its folder out of {jobs_dir}") from None
        if is_later:
            raise InputError(f"{path}: a later release wrote this: upgrade")
    return records


class JobFolder:
    """Keeps a job's files up to date. While trials run, only the event loop's thread may use it.

    Args:
        metrics: The reward that the session estimates, and then any further ones.
        run: Identifies the command, so that it does not start again while this job is unfinished.
    """

    def __init__(self, dataset: Dataset, session: Session, metrics: Sequence[str], run: str) -> None:
        self._dataset, self._session, config = dataset, session, dataset.plan.config
        earlier = {record["session"]: (path, record) for path, record in records_in(config.jobs_dir).items()}
        fresh: Json = {
            "version": _VERSION,
            "session": session.id,
            "job": str(dataset.plan.id),
            "metric": metrics[0],
            "further": metrics[1:],
        }
        fresh |= {"tasks": len(dataset.tasks), "started": datetime.now().isoformat(), "trials": {}}
        self.is_new = session.id not in earlier
        path, record = earlier.get(session.id) or (_new_folder(config, session.id), fresh)
        self.path: Path = path
        self._record: Json = record
        self._run = run
        config.job_name, dataset.plan.id = self.path.name, UUID(self._record["job"])
        self.results: dict[str, Any] = {}
        """The `TrialResult` of each trial that has ended, by its name."""
        self.cut_off: list[str] = []
        """The trials that were running when an earlier run was killed."""

    @contextmanager
    def opened(self, same_model: bool) -> Iterator[None]:
        """Take the folder over from any earlier run, and sum the job up after the block.

        `same_model` is the user's word that the earlier trials are this model's.
        """
        plan, lock = self._dataset.plan, FileLock(self.path / ".faqserve.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"another run is still at work in {self.path}") from None
        logger.addHandler(log := logging.FileHandler(self.path / "job.log", encoding="utf-8"))
        try:
            self._read_trials()
            # A session that has no score yet would take any model.
            is_bound = any(result.reward_valid for result in self.results.values()) and not same_model
            if is_bound and self._record["run"] != self._run:
                raise InputError(
                    f"{self.path} has trials of another model, or one with other arguments. "
                    "If it is the same model and has only moved, add --same-model"
                )
            self._record["run"] = self._run
            self._sum_up(finished=False)
            _write(self.path / "config.json", plan.config.model_dump_json(indent=4))
            _write(self.path / "lock.json", plan.job_lock.model_dump_json(indent=4, exclude_none=True))
            try:
                yield
            finally:
                self._sum_up(self._session.finished)
        finally:
            logger.removeHandler(log)
            log.close()
            lock.release()

    @property
    def trial_names(self) -> list[str]:
        """The names of all trials that were begun, the earliest first."""
        return list(self._record["trials"])

    def draw_of(self, trial: str) -> Draw:
        """Return what a trial was run for."""
        return Draw(*self._record["trials"][trial]["draw"])

    def bill_of(self, *trials: str) -> Bill:
        """Return what these trials took, with the attempts that Harbor itself retried and deleted."""
        bills = (bill for trial in trials for bill in self._record["trials"][trial]["bills"].values())
        return sum((Bill(*bill) for bill in bills), Bill())

    def begin(self, trial: str, draw: Draw) -> None:
        """Record a trial that is about to be queued."""
        self._record["trials"][trial] = {"draw": draw, "bills": {}}
        self._write_record()

    def charge(self, trial: str, attempt: str, bill: Bill) -> None:
        """Record what one attempt at a trial took, in place of any earlier bill for it."""
        self._record["trials"][trial]["bills"][attempt] = [bill.cost, bill.tokens]

    def is_charged(self, result: Any, amounts: Sequence[str]) -> bool:
        """Whether this attempt has a bill, which states these amounts."""
        bill = self._record["trials"][result.trial_name]["bills"].get(str(result.id))
        return bill is not None and all(getattr(Bill(*bill), amount) is not None for amount in amounts)

    def ended(self, result: Any) -> None:
        """Add a trial's result to the job's."""
        self.results[result.trial_name] = result
        self._sum_up(finished=False)

    def _read_trials(self) -> None:
        for trial in self.trial_names:
            try:
                content = (self.path / trial / HARBOR_FILE).read_bytes()
                self.results[trial] = TrialResult.model_validate_json(content)
            except (FileNotFoundError, ValueError):
                # One that still waited in the queue has no folder.
                if (self.path / trial).is_dir():
                    self.cut_off.append(trial)

    def clear_away(self, trial: str, bill: Bill) -> None:
        """Charge a trial that was cut off, and remove its files, as Harbor does when it resumes a job."""
        self.charge(trial, "cut off", bill)
        self._write_record()
        shutil.rmtree(self.path / Path(trial).name, ignore_errors=True)

    def _is_a_full_run(self) -> bool:
        """Whether the valid trials are those of Harbor's own run, so that its figures are right."""
        config = self._dataset.plan.config
        valid = Counter(self.draw_of(name)[:2] for name, each in self.results.items() if each.reward_valid)
        wanted = ((side, task) for side in range(len(config.agents)) for task in self._dataset.tasks)
        return valid == dict.fromkeys(wanted, config.n_attempts)

    def _sum_up(self, finished: bool) -> None:
        plan, estimated = self._dataset.plan, self._session.result
        # A retry deletes the trial's folder, and a cancelled run may leave it so.
        results = [each for name, each in self.results.items() if (self.path / name / HARBOR_FILE).exists()]
        counts = {"n_total_trials": max(len(plan.trial_configs), len(results))}
        counts["n_retries"] = sum(max(len(each["bills"]) - 1, 0) for each in self._record["trials"].values())
        is_full, bounds = finished and self._is_a_full_run(), None
        if is_full:
            stats = plan.aggregate_stats(results, **counts)
        else:
            # These lack a mean, which would pass for the data set's score.
            stats = JobStats.from_trial_results(results, **counts)
            # A session may be about fewer tasks than the job, as under --shared.
            is_about_all = self._session.info["subset_size"] in (None, len(self._dataset.tasks))
            if finished and estimated.scored and is_about_all and len(plan.config.agents) == 1:
                bounds = {"estimate": estimated.estimate, "low": estimated.low, "high": estimated.high}
                for each in stats.evals.values():
                    each.metrics = [bounds]
        self._record |= {"adaptive": not is_full, "result": bounds}
        self._write_record()
        job = JobResult(
            id=plan.id,
            started_at=self._record["started"],
            updated_at=(now := datetime.now()),
            finished_at=now if finished else None,
            n_total_trials=counts["n_total_trials"],
            stats=stats,
        )
        _write(self.path / HARBOR_FILE, job.model_dump_json(indent=4, exclude={"trial_results"}))

    def _write_record(self) -> None:
        _write(self.path / RECORD_FILE, json.dumps(self._record))


def _new_folder(config: Any, session_id: str) -> Path:
    """Make the job's folder. Its usual name is the time, which a run begun in the same second has too."""
    path: Path = config.jobs_dir / config.job_name
    try:
        path.mkdir(parents=True)
    except FileExistsError:
        (path := path.with_name(f"{path.name}__{session_id}")).mkdir(exist_ok=True)
    return path


def _write(path: Path, text: str) -> None:
    """Replace a file, so that a kill leaves either its old content or the new."""
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
