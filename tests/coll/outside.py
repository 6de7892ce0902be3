"""Collectives under other parameters, and what only shows from outside a job."""

import unittest
from pathlib import Path

from jobs import PROGRAMS, mpirun, not_under_sanitizers


def job(ranks, program, *arguments, **parameters):
    flags = [word for name, value in parameters.items() for word in ("--mca", name, value)]
    return mpirun("-n", ranks, *flags, PROGRAMS / program, *arguments)


class Collectives(unittest.TestCase):
    def passes(self, *arguments, **parameters):
        outcome = job(*arguments, **parameters)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome.stdout

    def test_without_shared_memory(self):
        self.passes(7, "model", 3, coll_sm_pool_limit=0)

    def test_tree_of_a_large_host(self):
        self.passes(11, "bits", coll_sm_radix=2, coll_sm_after=0)
        self.passes(5, "late", coll_sm_radix=2, coll_sm_after=0)

    def test_every_run_gives_the_same_bits(self):
        digest = self.passes(3, "bits", coll_sm_after=0)
        self.assertRegex(digest, "^[0-9a-f]{8,}$")
        self.assertEqual(self.passes(3, "bits", coll_sm_pool_limit=0), digest)

    @not_under_sanitizers("they keep freed memory")
    def test_running_ahead_takes_bounded_memory(self):
        grown = self.passes(2, "scenes", "ahead", pml_unexpected_limit="1m", coll_sm_pool_limit=0)
        self.assertLess(int(grown), 4 << 10)

    def test_more_ranks_than_a_window(self):
        self.passes(35, "model", 1)

    def test_pool_is_taken_late_bounded_and_returned(self):
        # Private rings are mapped on demand too, and would be counted with the pool. The
        # limit holds two regions, of the size for a crowded host or for any other.
        stages = self.passes(2, "scenes", "pool", coll_sm_pool_limit="1400k",
                             btl_sm_private_rings=0)
        self.assertEqual(stages.split(), ["0", "2", "1", "0"])

    def test_aliased_buffers_may_be_refused(self):
        self.passes(2, "scenes", "alias")
        self.assertIn("MPI_IN_PLACE", job(2, "scenes", "alias", coll_check_aliasing=1).stderr)

    def test_an_error_in_the_background_keeps_its_cause(self):
        self.assertIn("agree on all ranks", job(2, "scenes", "away").stderr)

    def test_mistakes_are_tolerated_across_hosts(self):
        ssh = Path(__file__).resolve().parent.parent / "simulated-ssh"
        outcome = mpirun("-n", 7, "--mca", "plm_rsh_agent", ssh, "--mca", "btl_tcp_if_include",
                         "lo", "-H", "a:3,b:2,c:2", PROGRAMS / "tolerated")
        self.assertEqual(outcome.returncode, 0, outcome.stderr)

    def test_a_lost_member_gives_errors(self):
        for ranks, radix in ((2, 0), (3, 0), (5, 2)):
            self.passes(ranks, "coll_lost_member", coll_sm_radix=radix, btl_abort_on_failure=0,
                        orte_allowed_exit_without_sync=1)

    def test_different_orders_are_a_deadlock(self):
        for calls_before_shared_memory in (0, 100):
            outcome = job(3, "scenes", "orders", coll_sm_after=calls_before_shared_memory)
            self.assertNotEqual(outcome.returncode, 0)
            for words in ("deadlock", "MPI_Barrier", "MPI_Allreduce", "MPI_COMM_WORLD"):
                self.assertIn(words.lower(), outcome.stderr.lower())


if __name__ == "__main__":
    unittest.main()
