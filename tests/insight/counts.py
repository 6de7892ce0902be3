"""Every count in the three outputs is exact."""

import os
import re
import unittest
from collections import Counter, defaultdict

import jobs
from compilers import TESTS, build
from profiles import SCENES, TWO_HOSTS, Case

# Of traffic.c, over its 4 ranks: calls, bytes sent, bytes received.
CALLS = {
    "Send": (44, 10000, 0), "Irecv": (40, 0, 10000), "Isend": (4, 800000, 0),
    "Recv": (8, 0, 800000), "Startall": (12, 768, 768), "Sendrecv": (4, 96, 96),
    "Allreduce": (120, 960, 960), "Bcast": (4, 1000, 3000), "Reduce": (4, 64, 16),
    "Reduce_scatter": (4, 160, 40), "Gather": (4, 20, 20), "Ialltoall": (4, 112, 112),
    "Start": (8, 24, 96), "Put": (4, 4096, 0), "Get": (4, 0, 8192),
    "Wait": (60, 0, 0), "Waitall": (12, 0, 0), "Request_free": (12, 0, 0), "Win_fence": (8, 0, 0),
} | dict.fromkeys(
    "Init Finalize Comm_rank Send_init Recv_init Issend Mprobe Mrecv Comm_split Comm_set_name "
    "Type_vector Type_commit Get_count Type_free Comm_free Allgather_init Win_allocate "
    "Win_free".split(), (4, 0, 0))


def known_messages():
    """The sizes of the messages from each rank to each other."""
    sizes = defaultdict(list)
    for rank in range(4):
        sizes[rank, (rank + 1) % 4] += [100 * (rank + 1)] * 10 + [200000, 0, 1024]
        sizes[rank, (rank - 1) % 4] += [64] * 3 + [24, 2048]
        sizes[rank, 0] += [5]
        for other in range(4):
            sizes[rank, other] += [7]
    return sizes


class TrafficCase(Case):
    def check_traffic(self):
        self.assertEqual(self.calls, {f"MPI_{name}": row for name, row in CALLS.items()})
        known = known_messages()
        self.assertEqual({(cell[0], cell[1]): (cell[2], cell[3]) for cell in self.page["cells"]},
                         {pair: (sum(sizes), len(sizes)) for pair, sizes in known.items()})
        classes = Counter(size.bit_length() for sizes in known.values() for size in sizes)
        self.assertEqual(self.page["sizes"], [classes[i] for i in range(len(self.page["sizes"]))])

        self.assertEqual(Counter(event["name"] for event in self.events),
                         {name: row[0] for name, row in self.calls.items()})
        self.assertEqual(self.events_of(2, "MPI_Sendrecv")[0]["args"],
                         {"sent": 24, "received": 24, "peer": 1, "tag": 5, "on": "reversed"})
        rows = re.findall(r"^(MPI_\w+|\d+ others) +(\d+) ", self.stats, re.MULTILINE)
        self.assertEqual(sum(int(count) for _, count in rows), len(self.events))
        for name, count in rows[:-1]:
            self.assertEqual(int(count), self.calls[name][0])
        self.assertLessEqual(len(self.stats.partition("\n* ")[0].splitlines()), 56)

    def check_tracks(self):
        ends = defaultdict(float)
        for event in self.events:
            self.assertGreaterEqual(event["ts"] + 1e-4, ends[event["tid"]], event)
            ends[event["tid"]] = event["ts"] + event["dur"]


