"""Suites of ifeval, arc-challenge and math-hard, on the held-out models that all three have."""

import numpy as np

import faqserve

TASKS = ("ifeval", "arc-challenge", "math-hard")


def shared_models(arguments):
    """Of the models that every task has, numbers 3, 7, 11 and so on leave every history."""
    banks = {name: faqserve.read_bank(arguments.data / "banks" / f"{name}.csv.gz") for name in TASKS}
    shared = [
        one.name
        for one in banks[TASKS[0]].rows
        if all(one.name in bank.row_positions for bank in banks.values())
    ]
    hidden = shared[3::4]
    tried = [name for name in shared if name not in hidden][1::3] if arguments.tuning else hidden
    histories = {
        task: bank.with_rows(
            [place for place, one in enumerate(bank.rows) if one.name not in {*hidden, *tried}]
        )
        for task, bank in banks.items()
    }
    models = [
        {task: bank.dense_row(bank.row_positions[name]) for task, bank in banks.items()} for name in tried
    ]
    return histories, [model for model in models if not any(np.isnan(own).any() for own in model.values())]


def run(suite, model, batch=4, **settings):
    return faqserve.evaluate_suite(
        suite, lambda task, id: model[task][suite[task].bank.question_positions[id]], batch=batch, **settings
    )
