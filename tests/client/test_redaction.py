import base64
import doctest
import json
from urllib.parse import quote

import pytest

from faqserve_client.formats import redaction
from faqserve_client.formats.redaction import public, public_url, register, scrub, without_keys

KEY = "Zq81/planted+Key7f3a"


def test_the_examples_run():
    assert doctest.testmod(redaction) == (0, 4)


PLACES = [
    {"api_key": KEY},
    {"a_name_that_nobody_foresaw": KEY},
    {"header": {"Ocp-Apim-Subscription": KEY}},
    {"header": {"Authorization": f"Bearer {KEY}"}},
    {"extra_body": {"providers": [{"byok": KEY}]}},
    {"base_url": f"https://example.com/v1?code={quote(KEY, safe='')}"},
    {"base_url": f"https://example.com/v1?{quote(KEY, safe='')}"},
    {"base_url": f"https://me:{quote(KEY, safe='')}@example.com/v1"},
    {"base_url": f"https://me:{KEY}@example.com/v1"},
    {"base_url": f"{KEY}@example.com/v1"},
    {"base_url": f"https://example.com/{quote(KEY, safe='')}/v1"},
    {"model": f"https://example.com/v1?key={KEY}"},
]


@pytest.mark.parametrize("settings", PLACES, ids=str)
def test_a_key_is_neither_shown_nor_repeated(settings):
    assert "planted" not in json.dumps(public(settings))
    register(settings)
    for echo in (KEY, quote(KEY, safe=""), json.dumps(KEY).replace("/", "\\/")):
        assert "planted" not in scrub(f"no such key: {echo}.")
        assert "planted" not in without_keys(f"You sent {echo}.")


def test_what_says_which_model_it_is_stays():
    settings = {
        "pretrained": "org/model-7b",
        "revision": "step1000",
        "dtype": "bfloat16",
        "max_gen_toks": 256,
        "add_bos_token": True,
        "eos_token": "</s>",
        "temperature": 0.7,
        "base_url": "http://localhost:8000/v1/chat/completions",
        "chat_template_args": {"enable_thinking": False},
    }
    assert public(settings) == settings
    azure = "https://org.openai.azure.com/openai/deployments/gpt-4o?api-version=2024-10-21"
    assert public_url(azure) == azure


def test_a_key_of_digits_is_hidden():
    assert public({"api_key": 1234, "other": 123456789012}) == {"api_key": "***", "other": "***"}


def test_a_password_is_hidden_as_its_header_spells_it():
    register("https://me:pw@example.com")
    assert scrub(f"Basic {base64.b64encode(b'me:pw').decode()}") == "Basic ***"


def test_a_message_loses_keys_that_nobody_registered(monkeypatch):
    monkeypatch.setenv("SOME_PROVIDER_API_KEY", "sk-planted-0123456789")
    said = scrub("sk-planted-0123456789, sk-planted-01..., at 'https://a:b@example.com/v1?key=c'")
    assert said == "***, ***..., at 'https://example.com/v1?key=***'"


def test_a_short_key_leaves_other_words_and_replies_whole():
    register("x")
    assert scrub("max_tokens: the key x is wrong") == "max_tokens: the key *** is wrong"
    assert without_keys("x = 3") == "x = 3"
