"""History that a task's bank borrows: a public one, a carried file's, or another bank's."""

import hashlib
import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from faqserve_client._clients.blocking import Client
from faqserve_client._runner.banks import (
    Benchmark,
    Settled,
    bank_name_for,
    bank_questions,
    fitted,
    questions_file,
)
from faqserve_client._runner.options import RunOptions
from faqserve_client._views.messages import note, status, warn
from faqserve_client._views.progress import LiveDisplay
from faqserve_client.errors import (
    AccessError,
    ApiError,
    ClientError,
    InputError,
    InvalidRequestError,
    JobError,
    NotFoundError,
)
from faqserve_client.types import Json

_MOST_TASK_NAMES = 80
_MOST_NAMED = 5
_THROUGH_A_BANK = (
    "To declare a scale or name columns, give the file to `faqserve bank add`, and the bank to --history"
)


class History:
    """Gets the history that `--history` asks for, for all the tasks of one command.

    A bank that another borrows history from is its donor. Call `conclude` after the last task.
    """

    def __init__(self, client: Client, options: RunOptions) -> None:
        """Raises `InputError` if `--history` names nothing that exists. Nothing changes on the server."""
        self._client, self._progress = client, options.progress
        # A run that goes on keeps its version of the bank.
        self._wanted = "none" if options.resumed else str(options.history or "none")
        self._entry: Json | None = None
        self._file: bytes | None = None
        self._pulled: dict[str, str] = {}
        self._stopped: str | None = None
        """Why no history is to be had for any task."""
        self._refusals: dict[str, str] = {}
        self._uncovered: list[str] = []
        if self._wanted not in ("auto", "none"):
            self._look_up(self._wanted)

    def _look_up(self, name: str) -> None:
        is_archive = name.endswith(".faqbank")
        if not is_archive:
            entries = {entry["name"]: entry for entry in self._client.catalog(())}
            self._entry = entries.get(name)
            if self._entry is not None or self._exists(name):
                return
            if not Path(name).exists():
                listed = f"The catalogue has {', '.join(entries)}"
                raise InputError(f"--history {name!r} is no public history, bank or file. {listed}")
        try:
            self._file = Path(name).read_bytes()
        except OSError as error:
            raise InputError(f"--history {name}: cannot be opened: {error.strerror}") from None
        if is_archive and not zipfile.is_zipfile(io.BytesIO(self._file)):
            raise InputError(f"--history {name}: the file is cut short, or is no .faqbank")

    def _exists(self, name: str) -> bool:
        with suppress(NotFoundError):
            return bool(self._client.bank(name))
        return False

    def _donors(self, benchmark: Benchmark, bank: str) -> Iterator[str]:
        """Yield the banks to borrow from, the best first. One is fetched only if the last was refused."""
        if self._wanted == "none" or self._stopped:
            return
        if self._file is not None:
            yield from self._carried(self._file)
        elif self._entry is not None:
            yield from self._pull(self._entry)
        elif self._wanted != "auto":
            yield self._wanted
        else:
            entries = self._client.catalog(_task_names(benchmark, bank))
            self._uncovered += [] if entries else [bank]
            for entry in entries:
                yield from () if self._stopped else self._pull(entry)

    def _carried(self, content: bytes) -> Iterator[str]:
        path = Path(self._wanted)
        # Named by its content, so that a file is added once, and a changed one is never mixed with it.
        name = f"{bank_name_for(f'carried.{path.stem}')}-{hashlib.sha256(content).hexdigest()[:8]}"
        is_table = path.suffix != ".faqbank"
        try:
            self._add_once(name, content)
        except (AccessError, InputError) as error:
            if is_table and isinstance(error, InputError):
                refusal = InputError(f"--history cannot be read: {error}")
                refusal.add_note(_THROUGH_A_BANK)
                raise refusal from None
            self._stopped = f"{path} cannot be added: {error}"
            return
        yield name
        if is_table:
            # A column `id` was taken to name the models. Since nothing matched, it may name the questions.
            with suppress(AccessError, InputError):
                self._add_once(f"{name}-by-id", content, layout="wide", question_column="id")
                yield f"{name}-by-id"

    def _add_once(self, name: str, content: bytes, **reading: Any) -> None:
        if not self._exists(name):
            self._client.add_bank(name, (Path(self._wanted).name, content), wait=False, **reading)
            status(f"added {self._wanted} as the bank {name!r}")

    def _pull(self, entry: Json) -> Iterator[str]:
        name = entry["name"]
        if (bank := entry["bank"] or self._pulled.get(name)) is None:
            size = f"{entry['bytes'] / 1e6:,.1f} MB"
            title = f"pulling the public history {name!r} from {entry['source']}: {size}, {entry['licence']}"
            if not self._progress:
                note(title)
            line, ending = LiveDisplay(self._progress, title), "not pulled"
            try:
                bank = self._client.pull(
                    name,
                    f"public.{name}",
                    lambda share, step: line.update(f"{share:.0%} {step}"),
                    # A donor need not be fitted.
                    wait=False,
                )["name"]
                ending = f"pulled to the bank {bank!r}"
            except (ApiError, JobError) as error:
                # Another command may have pulled it meanwhile.
                bank = next((each["bank"] for each in self._client.catalog(()) if each["name"] == name), None)
                self._stopped = None if bank else f"{name!r} could not be pulled: {error}"
                ending = f"found in the bank {bank!r}" if bank else ending
            finally:
                line.close()
                if self._progress:
                    status(ending)
        if bank is not None:
            self._pulled[name] = bank
            yield bank

    def _add_borrower(self, name: str, donor: str, **upload: object) -> Json:
        # The fit can take a while, and the run would seem to hang.
        status(f"matching the questions of {name!r} to {donor!r}, and fitting its history")
        return self._client.add_bank(name, donor=donor, **upload)  # type: ignore[arg-type]

    def _borrow(self, name: str, benchmark: Benchmark, now: str | None, **upload: object) -> Json | None:
        """Have the bank borrow, and return its new version, or None if it cannot. `now` is its donor."""
        for donor in self._donors(benchmark, name):
            if donor in (name, now):
                self._refusals.pop(name, None)
                return None
            try:
                bank = self._add_borrower(name, donor, **upload)
            except AccessError as error:
                self._stopped = f"bank {name!r} cannot be made to borrow from {donor!r}: {error}"
            except InvalidRequestError as error:
                self._refusals.setdefault(name, f"{name!r} cannot borrow from {donor!r}: {error}")
            else:
                self._refusals.pop(name, None)
                return bank
        return None

    def make(self, name: str, benchmark: Benchmark, scale: tuple[float, float] | None) -> Json:
        """Make a new bank of the task's questions, which borrows history if it can."""
        upload: Json = {"questions": questions_file(benchmark.questions), "settings": benchmark.settings}
        bank, donor = None, benchmark.donor
        # The user's own bank goes before a public history that nobody named.
        if donor is None or self._wanted != "auto":
            bank = self._borrow(name, benchmark, None, scale=scale, **upload)
        if bank is None and donor is not None:
            try:
                bank = self._add_borrower(name, donor.name, scale=scale, **upload)
            except InvalidRequestError as error:
                refusal = InputError(donor.refusal)
                refusal.add_note(f"Nor can the task borrow its history: {error}")
                raise refusal from None
        return bank or self._client.add_bank(name, scale=scale, **upload)

    def provide(self, name: str) -> None:
        """Make a missing bank that has the name of a public history, from that history's questions.

        Only an entry that knows its questions by their own ids can say what a program is to ask.
        """
        if self._wanted not in ("auto", name) or self._exists(name):
            return
        for entry in self._client.catalog(()):
            if entry["name"] == name and entry["match"] == "id":
                if (donor := next(self._pull(entry), None)) is None:
                    raise ClientError(f"there is no bank {name!r}, and {self._stopped}")
                questions = bank_questions(self._client, self._client.bank(donor))
                self._add_borrower(name, donor, questions=questions_file(questions), wait=False)

    def borrow_for(self, settled: Settled, benchmark: Benchmark) -> Settled:
        """Have the bank borrow history if it should, wait for its fit, and return `settled` with it."""
        bank = settled.bank
        left_alone = self._wanted == "none" or (self._wanted == "auto" and bank["donor"])
        if not (left_alone or settled.made or "catalog" in bank["settings"]):
            # An older bank lacks the keys by which questions are matched. Its own weights must stand.
            keys = {question.id: question.data for question in benchmark.questions}
            questions = [
                replace(
                    stored, data={**stored.data, **keys.get(settled.task_ids.get(stored.id, stored.id), {})}
                )
                for stored in bank_questions(self._client, bank)
            ]
            upload = {"questions": questions_file(questions)} if keys else {}
            bank = self._borrow(bank["name"], benchmark, bank["donor"], **upload) or bank
        bank = fitted(self._client, bank)
        if borrowing := borrowing_of(bank):
            note(borrowing["sentence"])
            for warning in borrowing["warnings"]:
                warn(warning)
        return settled._replace(bank=bank)

    def conclude(self) -> None:
        """Say once, for all tasks, which history could not be had."""
        if self._uncovered:
            note(f"no public history covers {_some(self._uncovered, ', ')}")
        if causes := [*filter(None, [self._stopped]), *self._refusals.values()]:
            warn(f"going on without that history, which only costs calls: {_some(causes, '; ')}")


def _some(names: Sequence[str], between: str) -> str:
    more = len(names) - _MOST_NAMED
    return between.join([*names[:_MOST_NAMED], *[f"and {more:,} more"] * (more > 0)])


def _task_names(benchmark: Benchmark, bank: str) -> list[str]:
    """Return the names to look up in the catalogue: the task's and its subtasks', or else the bank's."""
    subtasks = [question.id.rpartition("/")[0] for question in benchmark.questions]
    names = [*subtasks, *str(benchmark.settings.get("task") or "").split(",")]
    return list(dict.fromkeys(filter(None, names)))[:_MOST_TASK_NAMES] or [bank.partition(".")[0]]


def borrowing_of(bank: Json) -> Json | None:
    """Return the server's summary of what the bank borrows, or None if it borrows nothing."""
    found: Json | None = (bank["summary"] or {}).get("borrowing")
    return found


def credit_of(banks: Sequence[Json]) -> str | None:
    """Name the public sources of these banks' borrowed history, each once. None if there are none."""
    credits = ((borrowing_of(bank) or {}).get("credit") for bank in banks)
    return "; ".join(dict.fromkeys(filter(None, credits))) or None
