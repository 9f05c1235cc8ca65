"""A model that grades replies by a rubric."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from faqserve_client._llm.answers.statements import without_reasoning
from faqserve_client._llm.chat import (
    ChatCancelledError,
    ChatClient,
    ChatError,
    ChatFailedError,
    ChatRefusedError,
    Reply,
)
from faqserve_client._llm.verdicts import REPLY, WORDING, Hearing
from faqserve_client._replies.kept import Judging
from faqserve_client._rubrics import rubric_text
from faqserve_client._runner.options import check_prices
from faqserve_client._runner.sampling import Sampling, by_temperature, reseeded
from faqserve_client._scoring.advice import Advice, AdvisedError, advice_on
from faqserve_client._scoring.failures import Halt
from faqserve_client._scoring.spending import Bill, Flags, JudgeMeter, Usage, most_usage_of
from faqserve_client.errors import CapError
from faqserve_client.formats import redaction
from faqserve_client.formats.identity import digest, judged_metric
from faqserve_client.harnesses.endpoint.columns import answers_of, choices_of, right_letters
from faqserve_client.harnesses.endpoint.models import EndpointModel, fingerprint_of
from faqserve_client.harnesses.endpoint.prompts import messages_of
from faqserve_client.types import Json, Question, without_none

_USUAL_PARAMETERS = {"temperature": 0, "max_tokens": 4096}
_BYTES_IN_A_TOKEN = 8
"""About twice what a token of prose has. It only sizes a capped run, since each request has its own bound."""
_FLAGS = Flags(
    model="--judge-model and --judge-base-url",
    key="the variable that --judge-key-env names",
    timeout="--timeout",
    concurrency="--concurrency",
    system="this judge, and choose another",
    max_tokens="--judge-parameter max_tokens=N",
    temperature="--judge-parameter temperature=T",
    other="--judge-parameter {}",
)
_STRAY = "If the judge can never grade this reply, resume with a --failure-score"


@dataclass(frozen=True)
class Judge:
    """A model that grades each reply by a rubric: as a pass or a fail, or with a mark on the run's `scale`.

    Attributes:
        model: The judge, and where it is served. Its requests have a `temperature` of 0 and a `max_tokens` of
            4096, unless its parameters give other values. None leaves a parameter out.
        rubric: What a good reply is, as a text or as the `Path` of a text file.
    """

    model: EndpointModel
    rubric: str | Path


class JudgeError(AdvisedError):
    """The judge gave no verdict on one reply. That is a failed call."""


class Ruling(NamedTuple):
    """A judge's verdict on one reply."""

    score: float
    reasons: str
    bill: Bill


class SeatedJudge:
    """A run's judge, checked and connected. All its tasks or entrants share one."""

    def __init__(self, judge: Judge, scale: Sequence[float] | None, client: ChatClient) -> None:
        """`scale` has the lowest and the highest mark. Without it, a reply passes or fails."""
        given = judge.model.parameters
        usual = _USUAL_PARAMETERS | ({"max_tokens": None} if "max_completion_tokens" in given else {})
        self.model = replace(judge.model, parameters=without_none({**usual, **given}))
        check_prices([self.model.price])
        redaction.register({"model": self.model.model, **self.model.parameters})
        self.name: str = redaction.public({"model": self.model.model})["model"]
        self.rubric, self.client = rubric_text(judge.rubric), client
        self.scale = (float(scale[0]), float(scale[1])) if scale else None

    @property
    def metric(self) -> str:
        """The score's name. It changes with the judge, its parameters, the rubric and the scale."""
        setup = [fingerprint_of(self.model).model, self.rubric, self.scale, WORDING]
        return judged_metric(self.name, digest(setup, 8))

    @property
    def sampling(self) -> Sampling:
        """Whether the judge grades at random."""
        sampled, cause = by_temperature(self.model.parameters.get("temperature"))
        return Sampling(sampled, f"for the judge, {cause}")

    def request(self, messages: list[Json]) -> Json:
        """Return the request that sends these messages."""
        parameters = reseeded(self.model.parameters) if self.sampling.sampled else self.model.parameters
        return {**parameters, "model": self.model.model, "messages": messages}

    def rule(self, hearing: Hearing, media: Sequence[Json], meter: JudgeMeter) -> Ruling:
        """Ask for a verdict, and once more if the answer has none. Raises `JudgeError` or `Halt` without one.

        The meter carries what a failure has cost.
        """
        messages, bill, answers = _with_media(hearing.messages(), media), Bill(), list[Reply]()
        try:
            for _ in range(2):
                answers.append(answer := self._ask(messages, meter))
                bill += answer.bill
                # What stands in an answer that was cut short may be a draft.
                if answer.outcome in ("out_of_tokens", "refused"):
                    break
                if (score := hearing.verdict_in(answer.text)) is not None:
                    return Ruling(score, redaction.without_keys("\n".join(a.text for a in answers)), bill)
                messages = [*messages, *hearing.reminder(answer.text)]
            raise _no_verdict(answer)
        except BaseException:
            meter.carry(bill)
            raise

    def try_out(self, meter: JudgeMeter) -> None:
        """Make one call, and raise `Halt` if the judge's name, address, key or parameters are refused."""
        hearing = Hearing(self.rubric, {"PROMPT": "Say hello.", REPLY: "Hello."}, self.scale)
        with suppress(JudgeError):
            meter.carry(self._ask(hearing.messages(), meter, is_a_trial=True).bill)

    def _ask(self, messages: list[Json], meter: JudgeMeter, is_a_trial: bool = False) -> Reply:
        try:
            return self.client.send(self.request(messages), meter)
        except CapError as error:
            raise Halt(error) from None
        except ChatCancelledError:
            raise
        except ChatError as error:
            has_answered = self.model.model in self.client.answering
            advice = advice_on(error, _FLAGS, has_answered)
            failure = f"the judge failed: {str(error).removesuffix('.')}"
            # A first request may be refused for its own sake, as for its length.
            may_be_stray = ChatRefusedError | ChatFailedError if has_answered else ChatRefusedError
            if isinstance(error, may_be_stray) and not (is_a_trial or (advice and advice.is_about_the_run)):
                check = "" if has_answered else f"It has answered nothing yet: check {_FLAGS.model}. "
                raise JudgeError(failure, Advice(check + _STRAY, is_about_the_run=False)) from None
            words = advice.words if advice else f"Check {_FLAGS.model}"
            words = words.replace(", or leave it out", ", or leave it out with the value null")
            if not self.client.has_a_key and error.status_code in (401, 403):
                words = "No key was sent: if it needs one, name its variable with --judge-key-env"
            raise Halt(ChatError(f"{failure}. {words}")) from None


