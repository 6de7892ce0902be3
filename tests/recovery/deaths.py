"""Jobs that outlive some of their ranks. TEST_SEED and TEST_ROUNDS vary the random deaths."""

import os
import tempfile
import unittest
from pathlib import Path

from jobs import MPIRUN, PROGRAMS, run

WITH_VERBS = PROGRAMS.parent / "verbs" / "with-stand-in"
SSH = Path(__file__).resolve().parent.parent / "simulated-ssh"
LOOPBACK = ("--mca", "btl_tcp_if_include", "lo")
TCP = ("--mca", "btl", "self,tcp", *LOOPBACK)
HOSTS = ("--mca", "plm_rsh_agent", SSH, *LOOPBACK, "-H")


def job(ranks, *arguments, wrapper=(), env=None):
    with tempfile.TemporaryDirectory() as folder:
        return run(*wrapper, MPIRUN, "--with-ft", "ulfm", "-n", ranks, *arguments, cwd=folder,
                   env=env)


def complaints(outcome):
    """mpirun's status is 0 even if a survivor fails as it exits, as it does for a leak."""
    return [line for line in outcome.stderr.splitlines()
            if "signal 9" not in line and "died, and" not in line]


class Scenes(unittest.TestCase):
    ANYWHERE = ("point_to_point", "wildcards", "acknowledgements", "collectives", "creation",
                "windows", "files", "in_finalize", "in_a_session")

    def play(self, scenes, *flags, env=None):
        for scene in scenes:
            with self.subTest(scene):
                outcome = job(4, *flags, PROGRAMS / "scenes", scene, env=env)
                self.assertEqual((outcome.returncode, complaints(outcome)), (0, []), outcome.stderr)
                self.assertEqual(outcome.stdout.count("survived"),
                                 2 if scene == "acknowledgements" else 3, outcome.stderr)

    def test_in_shared_memory(self):
        self.play((*self.ANYWHERE, "half_a_slot", "segment_lock"))

    def test_across_hosts_and_channels(self):
        self.play(self.ANYWHERE, *HOSTS, "a:1,b:2,c:1", "--mca", "mpi_channels", 3,
                  env={"THREADED": "1"})

    def test_a_deadlock_among_the_living_is_proved(self):
        outcome = job(4, PROGRAMS / "scenes", "deadlock")
        self.assertNotEqual(outcome.returncode, 0)
        self.assertIn("deadlock: every rank is waiting or has ended", outcome.stderr)

    def test_a_fatal_handler_ends_the_job(self):
        outcome = job(4, PROGRAMS / "scenes", "fatal_handler")
        self.assertNotEqual(outcome.returncode, 0)
        self.assertIn("MPIX_ERR_PROC_FAILED", outcome.stderr)


class RandomDeaths(unittest.TestCase):
    def survive(self, ranks, deaths, *flags, wrapper=()):
        first = int(os.environ.get("TEST_SEED", "1"))
        for seed in range(first, first + int(os.environ.get("TEST_ROUNDS", "1"))):
            outcome = job(ranks, *flags, PROGRAMS / "random_deaths", deaths, seed, wrapper=wrapper)
            self.assertEqual((outcome.returncode, outcome.stdout, complaints(outcome)),
                             (0, f"{ranks - deaths} ranks are left\n", []), (seed, outcome.stderr))

    def test_shared_memory(self):
        self.survive(12, 9, "--mca", "coll_sm_after", 2)

    def test_tcp(self):
        self.survive(6, 4, *TCP)

    def test_hosts(self):
        self.survive(7, 5, *HOSTS, "a:3,b:2,c:2", "--mca", "coll_sm_after", 2,
                     "--mca", "mpi_channels", 3, "-x", "THREADED=1")

    def test_libfabric(self):
        flags = ("--mca", "btl", "self,ofi", "--mca", "mtl_ofi_provider_include", "tcp",
                 "-x", "ASAN_OPTIONS=detect_leaks=0")  # libfabric keeps a little memory
        if job(2, *flags, PROGRAMS / "random_deaths", 0).returncode:
            self.skipTest("needs libfabric's tcp provider")
        self.survive(5, 3, *flags)

    @unittest.skipUnless(WITH_VERBS.exists(), "built without verbs")
    def test_verbs(self):
        self.survive(5, 3, "--mca", "btl", "self,verbs", wrapper=(WITH_VERBS,))


if __name__ == "__main__":
    unittest.main()
