"""Each harness's plain command, and the same through `faqserve run`. None in flight leaves it to choose."""

from typing import NamedTuple


class Commands(NamedTuple):
    plain: list
    """Followed by how many questions to ask."""
    ours: list
    """Followed by the flags of every runner."""


def lm_eval(url, in_flight):
    arguments = f"model=replay,base_url={url}/chat/completions,num_concurrent={in_flight or 1}"
    flags = ["--model", "local-chat-completions", "--model_args", arguments]
    flags += ["--tasks", "gsm8k", "--apply_chat_template"]
    return Commands(["lm_eval", *flags, "--limit"], ["faqserve", "run", "lm-eval", *flags])


def inspect(url, in_flight):
    flags = ["inspect_evals/gsm8k", "--model", "openai-api/local/replay", "--model-base-url", url]
    flags += ["--temperature", 0, *(["--max-connections", in_flight] if in_flight else [])]
    plain = ["inspect_ai._cli.main", "eval", *flags, "--display", "none", "--limit"]
    return Commands(plain, ["faqserve", "run", "inspect", *flags])


def endpoint(url, in_flight):
    flags = ["--questions", "gsm8k.jsonl", "--base-url", url, "--model", "replay", "--temperature", 0]
    flags += ["--concurrency", in_flight] if in_flight else []
    plain = ["benchmarks.runners.bare_loop", "gsm8k.jsonl", url, in_flight or 256]
    return Commands(plain, ["faqserve", "run", "endpoint", *flags])


HARNESSES = {"lm-eval": lm_eval, "inspect": inspect, "endpoint": endpoint}
