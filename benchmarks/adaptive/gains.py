"""The default method beside the published one on the real banks, by `faqserve.backtest`."""

import faqserve
from benchmarks.adaptive.banks import parser, real_bank, row
from faqserve.adaptive.backtesting.options import parse_budgets
from faqserve.adaptive.holdout.splitting import split_bank

SHARES = ("2.5%", "10%", "25%")
COUNTS = (30, 100, 300)


def main():
    options = parser(__doc__)
    options.add_argument("--runs", type=int, default=360, help="of the default method, for each bank, or 0")
    options.add_argument("--peers", default="paper,coin-flip,sequential")
    arguments = options.parse_args()
    row(
        "Bank",
        "Method",
        f"Label ratio at {COUNTS}",
        f"Width gain at {COUNTS}",
        "Coverage",
        f"Gain at {COUNTS}",
        f"Gain at {SHARES}",
        "± at most",
        "Over uniform",
    )
    for name in arguments.banks:
        bank = real_bank(arguments, name)
        split = split_bank(bank)
        shares = parse_budgets(SHARES, len(split.history.questions))
        repeats = max(2, min(arguments.runs // len(split.models), 40))
        for methods, times in (("adaptive" if arguments.runs else "", repeats), (arguments.peers, 2)):
            if not methods:
                continue
            workers = arguments.workers if arguments.workers > 0 else None
            found = faqserve.backtest(
                bank, budgets=[*shares, *COUNTS], methods=methods, repeats=times, width=0.2, workers=workers
            )
            for method in dict.fromkeys(result.method for result in found.results):
                counted, shared = (
                    [found.result(method, budget) for budget in budgets] for budgets in (COUNTS, shares)
                )
                row(
                    name,
                    method,
                    [result.label_ratio for result in counted],
                    [result.width_gain for result in counted],
                    [f"{100 * result.coverage:.1f}" for result in counted],
                    [result.gain for result in counted],
                    [result.gain for result in shared],
                    max(result.gain_error for result in counted + shared),
                    [result.gain_over_uniform for result in shared],
                )


if __name__ == "__main__":
    main()
