"""Run sluice_bench on Sluice and on other MPI libraries, taking turns.

Prints the best time of Sluice beside that of the fastest other library, then the rows that Sluice
loses by over 10% and the geometric mean of the ratios. Writes results.csv and curves.
"""

import argparse
import csv
import math
import os
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from libraries import Library, debian_peers, is_crowded
from results import Results, draw, print_summary, print_table, write_csv

SHORT_FORM = ["--sizes", "8,32k,2m", "--time", "5"]
ALL_CASES = ["--sizes", "8,256,4k,32k,256k,2m,12m", "--time", "10"]
# A peer may hang. It gets so many times as long as Sluice took for the family, and so many seconds
# more. Where ranks outnumber CPUs, some use all of that in every family.
PATIENCE, GRACE_SECONDS, CROWDED_GRACE_SECONDS = 5, 10, 2
# A library that spins where ranks outnumber CPUs waits a time slice for each message, which is a
# millisecond or more. One that yields takes some microseconds for each rank.
SPINNING_MICROSECONDS_PER_RANK, TRIAL_SECONDS = 100, 5
SLUICE_SECONDS = 3600
TIMED_OUT = (124, 137, -9)


def named_library(text: str) -> Library:
    name, sign, prefix = text.partition("=")
    library = Library.at(name, prefix)
    if not (sign and name.isidentifier() and library.is_installed()):
        raise argparse.ArgumentTypeError(f"{text}: write NAME=PREFIX, where PREFIX/bin has mpicc "
                                         "and mpiexec, and NAME is letters and digits")
    return library


def rank_counts(text: str) -> list[int]:
    counts = [int(word) for word in text.split(",")]
    if min(counts) < 1:
        raise ValueError(text)
    return counts


def list_cases(library: Library, folder: Path, words: list[str]) -> dict[str, list[str]]:
    """The cases that the words choose, by family."""
    job = library.run(folder, 1, ["--list", *words], 60)
    if job.returncode:
        print(f"{library.name} does not start:\n{job.stderr}", file=sys.stderr)
    families = defaultdict(list)
    for pair in map(str.split, job.stdout.splitlines()):
        if len(pair) == 2:
            families[pair[0]].append(pair[1])
    return families


def note_gap(gaps: list[str], sentence: str) -> None:
    print(sentence, file=sys.stderr)
    if sentence not in gaps:
        gaps.append(sentence)


def keeps_pace(peer: Library, folder: Path, ranks: int, gaps: list[str]) -> bool:
    """False for a peer that spins on a crowded host, where it would take hours and win no row."""
    if not is_crowded(ranks):
        return True
    job = peer.run(folder, ranks, ["--csv", "--best", "--time", "5", "barrier"], TRIAL_SECONDS)
    times = [float(row[3]) for row in csv.reader(job.stdout.splitlines()) if row[:1] == ["barrier"]]
    if times and times[0] > SPINNING_MICROSECONDS_PER_RANK * ranks:
        symptom = f"a barrier takes {times[0]:,.0f} us"
    elif not times and job.returncode in TIMED_OUT:
        symptom = f"a few barriers take over {TRIAL_SECONDS} s"
    else:
        return True
    note_gap(gaps, f"{peer.name} is left out on {ranks} ranks, because it spins when ranks "
                   f"outnumber CPUs: {symptom}")
    return False


def run_cases(library: Library, folder: Path, ranks: int, flags: list[str], cases: list[str],
              seconds: float, results: Results, gaps: list[str]) -> bool:
    """Keeps the best times in `results`, and says in `gaps` why any are missing. A peer that fails
    in a case goes on with the next. False if it is too slow to go on."""
    while cases:
        job = library.run(folder, ranks, ["--csv", "--best", *flags, *cases], seconds)
        reached = 0
        for row in csv.reader(job.stdout.splitlines()):
            if len(row) == 6 and row[0] in cases and float(row[3]) > 0:
                curve, size = results[row[0]][library.name], int(row[2])
                curve[size] = min(float(row[3]), curve.get(size, math.inf))
                reached = cases.index(row[0]) + 1
        if not job.returncode:
            break
        timed_out = job.returncode in TIMED_OUT
        named = [case for case in cases if f" in {case} at " in job.stderr]
        if named:
            reached = cases.index(named[0]) + 1
        problem = (f"{library.name} on {ranks} ranks "
                   + (f"was cut off after {seconds:.0f} s" if timed_out
                      else f"failed with status {job.returncode}")
                   + (" in or after " if reached and not named else " in ")
                   + cases[max(reached - 1, 0)])
        if library.name == "sluice":
            sys.exit(job.stderr + problem)
        gives_up = timed_out and is_crowded(ranks)
        problem += ", and left out of the rest of that family" * gives_up
        note_gap(gaps, problem)
        with (folder / "failures.log").open("a") as log:
            print(problem, job.stderr, sep="\n", file=log)
        if gives_up:
            return False
        cases = cases[max(reached, 1):]
    return True


