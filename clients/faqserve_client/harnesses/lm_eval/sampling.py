"""Whether an lm-eval task samples, and making each of its repeats a fresh sample."""

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from faqserve_client._runner.sampling import Sampling, by_temperature, fresh_seed, reseeded
from faqserve_client.harnesses.lm_eval.models import LmEvalModel, is_api

_HEED_DO_SAMPLE = ("hf", "hf-auto", "huggingface", "hf-multimodal", "vllm", "vllm-vlm", "trtllm")
"""SGLang is not among them: it drops `do_sample`, and samples at any temperature above 0."""
_FORCED = re.compile("o[134]|5")
"""lm-eval takes these in a name for one of OpenAI's reasoning models."""


def sampling_of(tasks: Iterable[Any], models: Sequence[Any]) -> Sampling:
    """Return whether any of the models answers any of the tasks at random, and why."""
    generating = [task for task in tasks if task.get_config("output_type") == "generate_until"]
    found = (_sampling(t.get_config("generation_kwargs") or {}, m) for t in generating for m in models)
    return max(found, default=Sampling(False, "the task scores log-likelihoods"))


def _sampling(given: dict[str, Any], model: Any) -> Sampling:
    kind = model.model if isinstance(model, LmEvalModel) else None
    if (
        kind
        and kind.endswith("openai-chat-completions")
        and _FORCED.search(str(model.model_args.get("model")))
    ):
        return Sampling(True, "lm-eval sends this model a temperature of 1")
    # An API never gets `do_sample`, and goes by the temperature alone.
    local = kind in _HEED_DO_SAMPLE if kind else not is_api(model)
    if given.get("do_sample"):
        return Sampling(True, "do_sample is on")
    if local and given.get("do_sample") is False:
        return Sampling(False, "do_sample is off")
    return by_temperature(float(given.get("temperature") or 0))


def resumed(model: Any) -> Any:
    """Return the model with a new seed if it is vLLM's, which would replay the last run's numbers."""
    if isinstance(model, LmEvalModel) and model.model.startswith("vllm"):
        return replace(model, model_args={**model.model_args, "seed": fresh_seed()})
    return model


def reseed_engines(lm: Any) -> None:
    """Give a data-parallel vLLM a new seed, since it builds its engines anew for each list."""
    if getattr(lm, "data_parallel_size", 1) > 1 and "seed" in getattr(lm, "model_args", ()):
        lm.model_args["seed"] = fresh_seed()


def with_its_own_seed(request: Any) -> Any:
    """Return a copy of a request to generate, with a new seed in place of any that it holds."""
    if request.request_type != "generate_until":
        return request
    context, given, *rest = request.arguments
    sent = copy.copy(request)
    sent.arguments = (context, reseeded(given), *rest)
    return sent
