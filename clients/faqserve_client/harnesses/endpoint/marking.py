"""From one model's replies to a question's observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from faqserve_client._llm.chat import Reply
from faqserve_client._scoring.batches import on_scale
from faqserve_client._scoring.failures import Halt, described
from faqserve_client._scoring.spending import Bill, Meter
from faqserve_client.errors import ScoringError
from faqserve_client.formats.redaction import without_keys
from faqserve_client.harnesses.endpoint.graders import BuiltIn, Grader
from faqserve_client.harnesses.endpoint.replies import Replies, Watch
from faqserve_client.harnesses.endpoint.samples import Samples, share_of_the_win
from faqserve_client.types import Json, Observation, Question

_BETWEEN_SAMPLES = "\n\n[the next sample]\n\n"


@dataclass
class Marker:
    """Grades one model's replies on one bank, keeps them, and counts what they cost.

    Attributes:
        facts: What each line of the replies file says beside the reply, such as the model's name.
        scale: The bank's lowest and highest score.
        keeps_draws: Whether those lines have their draw, as they need to if questions are asked again.
    """

    grade: Grader
    samples: Samples
    meter: Meter
    watch: Watch
    replies: Replies
    facts: Json
    scale: Sequence[float] = (0.0, 1.0)
    keeps_draws: bool = False

    def observe(self, question: Question, replies: Sequence[Reply]) -> Observation:
        """Grade a question's replies, and reduce them to its score. Raises `Halt` if the run must end."""
        bill, verdicts, scores = sum((reply.bill for reply in replies), Bill()), [], []
        texts = [without_keys(reply.text) for reply in replies]
        try:
            for reply, text in zip(replies, texts, strict=True):
                verdicts.append(verdict := self._verdict(question, reply))
                graded = Observation.of(bool(verdict) if isinstance(self.grade, BuiltIn) else verdict)
                bill += self.meter.charge_grader(graded)
                scores.append(graded.score)
                draw = {"draw": question.draw} if self.keeps_draws else {}
                self.replies.add(
                    {"id": question.id, **self.facts, "reply": text, "score": scores[-1], **draw}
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
        return Observation(score, bill.cost, bill.tokens, output=_BETWEEN_SAMPLES.join(texts))

    def _verdict(self, question: Question, reply: Reply) -> Any:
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
