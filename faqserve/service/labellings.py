"""Labellings: sessions whose scores are people's grades, and whose hints are judges' scores."""

import secrets
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from math import isnan
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic_core import from_json, to_json

from faqserve.adaptive.sessions.given import MOST_HINTS
from faqserve.adaptive.sessions.judges import disagreements, judge_figures, judges_scores
from faqserve.errors import SettingsError
from faqserve.reports.exports import grades_table
from faqserve.reports.views.labels import choices, disagreement_excerpt, labels_view, progress_view
from faqserve.service.bank_cache import BankCache
from faqserve.service.banks import Banks
from faqserve.service.errors import NotFoundError
from faqserve.service.grading import Brief, Visit, carry_out, standing
from faqserve.service.idempotency import NO_KEY, IdempotencyKey
from faqserve.service.jobs.packing import PackedBank
from faqserve.service.live import LiveSessions, caught_up, write_moves
from faqserve.service.readers import Readers
from faqserve.service.sessions import Hints, Known, NewSession, Sessions
from faqserve.service.state import State, session_answer
from faqserve.service.views import View, timestamp
from faqserve.store import blobs, grades
from faqserve.store.database import Database
from faqserve.store.grades import Grade
from faqserve.store.records import Name, storable
from faqserve.tables.sources import Upload
from faqserve_client._rubrics import MOST_RUBRIC_BYTES
from faqserve_client._views.exports import Export
from faqserve_client.formats.identity import AT_MOST_TAG, LABELS_TAG
from faqserve_client.formats.questions import REFERENCE, REPLIES

LEASE_SECONDS = 180
"""An open page renews its item's lease, so this is how long a closed one holds the others up."""
MOST_DISAGREEMENTS = 200
"""In an answer. The export has every grade beside the judges' scores."""
_BRIEF = "labelling"


class NewLabelling(BaseModel):
    """A request to have people grade a bank's replies. Fields with a session's names mean the same."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    bank: Name
    """Each question's data has its `reply`, for a pair its `baseline_reply`, and any `reference`."""
    model: Name
    baseline: Name | None = None
    rubric: Annotated[str, Field(max_length=MOST_RUBRIC_BYTES), AfterValidator(storable)]
    """What graders are asked."""
    judges: list[Name] = Field(default=[], max_length=MOST_HINTS)
    """The names of the judges whose scores are each question's hints. Disagreements are with the first."""
    hints: Hints = None
    baseline_hints: Hints = None
    known: Known = None
    width: float | None = Field(default=None, gt=0)
    budget: int | None = Field(default=None, ge=1, lt=2**63)
    threshold: float | None = None
    at_most: bool = False
    """Whether the score must lie under the threshold to pass."""
    level: float = Field(default=0.95, ge=0.5, lt=1)
    seed: int | None = Field(default=None, ge=0, lt=2**63)


