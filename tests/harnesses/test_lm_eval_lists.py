"""lm-eval's models that take a list at a time."""

import pytest

from faqserve_client.harnesses.lm_eval import LmEvalModel, LmEvalTask
from tests.harnesses import stand_in_vllm
from tests.harnesses.conftest import scores_of
from tests.harnesses.served import tasks as tasks

SMALL_MODEL = "distilbert/distilgpt2"


@pytest.fixture(scope="module")
def _engine_calls(tasks):
    with pytest.MonkeyPatch.context() as patch:
        yield stand_in_vllm.install(patch)


@pytest.fixture
def vllm(_engine_calls, server, bank, tasks):
    """Gives the report, and the seed and the length of each list that an engine got."""

    def run(task, arguments=None, batch_size=None, **options):
        _engine_calls.clear()
        model = LmEvalModel(
            "vllm", {"pretrained": SMALL_MODEL, "max_length": 512, **(arguments or {})}, batch_size
        )
        return task.evaluate(model, url=server.url, bank=bank, **options), list(_engine_calls)

    return run


def test_vllm_gets_a_few_long_lists(vllm, client, tasks):
    task = LmEvalTask("pick_many", tasks, metric="acc")
    report, lists = vllm(task, width=0.1, draw_seed=0)
    assert report.result.stop_reason == "width" and report.result.scored > 120
    assert len(lists) <= 6 and sum(length for _, length in lists) == 3 * report.result.scored
    whole, lists = vllm(task, batch_size="auto", draw_seed=0)
    assert [length for _, length in lists] == [900]
    assert scores_of(client, report.session_id).items() <= scores_of(client, whole.session_id).items()
    _, lists = vllm(task, budget=50, questions_per_batch=20, draw_seed=0)
    assert [length for _, length in lists] == [60, 60, 30]


def test_engines_that_are_built_for_each_list_are_built_once_a_wave(vllm, tasks):
    task = LmEvalTask("pick_many", tasks, metric="acc")
    report, lists = vllm(task, {"data_parallel_size": 2}, width=0.1, draw_seed=0)
    # Each list is shared between two engines.
    assert len(lists) / 2 == report.result.waves <= 3


def test_engines_that_are_built_for_each_list_do_not_repeat_their_samples(vllm, tasks):
    task = LmEvalTask("write", tasks, filter="last", gen_kwargs={"temperature": 1.0, "do_sample": True})
    _, lists = vllm(task, {"data_parallel_size": 2}, budget=72, questions_per_batch=24)
    # Each list is shared between two engines.
    assert len({seed for seed, _ in lists}) == len(lists) / 2 >= 3


@pytest.mark.parametrize(("task", "choice"), [("pick", {"metric": "acc"}), ("write", {"filter": "last"})])
@pytest.mark.parametrize("batch_size", ["auto", "auto:4"])
def test_hf_searches_for_its_batch_size_once(server, bank, tasks, monkeypatch, task, choice, batch_size):
    import transformers
    from lm_eval.models.huggingface import HFLM

    config = transformers.GPT2Config(vocab_size=384, n_positions=128, n_embd=8, n_layer=1, n_head=1)
    network = transformers.GPT2LMHeadModel(config)
    model = HFLM(network, tokenizer=transformers.ByT5Tokenizer(), batch_size=batch_size, max_batch_size=4)
    searches, shapes, search = [], [], HFLM._detect_batch_size

    def noting(*given):
        searches.append(len(shapes))
        found = search(*given)
        searches.append(len(shapes))
        return found

    monkeypatch.setattr(HFLM, "_detect_batch_size", noting)
    network.transformer.wte.register_forward_hook(lambda _, given, __: shapes.append(given[0].shape))
    options = {"url": server.url, "bank": bank, "name": "m", "questions_per_batch": 2, "draw_seed": 0}
    LmEvalTask(task, tasks, **choice).evaluate(model, **options)
    began, ended = searches
    tried, used = shapes[began], shapes[ended:]
    assert len(used) >= 12 and all(size <= tried[0] and length <= tried[1] for size, length in used)
    assert max(size for size, _ in used) > 1 and model.batch_size == "auto"
