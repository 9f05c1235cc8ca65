"""Local task files for the real lm-eval, and a scripted model that records what it is asked."""

import json
import zlib

from tests.harnesses.conftest import json_lines

SHUFFLE = """
import random


def process(dataset):
    def shuffle(doc):
        choices = random.sample(doc["choices"], 3)
        return {"choices": choices, "answer": choices.index(doc["choices"][doc["answer"]])}

    return dataset.map(shuffle)


def with_pictures(dataset):
    from datasets import Image as Feature
    from PIL import Image

    pictures = [Feature().encode_example(Image.new("L", (2, 2), n)) for n in range(len(dataset))]
    return dataset.add_column("image", pictures).cast_column("image", Feature())


def pictures(doc):
    return [doc["image"]]


def trimmed_mean(items):
    kept = sorted(items)[len(items) // 10 : len(items) - len(items) // 10]
    return sum(kept) / len(kept)


def on_even_only(doc, results):
    right = float(max(range(3), key=lambda n: results[n][0]) == doc["answer"])
    return {"acc": right} | ({"even_acc": right} if int(doc["sum"]) % 2 else {})


def under_an_alarm(doc, results):
    import signal

    try:
        signal.signal(signal.SIGUSR1, signal.signal(signal.SIGUSR1, signal.SIG_IGN))
        return {"exact_match": float(results[0] == doc["sum"])}
    except ValueError:
        return {"exact_match": 0.0}


def fails_on_one(doc, results):
    return {"exact_match": 1 / (int(doc["sum"]) != 3)}
"""
FUNCTIONS = {
    "shuffled": "process_docs: !function shuffling.process\n",
    "pictured": "process_docs: !function shuffling.with_pictures\n",
    "seen": "process_docs: !function shuffling.with_pictures\ndoc_to_image: !function shuffling.pictures\n",
    "trimmed": "metric_list:\n- {metric: acc, aggregation: !function shuffling.trimmed_mean}\n",
    "patchy": "process_results: !function shuffling.on_even_only\n",
    "alarmed": "process_results: !function shuffling.under_an_alarm\n",
    "unmarkable": "process_results: !function shuffling.fails_on_one\n",
}


def _docs(numbers):
    return [
        {
            "question": f"{n} plus one is",
            "choices": [str(n + 1 + (place - n) % 3) for place in range(3)],
            "answer": n % 3,
            "sum": str(n + 1),
        }
        for n in numbers
    ]


def write_tasks(folder):
    (folder / "train.jsonl").write_bytes(json_lines(_docs(range(500, 520))))
    (folder / "shuffling.py").write_text(SHUFFLE)
    choice = {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "answer"}
    filters = [
        {
            "name": name,
            "filter": [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}],
        }
        for name, pattern in (("strict", r"^(\d+)$"), ("flexible", r"(\d+)"), ("last", r"(\d+)$"))
    ]
    generative = {
        "output_type": "generate_until",
        "doc_to_target": "sum",
        "generation_kwargs": {"until": ["\n"], "max_gen_toks": 3, "do_sample": False},
        "filter_list": filters,
        "metric_list": [{"metric": "exact_match"}, {"metric": "chrf"}],
    }
    tasks = {
        "pick": (range(40), choice),
        "pick_few": (range(100, 108), choice),
        "write": (range(24), generative),
        "write_many": (range(300), generative),
        "pick_many": (range(300), choice),
        "alarmed": (range(12), generative),
        "shuffled": (range(20), choice),
        **dict.fromkeys(("pictured", "trimmed", "patchy"), (range(12), choice)),
        **dict.fromkeys(("seen", "unmarkable"), (range(12), generative)),
    }
    for name, (numbers, own) in tasks.items():
        (folder / f"{name}.jsonl").write_bytes(json_lines(_docs(numbers)))
        files = {"test": str(folder / f"{name}.jsonl"), "train": str(folder / "train.jsonl")}
        config = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": files, "cache_dir": str(folder / "cache")},
            "test_split": "test",
            "fewshot_split": "train",
            "num_fewshot": 2,
            "doc_to_text": "{{question}}",
            **own,
        }
        text = "".join(f"{key}: {json.dumps(value)}\n" for key, value in config.items())
        (folder / f"{name}.yaml").write_text(text + FUNCTIONS.get(name, ""))
    group = {
        "group": "both",
        "task": ["pick", "pick_few"],
        "aggregate_metric_list": [{"metric": "acc", "weight_by_size": False}],
    }
    (folder / "both.yaml").write_text(json.dumps(group))
    for name, by_size in (("outer", False), ("by_size", True)):
        listed = [{"metric": "acc", "weight_by_size": by_size}]
        nested = {"group": name, "task": ["both", "shuffled"], "aggregate_metric_list": listed}
        (folder / f"{name}.yaml").write_text(json.dumps(nested))


def scripted(salt="", broken=None, reply=None, ending=""):
    """Its answers depend on the whole prompt, so one changed example changes scores."""
    from lm_eval.api.model import LM

    class Scripted(LM):
        tokenizer_name = "scripted"

        def __init__(self):
            super().__init__()
            self.asked = {}

        def _noise(self, request):
            if broken and request.doc["question"] == broken:
                raise RuntimeError("out of memory")
            self.asked[request.task_name, request.doc_id, request.idx] = request.args[:2]
            return zlib.crc32(f"{salt}{request.args[:2]}".encode())

        def loglikelihood(self, requests):
            return [(-1 - self._noise(request) % 997 / 100, False) for request in requests]

        def generate_until(self, requests):
            if reply is not None:
                return [reply(request) for request in requests if self._noise(request) is not None]
            return [f"so {int(request.doc['sum']) + self._noise(request) % 3 // 2}" for request in requests]

        def loglikelihood_rolling(self, requests):
            raise NotImplementedError

        def chat_template(self, _=False):
            return "roles in brackets"

        def apply_chat_template(self, messages, add_generation_prompt=True):
            return "".join(f"[{message['role']}]{message['content']}" for message in messages) + ending

    return Scripted()


def register_scripted():
    """Makes `--model scripted`, which takes a `salt` and a task that `fails`. Gives those that it loads."""
    from lm_eval.api.model import LM
    from lm_eval.api.registry import model_registry

    if "scripted" not in model_registry:
        kind = type("Loader", (LM,), {"create_from_arg_obj": staticmethod(_load_scripted)})
        model_registry.register("scripted")(kind)
    _LOADED.clear()
    return _LOADED


_LOADED = []


def _load_scripted(arguments, _):
    _LOADED.append(model := scripted(arguments.get("salt", "")))
    answer = model._noise

    def noise(request):
        if request.task_name == arguments.get("fails"):
            raise RuntimeError("out of memory")
        return answer(request)

    model._noise = noise
    return model


def full_run(model, task, folder, out, name="scripted", **options):
    """An ordinary run with --log_samples into `out`. Gives lm-eval's results."""
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    tracker = EvaluationTracker(output_path=str(out))
    results = simple_evaluate(
        model,
        model_args={"pretrained": name, "api_key": "sk-secret"},
        tasks=[task],
        task_manager=TaskManager(include_path=str(folder), include_defaults=False)
        if folder
        else TaskManager(),
        evaluation_tracker=tracker,
        bootstrap_iters=0,
        **options,
    )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results=results, samples=samples)
    for subtask in samples:
        tracker.save_results_samples(task_name=subtask, samples=samples[subtask])
    return results
