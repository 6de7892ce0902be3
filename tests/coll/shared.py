"""Every shared-memory algorithm gives the right results, and the bits that messages give, on
machines with levels.

CI runs a sample. With TEST_SWEEP set, each setting runs on 1 to 33 ranks.
"""

import os
import unittest

from jobs import PROGRAMS, mpirun

ALGORITHMS = ("auto", "tree", "exchange", "pipeline")
FLAT = dict(coll_sm_radix=64)
UNBOUND = dict(coll_sm_radix=2)
LEVELS = dict(coll_sm_radix=4, coll_sm_topology="2x2x2x3")
# With more ranks than it has cores, the later ones come back to the first socket.
SMALL_MACHINE = dict(coll_sm_radix=2, coll_sm_topology="2x1x1x2")


class SharedMemory(unittest.TestCase):
    def passes(self, ranks, program, *arguments, **parameters):
        parameters.setdefault("coll_sm_after", 0)
        flags = [word for name, value in parameters.items() for word in ("--mca", name, value)]
        outcome = mpirun("-n", ranks, *flags, PROGRAMS / program, *arguments)
        self.assertEqual(outcome.returncode, 0, f"{ranks} ranks, {parameters}: {outcome.stderr}")
        return outcome

    def test_forced_algorithms(self):
        self.passes(5, "model", 1, coll_sm_algorithm="tree", **SMALL_MACHINE)
        self.passes(3, "model", 1, coll_sm_algorithm="exchange", **FLAT)
        self.passes(7, "model", 1, coll_sm_algorithm="pipeline", **SMALL_MACHINE)
        self.passes(13, "model", 1, **LEVELS)

    def test_bits_do_not_depend_on_the_machine(self):
        digest = self.passes(7, "bits", coll_sm_pool_limit=0).stdout
        self.assertEqual(self.passes(7, "bits", **SMALL_MACHINE).stdout, digest)

    def test_sizes_that_differ_in_a_tree(self):
        self.passes(4, "errors", **UNBOUND)
        self.passes(7, "scenes", "uneven", **SMALL_MACHINE)
        self.passes(7, "tolerated", **SMALL_MACHINE)

    def test_no_form_needs_messages(self):
        self.passes(3, "unaided", coll_sm_after=16)
        self.passes(6, "unaided", **SMALL_MACHINE)

    def test_neighbours(self):
        self.passes(2, "neighbors")
        self.passes(6, "neighbors")
        self.passes(6, "neighbors", **SMALL_MACHINE)

    def test_running_far_ahead(self):
        self.passes(2, "scenes", "buffered")
        self.passes(5, "scenes", "buffered", **SMALL_MACHINE)

    def test_requests_overlap(self):
        self.passes(5, "overlap", **SMALL_MACHINE)

    def test_requests_in_different_orders_are_a_deadlock(self):
        outcome = mpirun("-n", 3, "--mca", "coll_sm_after", 0, PROGRAMS / "scenes", "starts")
        self.assertNotEqual(outcome.returncode, 0)
        self.assertRegex(outcome.stderr, "(?s)[Dd]eadlock.*for rank 0, MPI_COMM_WORLD")

    def test_a_bad_topology_is_reported(self):
        outcome = self.passes(3, "late", coll_sm_radix=2, coll_sm_topology="2x0x1x4")
        self.assertEqual(outcome.stderr.count("as in 2x4x2x8"), 1)

    @unittest.skipUnless(os.environ.get("TEST_SWEEP"), "takes several minutes")
    def test_sweep(self):
        machines = (FLAT, UNBOUND, LEVELS, SMALL_MACHINE)
        for ranks in range(1, 34):
            digest = self.passes(ranks, "bits", 1, coll_sm_pool_limit=0).stdout
            for turn, algorithm in enumerate(ALGORITHMS):
                setting = dict(machines[(ranks + turn) % 4], coll_sm_algorithm=algorithm)
                with self.subTest(ranks=ranks, **setting):
                    self.passes(ranks, "model", 1, **setting)
                    self.assertEqual(self.passes(ranks, "bits", 1, **setting).stdout, digest)


if __name__ == "__main__":
    unittest.main()
