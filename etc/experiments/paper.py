"""Prints the results of paper.yaml beside the published ones: python paper.py results.csv."""

import csv
import sys
from pathlib import Path

from haizea_rm.cli.output import print_table

NO_RESERVATIONS = 2_674_265  # when the paper's last best-effort lease ends without reservations
SHARES = ("10%", "20%", "30%")
MUCH_WORSE = 1.25

# Table 1 of the paper, for each share: extra time in percent, wait in thousands of seconds, and slowdown.
PUBLISHED = {
    "NOVM-NOSR": [(3.91, 16.91, 60.48), (8.66, 23.91, 71.80), (23.93, 68.95, 296.74)],
    "NOVM-SR": [(-0.76, 6.18, 31.05), (0.10, 8.14, 49.56), (4.14, 14.84, 134.91)],
    "VM-PREDEPLOY": [(-0.27, 8.05, 39.60), (1.58, 12.17, 62.45), (7.19, 22.89, 133.59)],
    "VM-MULT": [(0.60, 15.69, 91.94), (3.95, 34.56, 203.39), (12.21, 78.83, 441.10)],
    "VM-REUSE-UNIFORM": [(0.03, 12.31, 62.24), (3.15, 25.68, 140.42), (10.74, 62.52, 338.60)],
    "VM-REUSE-SKEWED": [(-0.36, 10.69, 50.46), (2.48, 22.85, 115.99), (10.43, 58.44, 309.67)],
}


def beside(ours: float, published: float) -> str:
    worse = ours - published > abs(published) * (MUCH_WORSE - 1)
    return f"{ours:6.2f} {f'({published:.2f})':>8}{' *' if worse else ''}"


def compared(run: dict[str, str]) -> dict[str, str]:
    extra, wait, slowdown = PUBLISHED[run["configuration"]][SHARES.index(run["workload"])]
    kept, refused = int(run["reservations_done"]), int(run["reservations_rejected"])
    return {
        "Configuration": run["configuration"],
        "Share": run["workload"],
        "Extra time, %": beside(100 * (int(run["all_done"]) / NO_RESERVATIONS - 1), extra),
        "Wait, 1000 s": beside(float(run["mean_wait"]) / 1000, wait),
        "Slowdown": beside(float(run["mean_slowdown"]), slowdown),
        "Reservations": f"{kept} of {kept + refused}",
    }


def main(table: Path) -> None:
    runs = csv.DictReader(table.read_text(encoding="utf-8").splitlines())
    rows = sorted(map(compared, runs), key=lambda row: list(PUBLISHED).index(row["Configuration"]))
    print_table({title: lambda row, title=title: row[title] for title in rows[0]}, rows)
    print("\nOurs (published). * is more than a quarter worse: see docs/explanation/paper.md.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