def measure(libraries: list[Library], cases: dict[str, dict[str, list[str]]], ranks: int,
            options: argparse.Namespace, flags: list[str], gaps: list[str]) -> Results:
    """Sluice is the first library, and `cases` has what each library can run."""
    sluice, *peers = libraries
    peers = [peer for peer in peers if keeps_pace(peer, options.output, ranks, gaps)]
    grace = CROWDED_GRACE_SECONDS if is_crowded(ranks) else GRACE_SECONDS
    results: Results = defaultdict(lambda: defaultdict(dict))
    for number in range(1, options.rounds + 1):
        for family, names in cases["sluice"].items():
            print(f"{ranks} ranks, round {number} of {options.rounds}: {family}", file=sys.stderr)
            start = time.monotonic()
            run_cases(sluice, options.output, ranks, flags, names, SLUICE_SECONDS, results, gaps)
            seconds = PATIENCE * (time.monotonic() - start) + grace
            for peer in list(peers):
                known = [name for name in names if name in cases[peer.name][family]]
                is_quick = run_cases(peer, options.output, ranks, flags, known, seconds, results,
                                     gaps)
                if options.short and not is_quick:
                    peers.remove(peer)
                    note_gap(gaps, f"{peer.name} is left out of the families after {family} on "
                                   f"{ranks} ranks, to keep --short short; name a family to run it")
    return results


def build(libraries: list[Library], folder: Path, gaps: list[str]) -> list[Library]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(Library.build, libraries, [folder] * len(libraries)))
    if not outcomes[0]:
        sys.exit(f"cannot build sluice_bench with {libraries[0].compiler[0]}")
    for library, is_built in zip(libraries, outcomes):
        if not is_built:
            note_gap(gaps, f"{library.name} is left out: it cannot build sluice_bench")
    return [library for library, is_built in zip(libraries, outcomes) if is_built]


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False,
                                     epilog="Other arguments go to sluice_bench.")
    parser.add_argument("--prefix", required=True, help="Sluice's build or install folder")
    parser.add_argument("--output", required=True, type=Path, help="folder for the results")
    parser.add_argument("--peer", action="append", default=[], type=named_library,
                        metavar="NAME=PREFIX", help="a library besides Debian's Open MPI and MPICH")
    parser.add_argument("--ranks", type=rank_counts, default=[2, 3, 5], help="default: 2,3,5")
    parser.add_argument("--rounds", type=int, help="default: 3")
    parser.add_argument("--short", action="store_true", help="three sizes, and one round")
    options, words = parser.parse_known_args()
    options.rounds = options.rounds or (1 if options.short else 3)
    options.output = options.output.resolve()
    return options, words


def main() -> None:
    options, words = parse_arguments()
    folder = options.output
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "failures.log").unlink(missing_ok=True)
    peers = {peer.name: peer for peer in debian_peers() + options.peer}
    gaps: list[str] = []
    libraries = build([Library.at("sluice", options.prefix), *peers.values()], folder, gaps)

    families = list_cases(libraries[0], folder, words)
    if not families:
        sys.exit(2)
    cases = {peer.name: list_cases(peer, folder, []) for peer in libraries[1:]}
    cases["sluice"] = families
    flags = [word for word in words
             if not any(word == family or word in names for family, names in families.items())]
    if options.short:
        flags = SHORT_FORM + flags
    elif flags == words and not any(word.startswith("--steps") for word in words):
        flags = ALL_CASES + flags

    runs = {}
    for ranks in options.ranks:
        runs[ranks] = measure(libraries, cases, ranks, options, flags, gaps)
        print_table(ranks, runs[ranks])
        write_csv(runs, folder / "results.csv")
        draw(runs[ranks], folder / ("curves.svg" if len(runs) == 1 else f"curves-{ranks}.svg"))
    for ranks, results in runs.items():
        print_summary(ranks, results, families)
    if gaps:
        print("\nFigures that are missing:", *gaps, sep="\n  ")
    print(f"\nresults are in {folder}")


if __name__ == "__main__":
    main()
