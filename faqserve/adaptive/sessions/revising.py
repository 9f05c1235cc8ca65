"""What people who grade do and models do not: they skip a question, or take a score back."""

from collections.abc import Collection, Sequence

from faqserve.adaptive.sessions.changes import Change, Correction
from faqserve.adaptive.sessions.observations import checked_score
from faqserve.adaptive.sessions.session import Session
from faqserve.errors import ScoreError


def go_on_without(session: Session, skipped: Collection[str]) -> None:
    """Let the estimate pass these pending questions, with bounds on their scores, however many they are.

    The result then holds whatever made a person skip them. A session that may draw no more, and waits for
    nothing else, ends.
    """
    if session.finished:
        return
    log = session.log
    waiting = [draw.index for draw in log.pending if draw.question not in skipped]
    session.count_to(min(waiting, default=len(log.draws)))
    log.check()
    if not waiting and len(log.draws) >= log.most_draws():
        log.stop("budget" if len(log.draws) == session.settings.budget else "stopped")


def correction(session: Session, question: str, scores: Sequence[float]) -> Change:
    """Check other scores for a question, one for each model, and return the change that `apply` takes.

    The draws since then were steered by the wrong score. That biases nothing, since their chances are logged.
    """
    log = session.log
    if session.settings.repeats or log.label_of(session.draw_of(question)) is None:
        raise ScoreError(f"question {question!r} has no one score to correct")
    if len(scores) != log.estimand.models:
        raise ScoreError(f"question {question!r} needs a score for each model of the session")
    checked = [checked_score(session.bank.scale, question, score) for score in scores]
    return Change(correction=Correction(question=question, scores=checked))
