"""How many questions each kind of lm-eval model is given in one list, and how many lists at once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from heapq import nlargest
from typing import Any, NamedTuple

from faqserve_client._scoring.batches import MAX_BATCH
from faqserve_client.harnesses.lm_eval.models import USUAL_LIST, LmEvalModel, is_api, wrapped

_BATCHES_IN_A_LIST = 8
"""lm-eval sorts a list by length, so the batches of a longer one need less padding."""
_LONGEST_TRIED = 16


class Shape(NamedTuple):
    """How many questions a model gets in one list, and how many lists at once."""

    questions: int
    at_once: int = 1


def loads_for_each_list(model: Any) -> bool:
    """Whether a model, loaded or not, is vLLM's with data parallelism, which builds its engines each time."""
    if isinstance(model, LmEvalModel):
        return model.model.startswith("vllm") and int(model.model_args.get("data_parallel_size", 1)) > 1
    return "vllm" in type(model).__name__.lower() and getattr(model, "data_parallel_size", 1) > 1


def _batch_size(model: Any) -> int | None:
    """Return the model's batch size, or None for `auto`."""
    size: int | str = 1
    if isinstance(model, LmEvalModel):
        size = model.batch_size or model.model_args.get("batch_size") or 1
        if model.model.startswith("vllm"):
            unset = not (model.batch_size or model.model_args.get("batch_size"))
            size = "auto" if unset or loads_for_each_list(model) else size
    else:
        # Models that make no batches lack it, or refuse to say.
        with suppress(AttributeError, NotImplementedError):
            size = model.batch_size or 1
    return None if str(size).startswith("auto") else int(size)


def shape_of(model: Any, requests_each: int) -> Shape:
    """Return the shape that suits a model, loaded or not. A question makes `requests_each` requests."""
    size = _batch_size(model)
    if not is_api(model):
        return Shape(
            MAX_BATCH if size is None else min(max(USUAL_LIST, _BATCHES_IN_A_LIST * size), MAX_BATCH)
        )
    if isinstance(model, LmEvalModel):
        size, at_once = size or 1, model.model_args.get("num_concurrent", 1)
    else:
        size, at_once = model._batch_size, model._concurrent
    # A list is answered whole or not at all, so it is no longer than one request to the API.
    return Shape(max(1, size // requests_each), max(1, int(at_once)))


def joint_shape(shapes: Sequence[Shape], most_questions: int | None) -> Shape:
    """Return one shape for a model and its baseline. `most_questions` is the user's limit on a list."""
    if all(shape.at_once > 1 for shape in shapes):
        joint = Shape(max(shape.questions for shape in shapes), sum(shape.at_once for shape in shapes))
    else:
        joint = Shape(max(shape.questions * shape.at_once for shape in shapes))
    return Shape(min(joint.questions, most_questions or MAX_BATCH), min(joint.at_once, MAX_BATCH))


class BatchSearch:
    """Keeps the batch size that `hf` finds at `--batch_size auto`. It would search again for every list."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self._for_any_length: int | None = None
        self._size, self._searched_length, self._longest_expected = 1, 0, 0

    @staticmethod
    def applies_to(lm: Any) -> bool:
        """Whether the model searches for its batch size."""
        return (
            hasattr(lm, "_detect_batch_size") and hasattr(lm, "_batch_scheduler") and lm.batch_size == "auto"
        )

    def expect(self, questions: Mapping[str, Sequence[Any]]) -> None:
        """Note a task's longest request, so that the size that is found suits its later lists too."""
        pairs = (
            each.args[:2]
            for requests in questions.values()
            for each in requests
            if each.request_type == "loglikelihood"
        )
        for context, continuation in nlargest(_LONGEST_TRIED, pairs, key=lambda pair: sum(map(len, pair))):
            # With room for the special tokens, and for a word that is split otherwise at the seam.
            length = len(self._lm.tok_encode(context + continuation)) + 4
            self._longest_expected = max(self._longest_expected, length)

    @contextmanager
    def for_list_of(self, kind: str) -> Iterator[None]:
        """Use the kept batch size during the block, for a list of requests of this kind."""
        lm = self._lm
        if kind == "loglikelihood":
            with wrapped(lm, "_batch_scheduler", self._for_the_longest):
                yield
            return
        self._for_any_length = self._for_any_length or lm._detect_batch_size()
        lm.batch_size_per_gpu = self._for_any_length
        try:
            yield
        finally:
            lm.batch_size_per_gpu = "auto"

    def _for_the_longest(self, _: Any, place: int, requests: Sequence[Any]) -> int:
        """The requests are sorted, the longest first."""
        _, context, continuation = requests[place]
        if len(context) + len(continuation) > self._searched_length:
            self._searched_length = max(len(context) + len(continuation), self._longest_expected)
            # The search looks only at the lengths.
            self._size = self._lm._detect_batch_size([(None, [0] * self._searched_length, [0])])
        return self._size
