"""The folders in which a run keeps its jobs, so that another process can pick them up."""

import itertools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.formats.identity import digest
from faqserve_client.types import Json, Question

DEFAULT_FOLDER = Path("faqserve-waves")
_VERSION = 1
_STATE = "job.json"


@dataclass
class Job:
    """One go at some of a wave's questions, for one model. Its folder outlasts the process."""

    folder: Path
    state: Json
    """What is on disk. Beside the fields below, it has whatever the job's kind has noted."""

    @property
    def wave(self) -> int:
        """The wave's number, from 1."""
        return int(self.state["wave"])

    @property
    def draws(self) -> dict[str, int | None]:
        """The draw of each question that the job was given, by the question's id and in their order."""
        return dict(self.state["draws"])

    @property
    def was_collected(self) -> bool:
        """Whether some process has seen the job end, and has read what came of it."""
        return bool(self.state.get("collected"))

    def note(self, **facts: Any) -> None:
        """Add facts to the state. It is on disk, whole, when this returns."""
        self.state |= facts
        draft = self.folder / f"{_STATE}.draft"
        with draft.open("w", encoding="utf-8") as file:
            json.dump(self.state, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / _STATE)


def folder_of(root: Path, session_id: str) -> Path:
    """Return the folder of a session's jobs. The id comes from a server, and must not lead out of `root`."""
    return root.absolute() / (session_id if session_id.isalnum() else digest(session_id))


def new_job(folder: Path, wave: int, questions: Sequence[Question], **facts: Any) -> Job:
    """Make the folder of a job in that of its session, and record its questions and these facts."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        try:
            (job_folder := folder / f"wave-{wave}.{number}").mkdir()
            break
        except FileExistsError:
            continue
    job = Job(job_folder, {"version": _VERSION, "wave": wave, "number": number})
    job.note(draws=[[question.id, question.draw] for question in questions], **facts)
    return job


def jobs_in(folder: Path) -> list[Job]:
    """Return the jobs in a session's folder, the earliest first."""
    jobs = []
    for path in folder.glob(f"wave-*/{_STATE}"):
        try:
            job = Job(path.parent, json.loads(path.read_bytes()))
            is_later = job.state["version"] > _VERSION
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path} is damaged. Delete its folder, and the job is run again") from None
        if is_later:
            raise InputError(f"{path}: a later release wrote this: upgrade")
        jobs.append(job)
    return sorted(jobs, key=lambda job: (job.wave, job.state["number"]))
