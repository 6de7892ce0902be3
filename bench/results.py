"""What a comparison prints and writes: tables, geometric means, losses and curves."""

import csv
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

LOSS = 1.10
CLIFF = 1.15
HEADING = f"{'case':26} {'bytes':>9} {'sluice us':>12} {'best other':>12}  {'which':10} ratio"

Curve = dict[int, float]  # bytes -> microseconds
Results = dict[str, dict[str, Curve]]  # case -> library -> curve


@dataclass
class Row:
    case: str
    size: int
    time: float
    best_peer: tuple[float, str] | None
    is_cliff: bool

    @property
    def ratio(self) -> float:
        """How many times faster Sluice is than the fastest peer, or 1 if no peer has the row."""
        return self.best_peer[0] / self.time if self.best_peer else 1

    @property
    def is_loss(self) -> bool:
        return self.ratio * LOSS < 1

    def __str__(self) -> str:
        line = f"{self.case:26} {self.size:9} {self.time:12.3f}"
        if self.best_peer:
            line += f" {self.best_peer[0]:12.3f}  {self.best_peer[1]:10} {self.ratio:5.2f}"
        return line + "  slower" * self.is_loss + "  cliff" * self.is_cliff


def rows_of(results: Results) -> list[Row]:
    rows = []
    for case, curves in results.items():
        own = curves["sluice"]
        for size, time in own.items():
            peers = [(curve[size], name) for name, curve in curves.items()
                     if name != "sluice" and size in curve]
            is_cliff = any(time > CLIFF * own[larger] for larger in own if larger > size)
            rows.append(Row(case, size, time, min(peers, default=None), is_cliff))
    return rows


def print_table(ranks: int, results: Results) -> None:
    print(f"\nOn {ranks} ranks:", HEADING, *rows_of(results), sep="\n", flush=True)


def print_summary(ranks: int, results: Results, families: dict[str, list[str]]) -> None:
    rows = [row for row in rows_of(results) if row.best_peer]
    if not rows:
        print(f"\nOn {ranks} ranks no other library gave a figure.")
        return
    losses = sorted((row for row in rows if row.is_loss), key=lambda row: row.ratio)
    if losses:
        print(f"\nLosses on {ranks} ranks, the worst first:", HEADING, *losses, sep="\n")
    print(f"\n{f'On {ranks} ranks':16} {'rows':>5} {'losses':>7}  geometric mean")
    parts = {family: [row for row in rows if row.case in cases]
             for family, cases in families.items()}
    for title, part in (parts | {"all": rows}).items():
        if part:
            print(f"{title:16} {len(part):5} {sum(row.is_loss for row in part):7}  "
                  f"{statistics.geometric_mean(row.ratio for row in part):.2f}")


def write_csv(runs: dict[int, Results], path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["case", "library", "bytes", "microseconds", "ranks"])
        writer.writerows([case, name, size, time, ranks] for ranks, results in runs.items()
                         for case, curves in results.items()
                         for name, curve in curves.items() for size, time in curve.items())


def draw(results: Results, path: Path) -> None:
    charts = {case: curves for case, curves in results.items() if len(curves["sluice"]) > 1}
    if not charts or not shutil.which("gnuplot"):
        print("no curves: they need gnuplot, and more than one size", file=sys.stderr)
        return
    rows = (len(charts) + 1) // 2
    script = [f"set terminal svg size 1100,{340 * rows} background 'white' noenhanced",
              f"set multiplot layout {rows},2", "set logscale x 2", "set logscale y", "set grid",
              "set xtics 16", "set format x '%.0b %BB'", "set key top left Left reverse",
              "set ylabel 'microseconds'"]
    for case, curves in charts.items():
        lines = (f"'-' with lines linewidth {3 if name == 'sluice' else 1.3} title '{name}'"
                 for name in curves)
        script += [f"set title '{case}'", "plot " + ", ".join(lines)]
        for curve in curves.values():
            script += [f"{size} {time}" for size, time in curve.items() if size] + ["e"]
    path.write_text(subprocess.check_output(["gnuplot"], input="\n".join(script), text=True))
