"""lm-eval's own command line, as far as it is spelled in ways that Click cannot read."""

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from faqserve_client._views.messages import note
from faqserve_client.errors import InputError

_SHORT = {"-t": "--tasks", "-a": "--model_args", "-C": "--config", "-M": "--model", "-c": "--use_cache"}
_SHORT |= {"-v": "--verbosity", "-w": "--write_out", "-x": "--predict_only", "-E": "--samples"}
_MAPPINGS = ("model_args", "gen_kwargs", "metadata", "wandb_args", "wandb_config_args", "trackio_args")
_LISTS = ("tasks", *_MAPPINGS)
"""Each takes several words and may be repeated, and all its words count."""
_OF_NO_EFFECT = ("use_cache", "cache_requests", "check_integrity", "write_out", "show_config", "verbosity")
_REFUSED = {
    "predict_only": "questions are chosen by their scores, so each answer must be marked",
    "samples": "the run chooses the questions. For the first few only, give --limit",
    "hf_hub_log_args": "it would publish chosen samples as a full run. Upload the files yourself",
}


def own_words(words: list[str]) -> list[str]:
    """Rewrite what follows `lm_eval` or `lm-eval run` as this command's flags, and expand `--config`."""
    given = list(_flags(words[words[:1] == ["run"] :]))
    named = {name for name, _, _ in given}
    configs = [_config(values) for name, _, values in given if name == "config"]
    # As in lm-eval, the command line overrides the file.
    defaults = [
        (name, f"--{name}", value) for config in configs for name, value in config if name not in named
    ]
    if unused := [f"--{name}" for name, _, _ in (*defaults, *given) if name in _OF_NO_EFFECT]:
        note(f"{', '.join(unused)} changes no score, and is not used here")
    return [word for flag in (*defaults, *given) for word in _rewritten(*flag)]


def arguments_in(flag: str, words: Sequence[str] | None) -> dict[str, Any]:
    """Read and merge the words of a flag such as `--model_args`, as lm-eval's command line does."""
    found: dict[str, Any] = {}
    for word in words or ():
        try:
            found |= json.loads(word) if word.lstrip().startswith("{") else _pairs(word)
        except json.JSONDecodeError as error:
            raise InputError(f"{flag} is not valid JSON: {error}") from None
        except (ValueError, TypeError):
            raise InputError(f"{flag} takes NAME=VALUE,NAME=VALUE or a JSON object") from None
    return found


def _pairs(word: str) -> dict[str, Any]:
    from lm_eval._cli.utils import key_val_to_dict
    from lm_eval.utils import simple_parse_args_string

    # Only the command line's reader knows lists and escapes, and only the other keeps -1 a whole number.
    plain = simple_parse_args_string(word)
    return {
        name: plain[name] if name in plain and (value == plain[name] or value is ...) else value
        for name, value in key_val_to_dict(word.strip().strip(",")).items()
    }


def _flags(words: list[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each flag's name as lm-eval spells it, the flag as it was written, and the words after it."""
    place = 0
    while place < len(words):
        flag, equals, value = (
            words[place].partition("=") if words[place][:2] == "--" else (words[place], "", "")
        )
        values = list(takewhile(lambda word: not word.startswith("-"), words[place + 1 :]))
        name = _SHORT.get(flag, flag).removeprefix("--").replace("-", "_") if flag.startswith("-") else ""
        yield name, words[place] if equals else flag, [*[value] * bool(equals), *values]
        place += 1 + len(values)


def _rewritten(name: str, flag: str, values: list[str]) -> list[str]:
    if name in _REFUSED:
        raise InputError(f"this runner takes no --{name}: {_REFUSED[name]}")
    if name in (*_OF_NO_EFFECT, "config"):
        return []
    if name in _LISTS and values:
        return [f"--{name}={value}" for value in values]
    if name == "fewshot_as_multiturn" and values:
        return [
            "--fewshot_as_multiturn"
            if values[0].lower() in ("true", "1", "yes")
            else "--no-fewshot-as-multiturn"
        ]
    if name == "apply_chat_template" and values:
        raise InputError("--apply_chat_template takes no template's name here: it uses the model's usual one")
    return [flag, *values[flag.startswith("--") and "=" in flag :]]


def _config(paths: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each setting of a YAML file as a flag's name and its words."""
    from faqserve_client.harnesses.lm_eval.models import require_lm_eval

    require_lm_eval()
    import yaml

    if len(paths) != 1:
        raise InputError("--config takes one YAML file")
    try:
        settings = yaml.safe_load(Path(paths[0]).read_bytes())
    except OSError as error:
        raise InputError(f"{paths[0]}: cannot be opened: {error.strerror}") from None
    except yaml.YAMLError as error:
        # Its own message quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{paths[0]}{f', line {mark.line + 1}' if mark else ''}: this is not valid YAML"
        ) from None
    if not isinstance(settings, dict):
        raise InputError(f"{paths[0]}: the file must map lm-eval's settings to their values")
    for name, value in settings.items():
        if name == "fewshot_as_multiturn" and value is not None:
            yield name, [str(value)]
        elif value is not None and value is not False and value not in ({}, []):
            yield str(name), [] if value is True else [_word(name, value)]


def _word(name: str, value: Any) -> str:
    if isinstance(value, list) and any(isinstance(one, dict) for one in value):
        raise InputError(
            f"--config: {name} holds a task's own settings. Put those in a file, and give --include_path"
        )
    if name in _MAPPINGS and isinstance(value, str) and "=" in value and not value.lstrip().startswith("{"):
        # lm-eval reads a file's pairs by other rules than its command line's.
        from lm_eval.utils import simple_parse_args_string

        value = simple_parse_args_string(value)
    if isinstance(value, dict):
        return json.dumps(value, default=str)
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
