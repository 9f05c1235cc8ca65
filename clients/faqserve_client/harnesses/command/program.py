"""Starting the user's program on a job's questions, and waiting for it."""

import json
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from faqserve_client._views.messages import note
from faqserve_client._waves.jobs import Job
from faqserve_client.errors import InputError, ModelError
from faqserve_client.harnesses.command.stopping import environment_for, stopped_on_interrupt
from faqserve_client.types import Question

_PLACEHOLDER = re.compile(r"\{(ids|questions|results|wave|model|task)\}")
_STANDARD_ERROR = 2


@dataclass(frozen=True)
class Program:
    """A program and its arguments, which may hold placeholders such as `{ids}`."""

    words: Sequence[str]

    @property
    def placeholders(self) -> set[str]:
        """The names of the placeholders that it uses."""
        return {name for word in self.words for name in _PLACEHOLDER.findall(word)}

    def check(self) -> None:
        """Refuse a program that cannot be started, cannot know its questions, or has nowhere to answer."""
        if not self.words:
            raise InputError("give the program after --, as in: -- ./evaluate {ids} {results}")
        if not _PLACEHOLDER.search(self.words[0]) and shutil.which(self.words[0]) is None:
            cause = "is not executable" if Path(self.words[0]).is_file() else "was not found"
            raise InputError(f"the program {self.words[0]!r} {cause}")
        if not self.placeholders & {"ids", "questions"}:
            raise InputError("the program's arguments need {ids} or {questions}: a file of what to ask")
        if "results" not in self.placeholders:
            raise InputError("the program's arguments need {results}: the path to write the scores to")

    def run(self, job: Job, questions: Sequence[Question], names: Mapping[str, str]) -> int:
        """Write the questions to the job's folder, run the program on them, and return its exit code.

        `names` are the values of `{model}` and `{task}`. Ids and texts reach it only in files.
        """
        files = {"ids": job.folder / "ids.txt", "questions": job.folder / "questions.jsonl"}
        files["ids"].write_bytes("".join(f"{question.id}\n" for question in questions).encode())
        files["questions"].write_bytes("".join(f"{json.dumps(vars(q))}\n" for q in questions).encode())
        values = {**names, **files, "results": job.folder / "results", "wave": job.wave}
        words = [_PLACEHOLDER.sub(lambda found: str(values[found[1]]), word) for word in self.words]
        with _locked(job) as lock:
            try:
                # Standard output is for the run's result alone.
                child = subprocess.Popen(
                    words,
                    stdin=subprocess.DEVNULL,
                    stdout=_STANDARD_ERROR,
                    pass_fds=lock,
                    env=environment_for(job),
                )
            except OSError as error:
                raise ModelError(f"the program {words[0]!r} cannot be started: {error.strerror}") from None
            try:
                with stopped_on_interrupt(job, child):
                    return child.wait()
            finally:
                # Reaps a program that was stopped.
                child.poll()


def result_paths(job: Job) -> list[Path]:
    """Return what the program wrote at `{results}`, with any ending that it added."""
    return sorted(job.folder.glob("results*"))


def wait_for_any_survivor(job: Job) -> None:
    """Wait until the program, and what it started, have ended. They can outlive the run that began them."""
    with stopped_on_interrupt(job), _locked(job):
        pass


def ending_in_words(code: int | None) -> str:
    """Say how the program ended, from its exit code. None means that no run saw it end."""
    if code is None:
        return "was cut off"
    if code < 0:
        return f"was killed by {signal.Signals(-code).name if -code in set(signal.Signals) else -code}"
    return f"exited with {code}" if code else "ended"


@contextmanager
def _locked(job: Job) -> Iterator[tuple[int, ...]]:
    """Lock the job, and yield the descriptors that a program must inherit to hold the lock while it lives."""
    if sys.platform == "win32":
        yield ()
        return
    import fcntl

    with (job.folder / "lock").open("w") as file:
        # Some clusters' file systems have no locks.
        with suppress(OSError):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                note(f"waiting for the program, or a process that it started, still at work in {job.folder}")
                fcntl.flock(file, fcntl.LOCK_EX)
        yield (file.fileno(),)
