"""What release 0.1.0 stored is rewritten in today's form, so that no reader needs to know the old one.

Sessions may also hold what release 0.2.0 cannot read, such as waves. The new number keeps such a server
off this database.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

from faqserve.store.tables import JsonText, PackedJson

revision = "0005"
down_revision = "0004"

Json = dict[str, Any]


def _table(name: str, plain: tuple[str, ...], as_json: tuple[str, ...] = ()) -> sa.TableClause:
    return sa.table(name, *map(sa.column, plain), *(sa.column(column, JsonText) for column in as_json))


_versions = _table("versions", ("id", "questions"))
_sessions = _table("sessions", ("id", "version_id"), ("settings", "result"))
_steps = _table("steps", ("session", "revision"), ("draws", "observations", "baseline_scores", "result"))
_packed = sa.table(
    "packed_steps", sa.column("session"), sa.column("last_revision"), sa.column("steps", PackedJson)
)
_replies = _table("replies", ("key", "session"), ("body",))


def upgrade() -> None:
    connection = op.get_bind()
    sizes = sa.select(_sessions.c.id, _versions.c.questions).where(_versions.c.id == _sessions.c.version_id)
    for session_id, questions in connection.execute(sizes).all():
        _upgrade_session(connection, session_id, questions)
    _upgrade_replies(connection)
    # A step's observations now name their model, and its result says whether it was stopped.
    op.drop_column("steps", "baseline_scores")
    op.drop_column("steps", "stopped")


def _upgrade_session(connection: sa.Connection, session_id: str, questions: int) -> None:
    """Give its results their `questions` and `method`, and turn its scores into observations."""
    is_this = _sessions.c.id == session_id
    settings, stored = connection.execute(
        sa.select(_sessions.c.settings, _sessions.c.result).where(is_this)
    ).one()
    result = {"questions": questions, "method": settings["method"]} | stored
    if result != stored:
        connection.execute(sa.update(_sessions).where(is_this).values(result=result))
    added = {name: result[name] for name in ("questions", "method")}

    for step in _loose_steps(connection, session_id):
        if changes := _changes_to(step, added):
            row = (_steps.c.session == session_id, _steps.c.revision == step["revision"])
            connection.execute(sa.update(_steps).where(*row).values(changes))
    for last_revision, steps in _packed_steps(connection, session_id):
        if any(_changes_to(step, added) for step in steps):
            row = (_packed.c.session == session_id, _packed.c.last_revision == last_revision)
            rewritten = [step | _changes_to(step, added) for step in steps]
            connection.execute(sa.update(_packed).where(*row).values(steps=rewritten))


def _loose_steps(connection: sa.Connection, session_id: str) -> list[Json]:
    return [row._asdict() for row in connection.execute(sa.select(_steps).filter_by(session=session_id))]


def _packed_steps(connection: sa.Connection, session_id: str) -> list[tuple[int, list[Json]]]:
    rows = connection.execute(sa.select(_packed).filter_by(session=session_id))
    return [(row.last_revision, row.steps) for row in rows]


def _changes_to(step: Json, added_to_result: Json) -> Json:
    """The step's fields that must be rewritten, with their new values."""
    changes: Json = {}
    if isinstance(step["observations"], dict):
        changes["observations"] = [
            {"score": score, "question": question, "model": model}
            for model, scores in enumerate((step["observations"], step["baseline_scores"]))
            for question, score in scores.items()
        ]
    if step["result"] is not None and added_to_result.keys() - step["result"].keys():
        changes["result"] = added_to_result | step["result"]
    return changes


def _upgrade_replies(connection: sa.Connection) -> None:
    """Name the draw of each question in a stored answer to `ask` or `tell`, which a retry gets again."""
    first_draws: dict[str, dict[str, int]] = {}
    # Release 0.2.0 filled in the column `session` of every such answer.
    for key in connection.scalars(sa.select(_replies.c.key).where(_replies.c.session.is_(None))).all():
        body = connection.execute(sa.select(_replies.c.body).filter_by(key=key)).scalar_one()
        if isinstance(body.get("session"), dict) and "draws" not in body:
            if (session_id := body["session"]["id"]) not in first_draws:
                first_draws[session_id] = _first_draws(connection, session_id)
            # A deleted session has no draws, and its answers are never given again.
            body["draws"] = [first_draws[session_id].get(question) for question in body["questions"]]
            connection.execute(sa.update(_replies).filter_by(key=key).values(body=body))


def _first_draws(connection: sa.Connection, session_id: str) -> dict[str, int]:
    """By question id, the index of its first draw."""
    packed = [step for _, steps in _packed_steps(connection, session_id) for step in steps]
    draws = [draw for step in packed + _loose_steps(connection, session_id) for draw in step["draws"]]
    return {draw["question"]: draw["index"] for draw in sorted(draws, key=lambda draw: -draw["index"])}
