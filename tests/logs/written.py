"""Small logs in the harnesses' formats. tests/harnesses checks the readers on logs of the real harnesses."""

import json
import struct
import zipfile
import zlib

import zstandard

SECRET = "sk-very-secret"
STAMP = "2026-01-02T03-04-05.000006"


def lm_eval_log(scores=(1, 0, 1, 1), *, dtype="float32", date=1.77e9, size=None, shots=2, turn=0):
    """The results, and the rows of the task `sums`. `turn` rotates each question's choices."""
    arguments = {"pretrained": "org/model", "dtype": dtype, "api_key": SECRET}
    config = {
        "num_fewshot": shots,
        "metadata": arguments,
        "filter_list": [{"name": "strict"}, {"name": "loose"}],
    }
    results = {
        "results": {
            "sums": {
                "alias": "sums",
                "acc,strict": 0.0,
                "acc,loose": sum(scores) / len(scores),
                "bleu,loose": 31.0,
                "f1,loose": 0.123,
            }
        },
        "group_subtasks": {"sums": []},
        "configs": {"sums": config},
        "n-samples": {"sums": {"original": size or len(scores), "effective": len(scores)}},
        "config": {"model": "hf", "model_args": arguments},
        "date": date,
    }
    rows = [
        {
            "doc_id": n,
            "doc": {
                "question": f"{n} + 1?",
                "choices": [str(n + (k - turn) % 3) for k in range(3)],
                "answer": (1 + turn) % 3,
            },
            "filter": name,
            "acc": score * (name == "loose"),
            "bleu": ["a", "b"],
            "f1": 0.5,
        }
        for name in ("strict", "loose")
        for n, score in enumerate(scores)
    ]
    return results, rows


def write_lm_eval(folder, log, stamp=STAMP):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"results_{stamp}.json").write_text(json.dumps(log[0], indent=2))
    (folder / f"samples_sums_{stamp}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in log[1]))
    return folder


def inspect_log(values=("C", "I", "P", True), *, mean=0.625, model="p/model", order=None):
    """`order` gives the questions that the ids 1, 2, ... stand for. A value of None is an errored sample."""
    samples = [
        {
            "id": id,
            "epoch": 1,
            "input": f"{n} + 1?",
            "target": str(n + 1),
            "scores": {} if values[n] is None else {"judge": {"value": values[n]}},
        }
        for id, n in enumerate(order or range(len(values)), 1)
    ]
    spec = {
        "created": "2026-01-02T03:04:05+00:00",
        "task": "package/sums",
        "task_args": {"key": SECRET},
        "dataset": {"samples": len(values)},
        "model": model,
        "model_args": {"api_key": SECRET},
        "config": {"epochs": 1},
        "scorers": [{"name": "judge"}],
    }
    results = {"scores": [{"name": "judge", "scorer": "judge", "metrics": {"accuracy": {"value": mean}}}]}
    return {"version": 2, "status": "success", "eval": spec, "results": results, "samples": samples}


def write_inspect(path, log, header="header.json"):
    """A name that ends in .eval gets a zip file of zstd in two frames, as Inspect packs large members."""
    if path.suffix == ".json":
        path.write_text(json.dumps(log))
        return path
    members = {header: {name: value for name, value in log.items() if name != "samples"}}
    members |= {f"samples/{n}_epoch_1.json": sample for n, sample in enumerate(log["samples"])}
    body = index = b""
    for name, value in members.items():
        plain = json.dumps(value).encode()
        packed = zstandard.compress(plain[:9]) + zstandard.compress(plain[9:])
        shared = struct.pack(
            "<5H3I2H", 63, 0, 93, 0, 33, zlib.crc32(plain), len(packed), len(plain), len(name), 0
        )
        index += b"PK\1\2\x3f\3" + shared + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name.encode()
        body += b"PK\3\4" + shared + name.encode() + packed
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(index), len(body), 0)
    path.write_bytes(body + index + b"PK\5\6" + end)
    assert zipfile.is_zipfile(path)
    return path