class Labellings:
    """Starts labellings, hands their items to people, and gives the answer."""

    def __init__(
        self,
        database: Database,
        banks: Banks,
        bank_cache: BankCache,
        sessions: Sessions,
        live: LiveSessions,
        readers: Readers,
    ) -> None:
        self._database = database
        self._banks = banks
        self._bank_cache = bank_cache
        self._sessions = sessions
        self._live = live
        self._readers = readers

    def read_items(
        self, table: Upload, scale: tuple[float, float] | None, columns: Sequence[str], dry_run: bool
    ) -> View:
        """Read a table of replies and, unless it is a dry run, store them as the bank that they name."""
        options = {"name": table.name, "scale": scale, "columns": columns, "dry_run": dry_run}
        read = self._readers.run("faqserve.service.jobs.tables:read_items", options, {"data": table.content})
        if not dry_run:
            self._banks.ensure(read.result["request"]["bank"], PackedBank.from_output(read))
        return {name: read.result[name] for name in ("request", "scale", "notes", "warnings")}

    def create(self, wanted: NewLabelling, key: IdempotencyKey = NO_KEY) -> View:
        """Check and store a new labelling, and show its answer so far."""
        version, models = self._banks.ready_version(wanted.bank), 1 + (wanted.baseline is not None)
        for question in self._bank_cache.bank(version.id).questions:
            for name in REPLIES[:models]:
                if not isinstance(question.data.get(name), str):
                    raise SettingsError(
                        f"question {question.id!r} has no text in `{name}` for people to grade"
                    )
        for hints in (wanted.hints, wanted.baseline_hints)[:models]:
            sizes = {
                len(one) if isinstance(one, list) else 1 for one in (hints or {}).values() if one is not None
            }
            if (sizes or {0}) != {len(wanted.judges)}:
                raise SettingsError("each model's hints need one score, or null, for each of `judges`")
        shared = {name: value for name, value in wanted if name in NewSession.model_fields}
        tags = [LABELS_TAG, *[AT_MOST_TAG] * (wanted.at_most and wanted.threshold is not None)]
        session = NewSession(**shared, bank_version=version.version, tags=tags, lease_seconds=LEASE_SECONDS)
        brief = Brief(wanted.rubric, wanted.judges, secrets.token_hex(16))
        return self.answer(self._sessions.create(session, key, **{_BRIEF: to_json(brief)})["id"])

    def _read(self, session_id: str) -> tuple[State, Brief, list[Grade]]:
        state = self._live.current(session_id)
        with self._database.read() as connection:
            if (stored := blobs.get(connection, session_id, _BRIEF)) is None:
                raise NotFoundError(f"session {session_id} is not one that people label")
            return (
                caught_up(connection, state),
                Brief(**from_json(stored)),
                grades.read(connection, session_id),
            )

    def desk(self, session_id: str) -> View:
        """Show what a grader may know: no judge's score, and nothing that tells two systems apart."""
        return _desk(*self._read(session_id))

    def visit(self, session_id: str, visit: Visit, key: IdempotencyKey = NO_KEY) -> View:
        """Take a person's grades, and hand out further items."""
        known, brief, _ = self._read(session_id)
        # A fit cannot be loaded inside a transaction.
        _ = known.engine.fitted
        # People are slow enough to take the lock at once.
        with self._database.write() as connection:
            state, before = caught_up(connection, known, lock=True), grades.read(connection, session_id)
            if (answer := key.earlier_answer(connection)) is not None:
                return answer
            outcome = carry_out(state, brief, before, visit, time.time())
            write_moves(connection, [(start, move, NO_KEY) for start, move in outcome.moves])
            grades.add(connection, session_id, len(before), outcome.grades)
            _, last = outcome.moves[-1]
            items = [_item(state, brief, id) for id in last.answer["questions"]]
            answer = _desk(last.state, brief, [*before, *outcome.grades])
            answer = key.keep(connection, answer | {"items": items, "overruled": outcome.overruled})
        self._live.remember(last.state)
        return answer

    def answer(self, session_id: str) -> View:
        """Show people's figure, how far each judge is from it, and where the first one disagreed."""
        state, brief, given = self._read(session_id)
        engine, session = state.engine, session_answer(state.record)
        figures = judge_figures(engine, state.record.result.quoted)
        judges = [
            {"name": name, "score": one.score, "gaps": one.gaps, "offset": one.offset and asdict(one.offset)}
            for name, one in zip(brief.judges, figures, strict=False)
        ]
        in_effect, apart = standing(given), disagreements(engine)
        graders = Counter(grade.grader for grade in in_effect.values() if grade.scores is not None)
        found: View = {"rubric": brief.rubric, "judges": judges, "graders": dict(graders.most_common())}
        found |= {"skipped": _skips(state, given), "disagreed": len(apart)}
        excerpts = []
        for one in apart[:MOST_DISAGREEMENTS]:
            question = engine.bank.questions[engine.bank.question_positions[one.question]]
            grader = in_effect[one.question].grader if one.question in in_effect else None
            excerpt = disagreement_excerpt(
                session, one, question.text, question.data[REPLIES[one.model]], grader
            )
            excerpts.append(one._asdict() | excerpt._asdict())
        return session | found | {"disagreements": excerpts, "view": labels_view(session | found).to_dict()}

    def export(self, session_id: str) -> Export:
        """Return every grade with who gave it and when, beside the judges' scores."""
        state, brief, given = self._read(session_id)
        engine, models = state.engine, range(state.engine.log.estimand.models)
        rows = list(_grade_rows(state, given))
        if (judged := judges_scores(engine)) is not None:
            for row in rows:
                by_model = judged[:, engine.bank.question_positions[row["id"]]].tolist()
                row["judged"] = [None if isnan(one) else one for scores in by_model for one in scores]
        return grades_table(rows, brief.judges, len(models))


def _item(state: State, brief: Brief, id: str) -> View:
    bank, order = state.engine.bank, brief.order(id, state.engine.log.estimand.models)
    question = bank.questions[bank.question_positions[id]]
    reference = question.data.get(REFERENCE)
    return {
        "id": question.id,
        "text": question.text,
        "reference": reference if isinstance(reference, str) else None,
        "replies": [question.data[REPLIES[model]] for model in order],
    }


def _skips(state: State, given: Sequence[Grade]) -> int:
    scores = state.engine.scores
    return sum(grade.scores is None and id not in scores for id, grade in standing(given).items())


def _desk(state: State, brief: Brief, given: Sequence[Grade]) -> View:
    session = session_answer(state.record)
    return {
        "status": session["status"],
        "rubric": brief.rubric,
        "choices": choices(session["scale"]),
        "view": progress_view(session, _skips(state, given)).to_dict(),
    }


def _grade_rows(state: State, given: Sequence[Grade]) -> Iterator[dict[str, Any]]:
    engine, in_effect = state.engine, standing(given)
    models = range(engine.log.estimand.models)
    for status, of_model in (("known", engine.known_scores), ("told", engine.scores_of)):
        scores = [of_model(model) for model in models]
        for id in scores[0]:
            if id not in in_effect or in_effect[id].scores is None:
                yield {"id": id, "status": status, "scores": [one.get(id) for one in scores]}
    for grade in given:
        status = "graded" if in_effect.get(grade.question) is grade else "corrected"
        status = "skipped" if grade.scores is None else status if grade.stands else "second"
        yield {
            **{"id": grade.question, "status": status, "grader": grade.grader, "token": grade.token},
            **{
                "time": timestamp(grade.created_at),
                "scores" if status == "graded" else "unused": grade.scores,
            },
        }
