"""Keeping API keys out of names, files, messages and the store.

A key can stand under any name and look like anything, so settings are filtered by a list of what is known to
be harmless: use `public` for whatever is shown or stored. A provider may also repeat a key in an error, so
give the settings to `register` before the first call, and pass text from outside through `scrub`.
"""

import base64
import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

HIDDEN = "***"

_HARMLESS = re.compile(
    # Which model it is, and how it is loaded.
    r"model(_name|_id|_type|_impl)?|pretrained|peft|delta|path|engine|revision|subfolder|gguf_file|backend"
    r"|tokenizer(_backend|_mode|_revision|_path)?|lora_local_path|(\w+_)?dtype|device(_map)?|quantization"
    r"|load_format|attn_implementation|attention_backend|distributed_executor_backend|tp_plan|autogptq"
    r"|batch_size|max_(cpu_)?memory(_per_gpu)?|(offload|cache|download)_(folder|dir)|truncation_side"
    r"|bnb_4bit_quant_type|api[_-]version|anthropic[_-](version|beta)|region(_name)?|content-type"
    # How it generates.
    r"|(eos|bos|pad|think_start|think_end)_(token|string)|stop(_seqs|_sequences)?|until|effort|verbosity"
    r"|reasoning_(effort|summary|parser)|thinking_level|service_tier|type|chat_template|tool_choice|tools"
    r"|response_format|guided_(json|regex|choice|grammar)|structured_outputs|grammar"
)
_NAMES_A_KEY = re.compile(
    r"(?i)(key|token|secret|passw(or)?d|pass|credentials?|auth(orization)?|cookie|sig(nature)?)$"
)
_HARMLESS_SEGMENT = re.compile(
    r"|v\d{1,2}(?:alpha|beta)?\d?|api|openai|anthropic|chat|completions?|messages|responses|embeddings"
    r"|generate|inference|models|deployments|engines|compat(?:ible-mode)?|serving-endpoints"
)
_BEFORE_A_MODEL = ("models", "deployments", "engines")
# A password may hold an @ or a slash that its owner did not escape, so the last @ before the query counts.
_URL = re.compile(
    r"(?s)(?P<scheme>[A-Za-z][\w+.-]{0,20}://)?(?:(?P<user>[^?]*)@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)"
    r"(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?"
)
_USER_IN_TEXT = re.compile(r"(?<=://)[^\s/?#'\"]+@")
_QUERY_IN_TEXT = re.compile(r"(?<=[?&])([\w.%-]{1,40})=[^\s&'\"\\<>)]+")
_SETTING_IN_TEXT = re.compile(r"(?<![\w-])([\w-]{1,40})=([^\s,;&'\"\\<>)=]{8,}=*)")
_SHORTEST = 8
"""A shorter value is taken for a key only if its name or its place says that it is one."""
_LARGEST_HARMLESS = 2**32

_lock = threading.Lock()
_registered: frozenset[str] = frozenset()


def public_url(url: str) -> str:
    """Return the address without a user, a password, or any part of its path or query that could be a key.

    >>> public_url("https://me:secret@example.com/v1?key=secret&api-version=2024-10-21")
    'https://example.com/v1?key=***&api-version=2024-10-21'
    """
    return _split_url(url)[0]


def public(settings: Any) -> Any:
    """Copy the settings, at any depth, with `HIDDEN` for each value that is not known to be harmless.

    >>> public({"model": "small", "num_concurrent": 8, "header": {"x-api-key": "secret"}})
    {'model': 'small', 'num_concurrent': 8, 'header': {'x-api-key': '***'}}
    """
    return _filtered(settings, "", [])


def public_name(name: str) -> str:
    """Return a model's name or place without credentials. Its path stays, to tell checkpoints apart.

    >>> public_name("s3://me:secret@bucket/step-100?signature=secret")
    's3://bucket/step-100?signature=***'
    >>> public_name("small api_key=a-secret-key")
    'small api_key=***'
    """
    return _without_credentials(name) if "://" in name else _without_key_settings(name)


def without_named_keys(config: Any, name: str = "") -> Any:
    """Copy a task's definition without the registered keys, and any text whose name says it is a key.

    Use `public` wherever that is possible. Here it would hide the prompts, by which a task is recognised.
    """
    if isinstance(config, Mapping):
        return {key: without_named_keys(value, str(key)) for key, value in config.items()}
    if isinstance(config, list):
        return [without_named_keys(value, name) for value in config]
    if not isinstance(config, str):
        return config
    if config and _NAMES_A_KEY.search(name) and not _is_harmless(name):
        return HIDDEN
    return without_keys(public_name(config) if re.fullmatch(r"\w+://\S+", config) else config)


def register(*settings: Any) -> None:
    """Have `scrub` hide, from now on, all that `public` would hide in these settings.

    A bare string is taken for an address or a key.
    """
    global _registered
    found: list[str] = []
    for each in settings:
        _filtered(each, "key" if isinstance(each, str) else "", found)
    with _lock:
        _registered |= {spelling for secret in found for spelling in _spellings(secret)}


def register_environment() -> None:
    """Register the keys in environment variables, for a harness that writes errors to its files."""
    register(*_keys_in_environment())


def _keys_in_environment() -> set[str]:
    found = (value.strip() for name, value in os.environ.items() if _NAMES_A_KEY.search(name))
    return {value for value in found if len(value) >= _SHORTEST}


