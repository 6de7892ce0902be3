"""The stall detector's verdict on random programs whose fate is known by construction."""

import os
import random
import unittest
from concurrent.futures import ThreadPoolExecutor

from jobs import PROGRAMS, mpirun

COUNT = int(os.environ.get("TEST_COUNT", 30))


def run(seed):
    draw = random.Random(seed)
    fate = ("safe", "buffered", "deadlocked")[seed % 3]
    traits = [trait for trait in ("thread", "sessions", "polling") if draw.random() < 0.4]
    flags = ["-n", draw.choice((3, 4, 5, 11) if "sessions" in traits else (2, 3, 4, 5, 11)),
             "--mca", "pml_unexpected_limit", draw.choice(("0", "16k", "32m")),
             "--mca", "btl", draw.choice(("self,sm", "self,sm", "self,tcp")),
             "--mca", "btl_tcp_if_include", "lo"]
    return fate, mpirun(*flags, PROGRAMS / "random_program", seed, fate, *traits)


class RandomPrograms(unittest.TestCase):
    def test_no_hang_no_false_report_and_no_missed_one(self):
        first = int(os.environ.get("TEST_SEED", 1)) * COUNT
        with ThreadPoolExecutor(15) as pool:
            for fate, job in pool.map(run, range(first, first + COUNT)):
                with self.subTest(" ".join(job.args)):
                    is_deadlocked = fate == "deadlocked"
                    self.assertEqual(job.returncode != 0, is_deadlocked, job.stderr)
                    self.assertEqual(job.stderr.count("deadlock:"), is_deadlocked, job.stderr)
                    self.assertNotIn("may be stuck", job.stderr)
                    # A true cycle is reported first if the other ranks take seconds to join it.
                    if not is_deadlocked:
                        self.assertNotIn("stuck", job.stderr)
                    if fate == "safe":
                        self.assertNotIn("buffering", job.stderr)


if __name__ == "__main__":
    unittest.main()
