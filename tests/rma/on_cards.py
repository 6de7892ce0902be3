"""Windows that a card works on: the stand-in libibverbs, and libfabric's tcp provider."""

import ctypes
import ctypes.util
import os
import sys
import unittest

from jobs import PROGRAMS, mpirun
from outside import TWO_HOSTS

ONE_EACH = (*TWO_HOSTS[:-1], "a,b")


class Card:
    """What holds on either transport. `FLAGS` choose it."""
    FLAGS = ()
    ENVIRONMENT = {}

    def launch(self, ranks, program, *flags, arguments=(), **environment):
        return mpirun("-n", ranks, *self.FLAGS, *flags, PROGRAMS / program, *arguments,
                      env=self.ENVIRONMENT | environment, timeout=60)

    def passes(self, *arguments, **options):
        job = self.launch(*arguments, **options)
        self.assertEqual((job.returncode, job.stderr), (0, ""))
        return [int(word) for word in job.stdout.split()]

    def test_every_operation_and_epoch(self):
        self.passes(2, "model", *ONE_EACH)

    def test_cards_and_cpus_count_together(self):
        locks, updates = self.passes(4, "counting", *TWO_HOSTS, arguments=[self.ROUNDS])
        self.assertGreater(locks, 0)
        self.assertGreater(updates, 0)


class Verbs(Card, unittest.TestCase):
    FLAGS = ("--mca", "btl", "self,sm,verbs")
    ROUNDS = 600

    def test_the_target_takes_no_part(self):
        self.passes(2, "absent", *ONE_EACH, arguments=["card"])

    def test_atomics_can_be_turned_off(self):
        seen = self.passes(2, "counting", *ONE_EACH, "--mca", "osc_card_atomics", 0, arguments=[8])
        self.assertEqual(seen, [0, 0])

    def test_a_card_without_atomics(self):
        seen = self.passes(2, "counting", *ONE_EACH, arguments=[8], STAND_IN_VERBS_PROFILE="irdma")
        self.assertEqual(seen, [0, 0])

    def test_connections_that_close_when_idle(self):
        job = self.launch(5, "counting", "-H", "a,b,c,d,e", *TWO_HOSTS[:-2],
                          "--mca", "btl_verbs_queue_pairs", 3, arguments=[40])
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertIn("connections close and open again", job.stderr)

    def test_locks_stay_fair(self):
        self.passes(4, "lock_order", *TWO_HOSTS)

    def test_a_deadlock_on_locks_that_cards_hold_is_explained(self):
        job = self.launch(2, "stuck", *ONE_EACH, arguments=["card", "created"])
        self.assertIn("deadlock", job.stderr.lower())
        self.assertIn("the lock of rank 1", job.stderr)


class Libfabric(Card, unittest.TestCase):
    FLAGS = ("--mca", "btl", "self,sm,ofi", "--mca", "mtl_ofi_provider_include", "tcp",
             "--mca", "btl_ofi_device", "lo", "--mca", "btl_ofi_one_sided", "always")
    ROUNDS = 80
    ENVIRONMENT = {"ASAN_OPTIONS": "detect_leaks=0"}  # libfabric keeps a little to the end

    def test_registered_buffers(self):
        self.passes(2, "model", *ONE_EACH, "--mca", "btl_ofi_register", 1)


def reason_to_skip(transport):
    if transport == "Libfabric":
        return None if ctypes.util.find_library("fabric") else "libfabric is not installed"
    libc = ctypes.CDLL(None)
    populate_write = 23
    works = (libc.madvise(None, 0, populate_write) == 0
             and libc.process_vm_readv(os.getpid(), None, 0, None, 0, 0) == 0)
    return None if works else "the stand-in needs Linux 5.14 and process_vm_readv"


if __name__ == "__main__":
    if reason := reason_to_skip(sys.argv[1]):
        print("skipped:", reason)
        sys.exit(77)
    unittest.main()
