"""Time and memory at the paper's size, beside the paper's recipe in PyTorch and a plain NumPy session.

Each measurement has a process of its own and one thread. Times are CPU seconds. The bank is simulated.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

import faqserve
from benchmarks.adaptive.banks import bank_of, paper_size_scores, parser, row
from faqserve.adaptive.arrays import log_likelihood, sigmoid
from faqserve.adaptive.holdout.splitting import thinned

MODELS, RANK, EPOCHS, TIMED_EPOCHS, LABELS = 2200, 64, 2000, 50, 1200
# All the recipe's epochs take too long at full size, so the losses are compared on a part of the bank.
LOSS_SIZE = {"models": 1100, "every": 4}


def scores_and_hidden_cells(data, models=MODELS, copies=1, every=1):
    scores = paper_size_scores(data, models + 1, copies)[:, ::every].copy()
    history, newcomer = scores[:models], scores[models].astype(float)
    hidden = np.unique(np.random.default_rng(1).integers(history.size, size=history.size // 50))
    answers = history.ravel()[hidden]
    history.ravel()[hidden] = np.nan
    return history, newcomer, np.unravel_index(hidden, history.shape), answers


def hidden_loss(models, questions, hidden, answers):
    parts = np.array_split(np.arange(len(answers)), 50)
    logits = np.concatenate(
        [(models[hidden[0][part]] * questions[hidden[1][part]]).sum(axis=1) for part in parts]
    )
    return f"{-log_likelihood(sigmoid(logits), answers).mean():.4f}"


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def our_session(fitted, scores):
    session, positions = faqserve.Session(fitted, budget=LABELS, seed=0), fitted.bank.question_positions
    while not session.finished:
        session.tell({question: scores[positions[question]] for question in session.ask(1)})
    return session.result


def plain_session(models, questions, scores):
    """The published method as its formulas read, with every question's leverage worked out at each step."""
    random, count = np.random.default_rng(0), len(questions)
    mean, covariance, terms = models.mean(axis=0), np.cov(models.T), []
    for step in range(1, LABELS + 1):
        chances = 1 / (1 + np.exp(-questions @ mean))
        variances, directions = chances * (1 - chances), questions @ covariance
        learning = variances * (directions @ (variances @ questions / count)) ** 2
        learning /= 1 + variances * (directions * questions).sum(axis=1)
        share = max(0, 1 - step / (0.25 * LABELS))
        mixed = (1 - share) * np.sqrt(variances) / np.sqrt(
            variances
        ).sum() + share * learning / learning.sum()
        policy = 0.75 * mixed + 0.25 / count
        drawn = random.choice(count, p=policy)
        surprise, direction = scores[drawn] - chances[drawn], directions[drawn]
        terms.append(chances.mean() + surprise / (count * policy[drawn]))
        covariance -= (
            variances[drawn]
            * np.outer(direction, direction)
            / (1 + variances[drawn] * direction @ questions[drawn])
        )
        mean += covariance @ questions[drawn] * surprise
    return np.mean(terms)


def ours(data, models=MODELS, copies=1, every=1, observed=None, with_peer=False):
    history, newcomer, hidden, answers = scores_and_hidden_cells(data, models, copies, every)
    bank = bank_of(history)
    del history
    if observed:
        bank = thinned(bank, observed, seed=0)
    fitted, fit_seconds = timed(lambda: faqserve.fit(bank))
    _, first_seconds = timed(lambda: our_session(fitted, newcomer))
    _, seconds = timed(lambda: our_session(fitted, newcomer))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    loss = hidden_loss(*fitted.factors.as_product(), hidden, answers)
    row(
        f"{models:,} × {len(newcomer):,}",
        f"{len(bank.cells.values):,}",
        fit_seconds,
        peak,
        loss,
        [first_seconds, seconds],
    )
    if with_peer:
        true = np.load(data / "mmlu-pro-factors.npz")
        factors = (true[name].astype(float) for name in ("models", "questions"))
        row("plain NumPy session", timed(lambda: plain_session(*factors, newcomer))[1])


def recipe(data, to_the_end, **size):
    """Full-batch AdamW at rank 64, with the settings that the authors chose for MMLU-Pro.

    The time is that of 50 epochs through autograd, scaled. The run to the end, which gives the loss,
    works the same gradient out by hand, since that is several times faster.
    """
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    history, _, hidden, answers = scores_and_hidden_cells(data, **size)
    seen, targets = torch.from_numpy(~np.isnan(history)).float(), torch.from_numpy(np.nan_to_num(history))
    models, questions = (torch.randn(rows, RANK, requires_grad=not to_the_end) for rows in history.shape)
    optimiser, share = torch.optim.AdamW([models, questions], lr=0.01, weight_decay=0.1), 1 / seen.sum()
    epochs, start, errors = (
        EPOCHS if to_the_end else TIMED_EPOCHS,
        time.process_time(),
        torch.empty_like(seen),
    )
    for _ in range(epochs):
        optimiser.zero_grad()
        if to_the_end:
            torch.mm(models, questions.T, out=errors).sigmoid_().sub_(targets).mul_(seen)
            models.grad, questions.grad = share * (errors @ questions), share * (errors.T @ models)
        else:
            torch.nn.functional.binary_cross_entropy_with_logits(
                models @ questions.T, targets, seen
            ).backward()
        optimiser.step()
    seconds = (time.process_time() - start) * EPOCHS / epochs
    loss = hidden_loss(models.numpy(), questions.numpy(), hidden, answers) if to_the_end else ""
    row(f"the paper's recipe, {'by hand' if to_the_end else 'autograd, scaled'}", "", seconds, "", loss)


def main():
    options = parser(__doc__)
    options.add_argument("--parts", default="paper-size,recipe,recipe-loss,scaling,sparse")
    arguments = options.parse_args()
    parts = {
        "paper-size": [(ours, {"with_peer": True})],
        "recipe": [(recipe, {"to_the_end": False})],
        "recipe-loss": [(ours, LOSS_SIZE), (recipe, {"to_the_end": True, **LOSS_SIZE})],
        "scaling": [(ours, {"models": 220, "copies": copies}) for copies in (1, 10)],
        "sparse": [(ours, {"observed": share}) for share in (0.1, 0.01, 0.001)],
    }
    row("Bank", "Scores", "Fit, s", "Peak, GiB", "Held-out loss", f"First / later session of {LABELS}, s")
    for part in arguments.parts.split(","):
        for measure, settings in parts[part]:
            with ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), threadpool_limits, (1,)
            ) as process:
                process.submit(measure, arguments.data, **settings).result()


if __name__ == "__main__":
    main()
