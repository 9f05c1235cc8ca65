"""Small made-up result files, in the forms that Harbor, Terminal-Bench, SWE-bench and promptfoo write."""

import json
from collections import defaultdict
from statistics import fmean

from tests.logs.written import SECRET

_VALID_ERRORS = (None, "AgentTimeoutError")


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2))
    return path


def harbor_trial(task, rewards, error=None, *, agent="solver", dataset="set", old=False):
    """`old` is the form before release 0.26."""
    rewards = {"reward": rewards} if isinstance(rewards, int | float) else rewards
    valid = {} if old else {"reward_valid": bool(rewards) and error in _VALID_ERRORS}
    return {
        "id": "0",
        "task_name": task,
        "trial_name": f"{task}__abc",
        "trial_uri": "file:///jobs",
        "source": dataset,
        "task_checksum": "0",
        "config": {"timeout_multiplier": 1.0, "agent": {"model_name": "org/m", "env": {"KEY": SECRET}}},
        "agent_info": {"name": agent, "version": "1", "model_info": {"name": "m", "provider": "org"}},
        "agent_result": {"n_input_tokens": 100, "n_cache_tokens": 60, "n_output_tokens": 7, "cost_usd": 0.25},
        "verifier_result": rewards and {"rewards": rewards},
        "exception_info": error and {"exception_type": error, "exception_message": SECRET},
        "started_at": "2026-01-02T03:04:05Z",
        **valid,
    }


def harbor_job(trials, *metrics, finished=True):
    """The job's own file, with these figures for each agent and data set in turn."""
    totals = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for trial in trials:
        stats = totals[f"{trial['agent_info']['name']}__m__{trial['source']}"]
        if trial["verifier_result"] and trial.get("reward_valid", True):
            for name, value in trial["verifier_result"]["rewards"].items():
                stats[name][value].append(trial["trial_name"])
    evals = {
        key: {"metrics": [figures], "reward_stats": stats}
        for (key, stats), figures in zip(totals.items(), metrics, strict=True)
    }
    return {
        "finished_at": "2026-01-02T04:00:00" if finished else None,
        "n_total_trials": len(trials) + (not finished),
        "stats": {"n_completed_trials": len(trials), "evals": evals},
    }


def write_harbor(folder, trials, job):
    for number, trial in enumerate(trials):
        write_json(folder / f"trial-{number}" / "result.json", trial)
    if job is not None:
        write_json(folder / "result.json", job)
    return folder


def terminal_bench(*trials):
    """Each trial is a task, its verdict and its failure mode."""
    results = [
        {"id": "0", "trial_name": task, "task_id": task, "instruction": f"Do {task}.", "is_resolved": verdict}
        | {"failure_mode": mode, "total_input_tokens": 10, "total_output_tokens": None}
        for task, verdict, mode in trials
    ]
    right = [bool(each["is_resolved"]) for each in results]
    counts = {"n_resolved": sum(right), "n_unresolved": len(right) - sum(right)}
    return {"id": "0", "results": results, **counts, "accuracy": fmean(right)}


def swebench(total, **ids):
    ids = {verdict: list(ids.get(verdict, "")) for verdict in _SWEBENCH_LISTS}
    counts = {f"{verdict}_instances": len(listed) for verdict, listed in ids.items()}
    lists = {f"{verdict}_ids": listed for verdict, listed in ids.items()}
    return {"total_instances": total, **counts, **lists, "submitted_ids": ["of-another-data-set"]}


_SWEBENCH_LISTS = ("resolved", "unresolved", "empty_patch", "error", "infra_failure")


def promptfoo(variables, *columns):
    """Each column is a provider, and a text with P for a pass, F for a failure and E for an error."""
    results = [
        {
            "promptIdx": place,
            "testIdx": number,
            "provider": {"id": provider, "label": ""},
            "testCase": {"vars": own, "assert": [{"type": "equals", "value": "4"}]},
            "success": mark == "P",
            "score": {"P": 1, "F": 0.5, "E": 0}[mark],
            "failureReason": "PFE".index(mark),
            "error": None if mark == "P" else SECRET,
            "cost": 0.5,
            "response": {"tokenUsage": {"total": 9}},
        }
        for place, (provider, marks) in enumerate(columns)
        for number, (own, mark) in enumerate(zip(variables, marks, strict=True))
    ]
    marks = "".join(marks for _, marks in columns)
    summary = {
        "version": 3,
        "timestamp": "2026-01-02T03:04:05.000Z",
        "prompts": [{"provider": provider} for provider, _ in columns],
        "results": results,
        "stats": {"successes": marks.count("P"), "failures": marks.count("F"), "errors": marks.count("E")},
    }
    return {"evalId": "eval-0", "results": summary, "config": {"providers": [{"apiKey": SECRET}]}}
