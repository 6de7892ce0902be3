"""The verbs transport, on whatever InfiniBand or RoCE port this machine has (soft-RoCE will do),
or on the stand-in libibverbs when with-stand-in runs this."""

import ctypes.util
import os
import sys
import unittest
from pathlib import Path

import jobs

VERBS = ("--mca", "btl", "self,verbs", "--mca", "osc_shared_memory", 0)
TWO_HOSTS = ("--mca", "plm_rsh_agent", Path(__file__).resolve().parent.parent / "simulated-ssh",
             "-H", "a:2,b:2")
DEVICES = Path(os.environ.get("SYSFS_PATH", "/sys")) / "class" / "infiniband"
ON_STAND_IN = "STAND_IN_VERBS_FABRIC" in os.environ
only_on_stand_in = unittest.skipUnless(ON_STAND_IN, "needs the stand-in's faults")
JEMALLOC = ctypes.util.find_library("jemalloc")


def launch(case, *flags, ranks=2, locked_kib=None, **options):
    limit = []
    if locked_kib:
        limit = ["prlimit", f"--memlock={locked_kib * 1024}"]
        if os.geteuid() == 0:  # root is exempt from the limit
            limit += ["setpriv", "--bounding-set=-ipc_lock"]
    return jobs.run(*limit, jobs.MPIRUN, "-n", ranks, *flags, jobs.PROGRAMS / "traffic", case,
                    **options)


class TrafficTest(unittest.TestCase):
    def counters(self, case, *flags, warning=None, **options):
        """Run a job that must pass, and must say nothing but one warning with these words."""
        job = launch(case, *flags, **options)
        self.assertEqual(job.returncode, 0, job.stderr)
        said = " ".join(job.stderr.split())
        self.assertEqual(said.count("sluice:"), 1 if warning else 0, said)
        self.assertRegex(said, warning or "^$")
        return {name: int(value) for name, value in map(str.split, job.stdout.splitlines())}

    def refusal(self, case, *flags, **options):
        job = launch(case, *flags, **options)
        self.assertNotEqual(job.returncode, 0)
        return " ".join(job.stderr.split())