class Counts(TrafficCase):
    def test_one_host(self):
        self.profile("-n", 4, jobs.PROGRAMS / "traffic")
        self.check_traffic()
        self.check_tracks()
        self.assertRegex(self.stats, r"\nsm +12 +87 ")

    def test_two_hosts(self):
        self.profile(*TWO_HOSTS, "-n", 4, jobs.PROGRAMS / "traffic")
        self.check_traffic()
        ways = {(cell[0], cell[1]): cell[5] for cell in self.page["cells"]}
        self.assertEqual((ways[0, 1], ways[1, 2]), ("sm", "tcp"))
        self.assertEqual([rank["host"] for rank in self.page["ranks"]], list("aabb"))

    def test_binaries_of_other_mpis(self):
        for abi in "openmpi", "mpich":
            with self.subTest(abi):
                self.profile("-n", 4, build(abi, "mpicc", TESTS / "insight" / "traffic.c"))
                self.check_traffic()

    @jobs.needs("gfortran")
    @unittest.skipUnless(os.environ.get("TEST_FORTRAN"), "built without Fortran")
    def test_fortran(self):
        for abi in "standard", "openmpi", "mpich":
            with self.subTest(abi):
                self.profile("-n", 2, build(abi, "mpifort", TESTS / "insight" / "exchange.f90"))
                self.assertEqual(self.calls, {
                    "MPI_Init": (2, 0, 0), "MPI_Comm_rank": (2, 0, 0), "MPI_Send": (3, 60, 0),
                    "MPI_Recv": (3, 0, 60), "MPI_Allreduce": (2, 16, 16),
                    "MPI_Finalize": (2, 0, 0)})

    def test_rarer_calls(self):
        self.profile("-n", 2, jobs.PROGRAMS / "rarer", self.folder / "data")
        self.assertEqual({name[4:]: row[1:] for name, row in self.calls.items() if any(row[1:])}, {
            "Bsend": (8, 0), "Imrecv": (0, 8), "Isendrecv": (16, 16), "Startall": (48, 48),
            "Scatterv": (32, 32), "Allgatherv": (32, 64), "Exscan": (16, 8),
            "Neighbor_alltoall": (56, 56), "Bcast": (36, 36), "Accumulate": (32, 0),
            "Get_accumulate": (0, 40), "Fetch_and_op": (8, 8), "Compare_and_swap": (8, 8),
            "File_write_at_all": (80, 0), "File_iread_at": (0, 48)})

    def test_threads(self):
        self.profile("-n", 2, SCENES, "threads")
        self.assertEqual(self.calls["MPI_Sendrecv_replace"], (1600, 6400, 6400))
        tracks = Counter(e["tid"] for e in self.events if e["name"] == "MPI_Sendrecv_replace")
        self.assertEqual(list(tracks.values()), [200] * 8)
        self.check_tracks()

    def test_call_in_a_callback_interrupts_the_outer_one(self):
        self.profile("-n", 1, SCENES, "callback")
        self.assertEqual(self.calls["MPI_Comm_delete_attr"][0], 1)
        self.assertIn("MPI_Comm_delete_attr MPI_Barrier MPI_Comm_delete_attr",
                      " ".join(event["name"] for event in self.events))
        self.check_tracks()

    def test_spawned_ranks_follow_the_first_job(self):
        self.profile("-n", 1, SCENES, "spawn")
        self.assertEqual([rank["label"] for rank in self.page["ranks"]], ["0", "1:0", "1:1"])
        self.assertEqual(self.calls["MPI_Send"], (2, 30, 0))
        self.assertEqual([pair[:4] for pair in self.page["heaviest"]], [[1, 2, 20, 1]])

    def test_programs_in_a_row_add_up(self):
        self.profile("-n", 2, "sh", "-c", '"$0" ring 3 && "$0" ring 4', SCENES)
        self.assertEqual(self.calls["MPI_Send"], (14, 112, 0))

    def test_parameters_in_place_of_flags(self):
        self.profile_by_parameters(jobs.MPIRUN, "-n", 4, jobs.PROGRAMS / "traffic")
        self.check_traffic()

    def test_parameters_without_any_launcher(self):
        self.profile_by_parameters(SCENES, "callback")
        self.assertEqual(self.calls["MPI_Comm_delete_attr"][0], 1)
        self.assertIn("MPI_Finalize", self.stats)
        self.check_tracks()

    def test_a_parameter_with_a_bad_path_stops_the_job_at_its_start(self):
        for launcher in [], [jobs.MPIRUN, "-n", 1]:
            job = jobs.run(*launcher, SCENES, "callback",
                           env={"SLUICE_profile_trace": str(self.folder / "no" / "trace")})
            self.assertNotEqual(job.returncode, 0)
            self.assertIn(f"profile_trace cannot write to {self.folder}/no/trace", job.stderr)

    def test_trace_keeps_the_latest_calls(self):
        self.profile("--mca", "trace_limit", 100, "-n", 2, SCENES, "ring", 500)
        self.assertEqual(self.calls["MPI_Send"], (1000, 8000, 0))
        self.assertEqual(len(self.events), 100)
        self.assertEqual(self.events_of(1, "MPI_Send")[-1]["args"]["tag"], 499)
        notes = [e["args"] for e in self.trace["traceEvents"] if "dropped" in e["name"]]
        self.assertEqual(notes, [{"dropped": 954}] * 2)
        self.check_tracks()


if __name__ == "__main__":
    unittest.main()
