"""usage: check.py BUILD

Compare the cache model with two cores of this machine, which must be quiet. For each operation it
times the real library and a cache line, and gives that line's time to the model. BUILD is a
Release build in which `make scale` has run.
"""

import subprocess
import sys
from pathlib import Path

ROWS = [("pingpong", 8), ("pingpong", 1024), ("pingpong", 65536), ("halo", 8), ("barrier", 0),
        ("allreduce", 8), ("allreduce", 8192), ("bcast", 65536), ("alltoall", 1024),
        ("allreduce", 1 << 20)]


def last_line(*command):
    words = [str(word) for word in command]
    return subprocess.check_output(words, text=True, timeout=120).splitlines()[-1].split()


def main(build):
    models = build / "tests" / "scale"
    print(f"{'operation':10} {'bytes':>8} {'line_ns':>8} {'overlap_us':>11} {'measured_us':>11} "
          f"{'series_us':>11}")
    for name, size in ROWS:
        line, measured = map(float, last_line(
            build / "bin" / "mpirun", "-n", 2, models / "cache" / "timed", name, size))
        overlap, series = map(float, last_line(
            models / "cache_model", "--machine", "1x1x1x2", "--line-ns", ",".join([str(line)] * 4),
            "--back-to-back", 100, f"{name}:{size}")[-2:])
        low, high = sorted((overlap, series))
        verdict = ("within" if low <= measured <= high else
                   f"{measured / min(max(measured, low), high):.2f} times the nearer end")
        print(f"{name:10} {size:8} {line:8.1f} {overlap:11.3f} {measured:11.3f} {series:11.3f} ",
              verdict, flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
