"""The network model's counts: against real jobs, against the bounds, and with the old algorithms.

Nothing here is timed. A modelled time is the same number on every machine.
"""

import unittest
from pathlib import Path

from jobs import PROGRAMS, mpirun, not_under_sanitizers, run

SSH = Path(__file__).resolve().parent.parent / "simulated-ssh"
ONE_LEADER_IN_PAIRS = {"SLUICE_coll_leaders": "1", "SLUICE_coll_radix": "2"}
FLAT = {"SLUICE_coll_hierarchy": "off"}


class Network(unittest.TestCase):
    def lines(self, outcome):
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome.stdout.strip().splitlines()

    def model(self, *arguments, env=None):
        """A dictionary of the columns for each operation."""
        lines = self.lines(run(PROGRAMS / "network_model", *arguments, env=env))
        names = lines[1].split()[1:]
        return [dict(zip(names, map(float, line.split()[1:]))) for line in lines[2:]]

    def job(self, hosts, ranks, *operations, env=None):
        where = ",".join(f"h{host}:{ranks}" for host in range(hosts))
        return self.lines(mpirun(
            "-n", hosts * ranks, "-H", where, "--mca", "plm_rsh_agent", SSH, "--mca", "btl",
            "self,sm,tcp", "--mca", "btl_tcp_if_include", "lo", "--mca", "coll_sm_pool_limit", 0,
            PROGRAMS / "network_traffic", *operations, env=env))

    def test_every_rank_of_a_real_job_sends_what_the_model_says(self):
        operations = ["barrier:0", "bcast:8", "bcast:20000", "bcast:300000", "reduce:8",
                      "reduce:200000", "allreduce:8", "allreduce:8000", "allreduce:400000",
                      "gather:8", "allgather:200", "allgather:20000", "alltoall:8", "alltoall:512"]
        modelled = run(PROGRAMS / "network_model", "--hosts", 11, "--ranks", 4, "--counts",
                       *operations)
        self.assertEqual(len(self.lines(modelled)), 44 * len(operations))
        self.assertEqual(self.job(11, 4, *operations)[:-1], self.lines(modelled))

    @not_under_sanitizers("128 ranks take too long")
    def test_a_real_rank_connects_to_one_rank_of_each_host(self):
        job = self.job(16, 8, "alltoall:512", "alltoallv:512", "gatherv:4000", "scatterv:4000")
        self.assertIn(int(job[-1]), range(15, 33))

    def test_without_aggregation_a_rank_connects_to_all(self):
        cluster = ("--hosts", 16, "--ranks", 8, "--every-rank", "alltoall:512")
        self.assertEqual(self.model(*cluster)[0]["peers"], 15)
        self.assertEqual(self.model(*cluster, env=FLAT)[0]["peers"], 120)
        self.assertGreaterEqual(int(self.job(3, 4, "gatherv:512", env=FLAT)[-1]), 8)

    def test_small_data_takes_few_hops(self):
        operations = ("barrier", "bcast:8", "reduce:8", "allreduce:8")
        self.assertEqual([row["hops"] for row in self.model(*operations)], [5] * 4)
        for row in self.model(*operations, env=ONE_LEADER_IN_PAIRS):
            self.assertGreaterEqual(row["hops"], 9)

    def test_large_data_is_spread_over_the_cards(self):
        operations = ("bcast:1m", "allreduce:1m", "allgather:1k")
        for row in self.model(*operations):
            self.assertLess(row["card"], 1.15)
        for row in self.model(*operations, env=ONE_LEADER_IN_PAIRS):
            self.assertGreaterEqual(row["card"], 4)

    def test_modelled_times_are_within_twice_the_bound(self):
        sizes = ("8", "2k", "4k", "48k", "256k", "384k", "8m")
        for row in self.model(*(f"{name}:{size}" for name in ("allreduce", "bcast")
                                for size in sizes), "allgather:8", "allgather:1m"):
            self.assertTrue(1 <= row["ratio"] <= 2, row)

    def test_one_lane_stands_for_all(self):
        cluster = ("--hosts", 40, "--ranks", 16, "allreduce:8", "allreduce:1m", "bcast:1m")
        for one, every in zip(self.model(*cluster), self.model("--every-rank", *cluster)):
            self.assertAlmostEqual(one["time"] / every["time"], 1, delta=0.15)
            self.assertAlmostEqual(one["card"], every["card"], delta=0.02)

    def test_one_message_takes_the_time_of_its_parameters(self):
        # Two overheads and the latency. For a long one, three latencies and its bytes at 25 GB/s.
        rows = self.model("--hosts", 2, "--ranks", 1, "bcast:8", "bcast:25000000")
        self.assertEqual([row["time"] for row in rows], [1.7, 1005.6])


if __name__ == "__main__":
    unittest.main()
