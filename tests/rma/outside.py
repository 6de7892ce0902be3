"""Windows across hosts, and what a job says when it is stuck on one."""

import unittest
from pathlib import Path

from jobs import PROGRAMS, mpirun

TWO_HOSTS = ("--mca", "plm_rsh_agent", Path(__file__).resolve().parent.parent / "simulated-ssh",
             "--mca", "btl_tcp_if_include", "lo", "-H", "a:2,b:2")


class Windows(unittest.TestCase):
    def test_local_and_remote_origins_mix(self):
        for program in "contention", "model", "lock_order", "uneven":
            job = mpirun("-n", 4, *TWO_HOSTS, PROGRAMS / program)
            self.assertEqual(job.returncode, 0, job.stderr)

    def test_a_refused_copy_is_named_once(self):
        for when in "before", "after":
            job = mpirun("-n", 3, PROGRAMS / "refused", when)
            if job.returncode == 77:
                self.skipTest(job.stdout)
            self.assertEqual(job.returncode, 0, job.stderr)
            self.assertEqual(job.stderr.count("process_vm_readv"), 1, job.stderr)

    def test_deadlocks_are_explained(self):
        for how, phrases in (("locks", ["MPI_Win_lock", "the lock of rank 1"]),
                             ("reader", ["MPI_Win_lock", "the lock of rank 0"]),
                             ("posts", ["MPI_Win_complete", "MPI_Win_post at rank 1"]),
                             ("fence", ["MPI_Win_fence", "MPI_Win_complete at rank 0"])):
            for flavor in "allocated", "created":
                with self.subTest(how=how, flavor=flavor):
                    job = mpirun("-n", 2, PROGRAMS / "stuck", how, flavor, timeout=30)
                    self.assertNotEqual(job.returncode, 0)
                    for phrase in "deadlock", "halo", *phrases:
                        self.assertIn(phrase.lower(), job.stderr.lower())


if __name__ == "__main__":
    unittest.main()
