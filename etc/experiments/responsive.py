"""Prints the results of responsive.yaml against their targets: python responsive.py results.csv."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from haizea_rm.cli.output import print_table

SLOWDOWNS = {"10%": 3.1, "20%": 5.0, "30%": 13.5}  # a tenth of the paper's best
RATIOS = [  # the most that responsive may be, as a multiple of arrival
    ("Mean delay, s", "mean_delay", 0.55),
    ("Mean delay of wide leases, s", "mean_delay_wide", 0.4),
    ("Last job done, s", "all_done", 1.01),
]
LONGEST_DELAY_RATIO = 1.3
PREEMPTIONS = 2
TITLES = ("Share", "Figure", "Arrival", "Responsive", "Ratio", "Target", "Result")

Run = dict[str, str]


def both(runs: list[Run], column: str, *, shifted: bool = False) -> tuple[float, float]:
    """The figure under each order: with exact arrivals, or its median over the shifted ones."""
    arrival, responsive = (
        median(
            float(run[column])
            for run in runs
            if run["scheduling.queue_order"] == order and (run["arrivals"] != "exact") == shifted
        )
        for order in ("arrival", "responsive")
    )
    return arrival, responsive


def judged(title: str, figures: tuple[float, float], most: float, *, ratio: bool = False) -> list[str]:
    arrival, responsive = figures
    return [
        title,
        *(f"{figure:,.0f}" if figure >= 1000 else f"{figure:g}" for figure in figures),
        f"{responsive / arrival:.3f}" if ratio and arrival else "",
        f"{'ratio ' if ratio else ''}<= {most:g}",
        "met" if responsive <= (most * arrival if ratio else most) else "MISSED",
    ]


def targets(runs: list[Run], slowdown: float) -> Iterator[list[str]]:
    yield judged("Mean slowdown", both(runs, "mean_slowdown"), slowdown)
    for title, column, most in RATIOS:
        yield judged(title, both(runs, column), most, ratio=True)
    longest = both(runs, "max_delay", shifted=True)
    yield judged("Longest delay, median of shifts, s", longest, LONGEST_DELAY_RATIO, ratio=True)
    yield judged("Preemptions per lease", both(runs, "preemptions_per_lease"), PREEMPTIONS)
    asked = both(runs, "leases")[0] - both(runs, "best_effort_done")[0]  # the month has no other kind
    kept = both(runs, "reservations_done")
    verdict = "met" if kept[1] == asked else "MISSED"
    yield ["Reservations kept", *(f"{count:g}" for count in kept), "", f"all {asked:g}", verdict]


def main(table: Path) -> None:
    runs = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
    rows = [
        [share, *row]
        for share, slowdown in SLOWDOWNS.items()
        for row in targets([run for run in runs if run["workload"] == share], slowdown)
    ]
    print_table({title: lambda row, index=index: row[index] for index, title in enumerate(TITLES)}, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