def _no_verdict(answer: Reply) -> JudgeError:
    # The judge's words stay out of the message, which is searched for signs of a provider's fault.
    ending = f"Its answer ends {redaction.scrub(answer.text)[-200:]!r}"
    words = {
        "out_of_tokens": f"It ran out of tokens: a new run can allow more with {_FLAGS.max_tokens}",
        "refused": "It refused, or a content filter stopped it",
    }.get(answer.outcome, ending)
    return JudgeError("the judge gave no clear verdict", Advice(f"{words}. {_STRAY}", is_about_the_run=False))


def _with_media(messages: list[Json], media: Sequence[Json]) -> list[Json]:
    system, user = messages
    return [
        system,
        user | {"content": [*media, {"type": "text", "text": user["content"]}]} if media else user,
    ]


class JudgeOfBank:
    """A judge with what it is shown of one bank's questions.

    It sees neither the run's system prompt nor its instruction, so it grades all sides by one standard.
    """

    def __init__(self, judge: SeatedJudge, questions: Sequence[Question]) -> None:
        self.judge, self._prompts, self._media = judge, dict[str, str](), dict[str, list[Json]]()
        for question in questions:
            messages = messages_of(question, "judge", None, None)
            self._prompts[question.id], self._media[question.id] = _transcript(messages)
        answers = dict(zip(self._prompts, answers_of(questions), strict=True))
        # The prompt letters the choices, so an index would mean nothing to the judge.
        lettered = [
            q for q in questions if (choices := choices_of(q)).texts and (answers[q.id] or choices.right)
        ]
        letters = right_letters(lettered, [answers[question.id] for question in lettered])
        answers |= {question.id: right for question, right in zip(lettered, letters, strict=True)}
        self.references = {id: "\nor: ".join(accepted) for id, accepted in answers.items() if accepted}

    @property
    def judging(self) -> Judging:
        """What people need, beside the replies, to check the judge."""
        judge = self.judge
        return Judging(judge.name, judge.rubric, judge.scale, self._prompts, self.references)

    def __call__(self, question: Question, reply: str, meter: JudgeMeter) -> Ruling:
        """Return the judge's verdict on a reply, which it reads without any reasoning in tags."""
        shown = without_reasoning(redaction.without_keys(reply)).strip()
        return self.judge.rule(self._hearing(question.id, shown), self._media[question.id], meter)

    def meter(self, model_bound: Usage | None, samples: int) -> JudgeMeter:
        """Return a meter for the judge's calls on one model, whose question takes at most `model_bound`."""
        judge = self.judge
        meter = JudgeMeter(judge.model.price, samples, len(judge.rubric))
        if model_bound is not None and self._prompts and not any(self._media.values()):
            longest = max(
                self._prompts, key=lambda id: len((self._prompts[id] + self.references.get(id, "")).encode())
            )
            # The limit's longer name may take the place of `max_tokens`, and its letters count too.
            request = {"max_completion_tokens": None} | judge.request(self._hearing(longest, "").messages())
            replies = Usage(0, _BYTES_IN_A_TOKEN * model_bound.output_tokens)
            meter.most = (most := most_usage_of(request)) and sum([most] * samples, replies)
        return meter

    def _hearing(self, id: str, reply: str) -> Hearing:
        material = {"PROMPT": self._prompts[id], "REFERENCE ANSWER": self.references.get(id), REPLY: reply}
        return Hearing(self.judge.rubric, without_none(material), self.judge.scale)


def _transcript(messages: Sequence[Json]) -> tuple[str, list[Json]]:
    """Return a conversation as one text, and its parts that are no text, such as pictures."""
    turns, media = [], []
    for message in messages:
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else [content]
        media += [part for part in parts if isinstance(part, dict) and "text" not in part]
        text = "\n".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in parts)
        turns.append(text if len(messages) == 1 else f"[{message['role']}]\n{text}")
    return "\n\n".join(turns), media