class Verbs(TrafficTest):
    def assert_cached_and_never_stale(self, case, *flags, **options):
        seen = self.counters(case, *flags, **options)
        self.assertGreater(seen["registration_hits"], 0)
        self.assertGreater(seen["registration_invalidations"], 0)
        self.assertGreater(seen["verbs_rdma_transfers"], 0)

    def test_buffers_whose_pages_change(self):
        for case in "reuse", "reuse-threads":
            self.assert_cached_and_never_stale(case, *VERBS, "--mca", "mpi_leave_pinned", 1)

    @unittest.skipUnless(JEMALLOC, "needs jemalloc")
    @jobs.not_under_sanitizers("a sanitizer has its own allocator")
    def test_another_allocator(self):
        self.assert_cached_and_never_stale("reuse-threads", *VERBS, "-x", f"LD_PRELOAD={JEMALLOC}")

    def test_chosen_with_no_flags_between_hosts(self):
        self.assert_cached_and_never_stale("reuse", *TWO_HOSTS, ranks=4)

    def test_only_allocated_memory_is_cached_when_turned_off(self):
        off = ("--mca", "btl", "self,openib", "--mca", "mpi_leave_pinned", 0)
        self.assertEqual(self.counters("reuse", *off)["registration_hits"], 0)
        self.assertEqual(self.counters("allocated", *off)["registration_hits"], 2)

    def test_eviction(self):
        seen = self.counters("sizes", *VERBS, "--mca", "registration_cache_limit", "1m")
        self.assertGreater(seen["registration_evictions"], 0)
        self.assertEqual(seen["verbs_copied_transfers"], 0)

    def test_read_only_buffers_are_copied(self):
        seen = self.counters("read-only", *VERBS, warning="are copied.*read-only")
        self.assertEqual(seen["verbs_copied_transfers"], 2)

    def test_puts_and_gets_use_rdma(self):
        # The first of the 12 travels as a message, whose reply brings the keys.
        self.assertEqual(self.counters("window", *VERBS)["verbs_window_accesses"], 11)
        self.assertEqual(self.counters("stopped-target", *VERBS)["verbs_window_accesses"], 2)

    def test_huge_windows_are_not_made_resident(self):
        seen = self.counters("sparse-window", *VERBS, warning="go as messages.*ulimit -l")
        self.assertEqual(seen["verbs_window_accesses"], 0)

    @jobs.needs("prlimit", "setpriv")
    def test_low_limit_on_locked_memory(self):
        seen = self.counters("sizes", *VERBS, locked_kib=2048)
        self.assertGreater(seen["registration_evictions"], 0)
        job = launch("window", *VERBS, locked_kib=2048)
        self.assertEqual((job.returncode, job.stderr.count("go as messages")), (0, 1), job.stderr)
        said = self.refusal("sizes", *VERBS, locked_kib=64)
        self.assertIn("limited to 64 KiB", said)
        self.assertIn("ulimit -l unlimited", said)

    def test_connections_come_and_go(self):
        seen = self.counters("partings", *VERBS, "--mca", "btl_verbs_receive_buffers", 8,
                             "--mca", "btl_tcp_if_include", "lo", ranks=1)
        self.assertGreater(seen["verbs_connections"], 8)

    def test_many_links_close(self):
        seen = self.counters("all-to-all", *VERBS, ranks=24)
        self.assertEqual(seen["verbs_connections"], 23)

    def test_idle_connections_give_their_queue_pairs_back(self):
        seen = self.counters("large-all-to-all", *VERBS, "--mca", "btl_verbs_queue_pairs", 4,
                             ranks=8, warning="more peers than queue pairs.*btl_verbs_queue_pairs")
        self.assertGreaterEqual(seen["verbs_idle_closes"], 4)

    def test_peers_that_compute_do_not_hold_all_queue_pairs(self):
        self.counters("workers", *VERBS, "--mca", "btl_verbs_queue_pairs", 5, ranks=10,
                      warning="more peers than queue pairs")

    def test_a_window_outlasts_a_fork(self):
        self.assertGreater(self.counters("forked-window", *VERBS)["verbs_window_accesses"], 0)

    def assert_late_receiver_gets_all(self, *flags, **options):
        job = jobs.mpirun("-n", 20, *VERBS, "--mca", "btl_verbs_receive_buffers", 8, *flags,
                          jobs.PROGRAMS / "late_receiver", 4, 1, 1, **options)
        self.assertEqual((job.returncode, job.stdout, job.stderr), (0, "received\n", ""))

    def test_farewells_wait_for_a_rank_that_computes(self):
        # It computes for much longer than the card waits for an answer.
        self.assert_late_receiver_gets_all(*(("--mca", "btl_verbs_timeout", 12) * ON_STAND_IN))

    @only_on_stand_in
    def test_lost_datagrams_and_a_slow_card_with_a_short_completion_queue(self):
        faults = {"STAND_IN_VERBS_DROP_EVERY": "7", "STAND_IN_VERBS_DEFER": "1",
                  "STAND_IN_VERBS_MAX_CQE": "120"}
        self.assert_late_receiver_gets_all(env=faults)
        self.counters("all-to-all", *VERBS, ranks=20, env=faults)

    def test_threads_on_several_channels(self):
        seen = self.counters("channels", *VERBS, "--mca", "mpi_channels", 4)
        self.assertGreaterEqual(seen["verbs_connections"], 3)
        for name in "verbs_rdma_transfers", "verbs_window_accesses", "registration_invalidations":
            self.assertGreater(seen[name], 0)

    def test_a_failed_link_leaves_the_others_working(self):
        job = jobs.run(jobs.PROGRAMS / "link_failure", "verbs",
                       env={"STAND_IN_VERBS_MAX_CQE": "100"})
        self.assertEqual((job.returncode, job.stdout, job.stderr), (0, "passed\n", ""))

    def test_unknown_device_lists_the_known(self):
        said = self.refusal("sizes", *VERBS, "--mca", "btl_verbs_if_include", "nonesuch")
        self.assertIn(next(DEVICES.iterdir()).name, said)

    def test_unusable_device_is_reported_once(self):
        job = launch("allocated", *TWO_HOSTS, "--mca", "btl_verbs_gid_index", 255,
                     "--mca", "btl_tcp_if_include", "lo", ranks=4)
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(job.stderr.count("no such GID"), 1, job.stderr)

    def test_failed_completion_names_peer_device_and_status(self):
        said = self.refusal("lost-peer", *VERBS, "--mca", "btl_verbs_timeout", 12)
        self.assertRegex(said, r"link to rank 1 failed: \w+:\d .*retry counter exceeded")


def stand_in_can_work():
    libc = ctypes.CDLL(None)
    populate_write = 23
    return (libc.madvise(None, 0, populate_write) == 0
            and libc.process_vm_readv(os.getpid(), None, 0, None, 0, 0) == 0)


def reason_to_skip():
    if ON_STAND_IN:
        return None if stand_in_can_work() else "the stand-in needs Linux 5.14 and process_vm_readv"
    states = DEVICES.glob("*/ports/*/state")
    if not any("ACTIVE" in state.read_text() for state in states):
        return "this machine has no active InfiniBand or RoCE port"
    return None if ctypes.util.find_library("ibverbs") else "libibverbs is not installed"


if __name__ == "__main__":
    if reason := reason_to_skip():
        print("skipped:", reason)
        sys.exit(77)
    unittest.main()
