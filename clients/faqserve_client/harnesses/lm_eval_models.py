"""Loading and calling lm-eval's models, without disturbing a training loop around them."""

import inspect
import os
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from faqserve_client.errors import InputError
from faqserve_client.harnesses.run import ModelError

NO_REPLY = "<faqserve: no reply>"
_PLACEHOLDER = "LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER"


@dataclass(frozen=True)
class LmEvalModel:
    """A model to load, as lm-eval's flags of the same names describe it."""

    model: str = "hf"
    model_args: Mapping[str, Any] = field(default_factory=dict, repr=False)
    batch_size: int | str | None = None
    max_batch_size: int | None = None
    device: str | None = None
    """Left out, it is cuda:0, which lm-eval takes to mean the CPU where there is no GPU."""


def require_lm_eval() -> None:
    if find_spec("lm_eval") is None:
        raise InputError("this needs lm-eval 0.4.12 or later: install the client's `lm-eval` extra")


@contextmanager
def seeded(seeds: Sequence[int]) -> Iterator[None]:
    """lm-eval seeds the global generators. So does this, and then it puts their states back."""
    require_lm_eval()
    legacy = import_module("numpy").random
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(legacy.set_state, legacy.get_state())
        random.seed(seeds[0])
        legacy.seed(seeds[1])
        if find_spec("torch") is not None:
            torch = import_module("torch")
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            torch.manual_seed(seeds[2])
        yield


def _load(wanted: LmEvalModel) -> Any:
    from lm_eval.api.registry import get_model

    import_module("lm_eval.models")
    extra = {
        "batch_size": wanted.batch_size,
        "max_batch_size": wanted.max_batch_size,
        "device": wanted.device or "cuda:0",
    }
    try:
        return get_model(wanted.model).create_from_arg_obj(dict(wanted.model_args), extra)
    except Exception as error:
        raise ModelError(f"the model failed to load: {type(error).__name__}: {error}") from error


def _parse_strictly(parse: Any, outputs: Any, **options: Any) -> Any:
    """lm-eval also makes an empty answer of a reply that has no message, as from a content filter."""
    replies: list[Any] = []
    for output in outputs if isinstance(outputs, list) else [outputs]:
        choices = output.get("choices") or [{}]
        whole = all("content" in (choice.get("message") or {}) for choice in choices)
        replies += parse(output, **options) if whole else [None]
    return replies


@contextmanager
def open_model(model: Any, tokenizer: Any, batch_size: int) -> Iterator[Any]:
    from lm_eval.api.model import LM

    with ExitStack() as stack:
        if isinstance(model, LmEvalModel):
            model = _load(model)
        network = getattr(model, "model", None) if isinstance(model, LM) else model
        if hasattr(network, "modules"):
            # Dropout must be off now, and as it was afterwards.
            for module in network.modules():  # type: ignore[union-attr]
                stack.callback(setattr, module, "training", module.training)
            network.eval()  # type: ignore[union-attr]
        elif not isinstance(model, LM):
            raise InputError(
                f"give an LmEvalModel, an LM or a transformers model, not {type(model).__name__}"
            )
        if not isinstance(model, LM):
            from lm_eval.models.huggingface import HFLM

            model = HFLM(pretrained=model, tokenizer=tokenizer, batch_size=batch_size)
        if model.world_size > 1:
            raise InputError(
                "data-parallel launches are not supported: run one process, with parallelize=True"
            )
        # lm-eval scores a null reply as an empty answer. Users who want that set the variable themselves.
        api = sys.modules.get("lm_eval.models.api_models")
        if hasattr(api, _PLACEHOLDER) and _PLACEHOLDER not in os.environ:
            stack.callback(setattr, api, _PLACEHOLDER, getattr(api, _PLACEHOLDER))
            setattr(api, _PLACEHOLDER, NO_REPLY)
            chat = import_module("lm_eval.models.openai_completions").LocalChatCompletion
            if getattr(type(model), "parse_generations", None) is chat.parse_generations:
                stack.callback(delattr, model, "parse_generations")
                model.parse_generations = partial(_parse_strictly, model.parse_generations)
        yield model


def call(lm: Any, kind: str, requests: list[Any]) -> Any:
    method = getattr(lm, kind)
    quiet = {"disable_tqdm": True} if "disable_tqdm" in inspect.signature(method).parameters else {}
    return method(requests, **quiet)