def without_keys(text: str) -> str:
    """Return the text without the registered keys. Nothing else changes, so this suits a model's reply."""
    return _replaced(text, {secret for secret in _registered if len(secret) >= _SHORTEST})


def without_keys_in(value: Any) -> Any:
    """Apply `without_keys` to every text in lists and dicts, at any depth."""
    if isinstance(value, dict):
        return {name: without_keys_in(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(without_keys_in, value))
    return without_keys(value) if isinstance(value, str) else value


def scrub(text: str) -> str:
    """Return a message without the registered keys, those of the environment, or an address's credentials.

    Scrub before cutting a text short, since half of a key may not be recognised.
    """
    secrets = _registered | _keys_in_environment()

    def unless_part_of_a_key(word: re.Match[str]) -> str:
        is_part = any(secret.startswith(word[0]) or secret.endswith(word[0]) for secret in secrets)
        return HIDDEN if is_part else word[0]

    # Some providers repeat only the start or the end of a key.
    text = re.sub(rf"[\w-]{{{_SHORTEST},}}", unless_part_of_a_key, _replaced(text, secrets))
    return _without_credentials(text)


def _without_key_settings(text: str) -> str:
    def hidden(pair: re.Match[str]) -> str:
        return (
            f"{pair[1]}={HIDDEN}" if _NAMES_A_KEY.search(pair[1]) and not _is_harmless(pair[1]) else pair[0]
        )

    return _SETTING_IN_TEXT.sub(hidden, text)


def _without_credentials(text: str) -> str:
    text = _without_key_settings(_USER_IN_TEXT.sub("", text))
    return _QUERY_IN_TEXT.sub(lambda pair: pair[0] if _is_harmless(pair[1]) else f"{pair[1]}={HIDDEN}", text)


def _replaced(text: str, secrets: set[str] | frozenset[str]) -> str:
    for secret in sorted((each for each in secrets if each in text), key=len, reverse=True):
        # A local server's key may be "x", which must not vanish from every word.
        whole = re.escape(secret) if len(secret) >= _SHORTEST else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(whole, HIDDEN, text)
    return text


def _is_harmless(name: str) -> bool:
    return bool(_HARMLESS.fullmatch(name.lower()))


def _filtered(value: Any, name: str, found: list[str]) -> Any:
    """The public form of the value that stands under `name`. What it hides is added to `found`."""
    if isinstance(value, str) and ("://" in value[:30] or name.lower().endswith("url")):
        shown, hidden = _split_url(value)
        found += [one for one in hidden if one not in public_name(value)] if _is_harmless(name) else hidden
        return public_name(value) if _is_harmless(name) else shown
    if value is None or isinstance(value, bool) or value == "":
        return value
    if isinstance(value, Mapping):
        # A schema or a list of tools is text for the model. Any other mapping may hold a key further down.
        if _is_harmless(name) and name.lower() not in ("model", "pretrained", "engine", "backend"):
            return dict(value)
        return {key: _filtered(inner, str(key), found) for key, inner in value.items()}
    if _is_harmless(name):
        return _without_key_settings(value) if isinstance(value, str) else value
    if isinstance(value, list | tuple):
        return [_filtered(each, name, found) for each in value]
    is_key = bool(_NAMES_A_KEY.search(name))
    if isinstance(value, int | float) and not is_key and abs(value) < _LARGEST_HARMLESS:
        return value
    text = str(value).strip()
    # A header's value is "Bearer KEY", and a provider repeats the key alone.
    for part in {text, text.rpartition(" ")[2]}:
        found += [part] if part and (is_key or (len(part) >= _SHORTEST and not part.isalpha())) else []
    return HIDDEN


def _split_url(url: str) -> tuple[str, list[str]]:
    """The public form of an address, and what that leaves out."""
    match = _URL.fullmatch(url.strip())
    assert match is not None
    parts, sure, unsure = match.groupdict(""), [], []
    if parts["user"]:
        user, _, password = map(unquote, parts["user"].partition(":"))
        sure += [password or user, base64.b64encode(f"{user}:{password}".encode(errors="replace")).decode()]
        unsure.append(user)
    segments = parts["path"].split("/")
    for place, (before, segment) in enumerate(zip(["", *segments], list(segments), strict=False)):
        if not _HARMLESS_SEGMENT.fullmatch(segment) and before not in _BEFORE_A_MODEL:
            unsure.append(unquote(segment))
            segments[place] = HIDDEN
    pairs = []
    for pair in filter(None, parts["query"].split("&")):
        name, equals, value = pair.partition("=")
        if equals and _is_harmless(name):
            pairs.append(pair)
        else:
            secret = value if equals else name
            (sure if _NAMES_A_KEY.search(name) else unsure).extend(
                {secret, unquote(secret), unquote_plus(secret)}
            )
            pairs.append(f"{name}={HIDDEN}" if value.strip("=") else HIDDEN)
    shown = f"{parts['scheme']}{parts['host']}{'/'.join(segments)}{'?' * bool(pairs)}{'&'.join(pairs)}"
    unsure.append(parts["fragment"])
    return shown, [*filter(None, sure), *(each for each in unsure if len(each) >= _SHORTEST)]


def _spellings(secret: str) -> Iterator[str]:
    """Yield the secret as it is spelt in plain text, in JSON and in an address."""
    in_json = json.dumps(secret)[1:-1]
    yield from (secret, in_json, in_json.replace("/", "\\/"))
    yield from (quote(secret, safe="", errors="replace"), quote_plus(secret, safe="/", errors="replace"))
