"""From one model's replies to a question's observation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from faqserve_client._llm.chat import Reply
from faqserve_client._scoring.batches import on_scale
from faqserve_client._scoring.failures import Halt, described
from faqserve_client._scoring.spending import Bill, Meter
from faqserve_client.errors import ScoringError
from faqserve_client.formats.redaction import without_keys
from faqserve_client.harnesses.endpoint.graders import BuiltIn, Grader
from faqserve_client.harnesses.endpoint.judges import JudgeError, JudgeOfBank, Ruling
from faqserve_client.harnesses.endpoint.replies import Replies, Watch
from faqserve_client.harnesses.endpoint.samples import Samples, share_of_the_win, side_by_side
from faqserve_client.types import Json, Observation, Question

_BETWEEN_SAMPLES = "\n\n[the next sample]\n\n"


def paid(replies: Sequence[Reply]) -> list[Reply]:
    """Return the replies with nothing left to charge for."""
    return [replace(one, bill=Bill(one.bill.cost and 0.0, one.bill.tokens and 0)) for one in replies]


@dataclass
class Marker:
    """Grades one model's replies on one bank, keeps them, and counts what they cost.

    Attributes:
        facts: What each line of the replies file says beside the reply, such as the model's name.
        scale: The bank's lowest and highest score.
        keeps_draws: Whether those lines have their draw, as they need to if questions are asked again.
        unjudged: By question and draw, the replies on which the judge has failed. Another attempt must judge
            the same ones, since asking for new ones would favour replies that are easy to judge.
    """

    grade: Grader | JudgeOfBank
    samples: Samples
    meter: Meter
    watch: Watch
    replies: Replies
    facts: Json
    scale: Sequence[float] = (0.0, 1.0)
    keeps_draws: bool = False
    unjudged: dict[tuple[str, int | None], Sequence[Reply]] = field(default_factory=dict)

    def observe(self, question: Question, replies: Sequence[Reply]) -> Observation:
        """Grade a question's replies, and reduce them to its score.

        Raises `Halt` if the run must end, and `JudgeError` for a failed call of the judge.
        """
        bill, verdicts, scores = sum((reply.bill for reply in replies), Bill()), list[Any](), []
        texts = [without_keys(reply.text) for reply in replies]
        rulings = self._rulings(question, replies)
        bill = sum((ruling.bill for ruling in rulings), bill)
        try:
            for place, (reply, text) in enumerate(zip(replies, texts, strict=True)):
                verdicts.append(
                    verdict := rulings[place].score if rulings else self._verdict(question, reply)
                )
                graded = Observation.of(bool(verdict) if isinstance(self.grade, BuiltIn) else verdict)
                bill += self.meter.charge_grader(graded)
                scores.append(graded.score)
                more: Json = {"draw": question.draw} if self.keeps_draws else {}
                more |= {"judge_said": rulings[place].reasons} if rulings else {}
                self.replies.add(
                    {"id": question.id, **self.facts, "reply": text, "score": scores[-1], **more}
                )
                self._watch(reply, verdict)
        except Halt:
            self.meter.carry(bill)
            raise
        # A score that is off the scale must not vanish in a mean. The run refuses it.
        invalid = [score for score in scores if on_scale(score, self.scale) is None]
        if invalid or len(scores) == 1:
            score = (invalid or scores)[0]
        elif self.samples.reduce == "vote" and isinstance(self.grade, BuiltIn):
            score = share_of_the_win(self.grade.votes(question, texts, verdicts))
        else:
            score = self.samples.score(list(map(float, scores)))
        if any(one.bill.tokens is None for one in rulings) or (rulings and replies[0].bill.tokens is None):
            # One endpoint's part alone would pass for the whole.
            bill = Bill()
        return Observation(score, bill.cost, bill.tokens, output=_BETWEEN_SAMPLES.join(texts))

    def _rulings(self, question: Question, replies: Sequence[Reply]) -> list[Ruling]:
        """Return the judge's verdict on each reply, or nothing if the run has no judge."""
        if not isinstance(self.grade, JudgeOfBank) or self.meter.judge is None:
            return []
        found = side_by_side([partial(self.grade, question, one.text, self.meter.judge) for one in replies])
        rulings = [one for one in found if isinstance(one, Ruling)]
        if not (faults := [one for one in found if isinstance(one, BaseException)]):
            return rulings
        for bill in [*(reply.bill for reply in replies), *(ruling.bill for ruling in rulings)]:
            self.meter.carry(bill)
        if isinstance(fault := next((one for one in faults if isinstance(one, Halt)), faults[0]), JudgeError):
            self.unjudged[question.id, question.draw] = paid(replies)
        raise fault

    def _verdict(self, question: Question, reply: Reply) -> Any:
        assert not isinstance(self.grade, JudgeOfBank)
        try:
            if not isinstance(self.grade, BuiltIn):
                return self.grade(question, reply.text)
            if self.watch.is_all_reasoning(reply):
                return None
            return self.grade(question, reply.text, cut_off=reply.outcome in ("out_of_tokens", "refused"))
        except Exception as error:
            failure = ScoringError(f"the grader failed on question {question.id!r}: {described(error)}")
            raise Halt(failure) from error

    def _watch(self, reply: Reply, verdict: Any) -> None:
        has_an_answer = verdict is not None if isinstance(self.grade, BuiltIn) else bool(reply.text.strip())
        if not has_an_answer and reply.outcome == "answered":
            self.meter.count("no_answer")
        if objection := self.watch.note(reply, has_an_answer):
            raise Halt(objection)
