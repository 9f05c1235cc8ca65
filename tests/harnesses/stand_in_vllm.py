"""Just enough of vLLM and Ray for lm-eval's own `vllm` model, with an engine that records its lists."""

import importlib.metadata
import sys
import zlib
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace


def install(monkeypatch):
    """Gives the list that gains the seed and the number of prompts for each call of an engine."""
    from transformers import AutoTokenizer

    calls = []

    class Engine:
        def __init__(self, seed, **_):
            self._seed = seed

        def generate(self, prompts, **_):
            calls.append((self._seed, len(prompts)))
            return [self._output(prompt["prompt_token_ids"]) for prompt in prompts]

        def _output(self, tokens):
            noise = zlib.crc32(repr(tokens).encode())
            likelihoods = [{token: -(noise % 997) / 100} for token in tokens]
            return SimpleNamespace(outputs=[SimpleNamespace(text="7")], prompt_logprobs=likelihoods)

    def remote(**_):
        return lambda function: SimpleNamespace(remote=function)

    contents = {
        "vllm": {"LLM": Engine, "SamplingParams": dict, "TokensPrompt": dict},
        "vllm.lora.request": {"LoRARequest": dict},
        "vllm.tokenizers": {"get_tokenizer": lambda name, **_: AutoTokenizer.from_pretrained(name)},
        "ray": {"remote": remote, "get": list, "shutdown": lambda: None},
    }
    for name, own in contents.items():
        vars(module := ModuleType(name)).update(own, __spec__=ModuleSpec(name, None))
        monkeypatch.setitem(sys.modules, name, module)
    version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: "0.8.0" if name == "vllm" else version(name)
    )
    return calls
