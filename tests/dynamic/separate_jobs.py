"""Jobs that were started separately meet, part and meet again."""

import os
import re
import socket
import subprocess
import unittest

from jobs import MPIRUN, PROGRAMS, mpirun, run

VISITOR = PROGRAMS / "visitor"


class SeparateJobs(unittest.TestCase):
    def start(self, *command, **options):
        job = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL,
                               stdout=subprocess.PIPE, text=True, **options)
        self.addCleanup(job.communicate)
        self.addCleanup(job.kill)
        return job

    def expect_success(self, job):
        self.assertEqual((job.returncode, job.stderr), (0, ""))

    def test_connect_and_accept(self):
        server = self.start(MPIRUN, "-n", 2, VISITOR, "serve", 7, 3)
        port = server.stdout.readline()
        self.expect_success(mpirun("-n", 3, VISITOR, "call", 7, 2, port))
        self.assertEqual(server.wait(60), 0)

    def test_jobs_of_one_host_share_memory_unless_either_forbids_it(self):
        """Each job has one rank, so any link is to the other job."""
        for served, called, transport in ("", "", "sm"), ("^sm", "", "tcp"), ("", "^sm", "tcp"):
            for channels in "1", "4":
                with self.subTest(served=served, called=called, channels=channels):
                    env = {"SLUICE_mpi_channels": channels}
                    server = self.start(VISITOR, "serve", 7, 1,
                                        env=os.environ | env | {"SLUICE_btl": served})
                    job = run(VISITOR, "call", 7, 1, server.stdout.readline(),
                              env=env | {"SLUICE_btl": called, "SLUICE_btl_base_verbose": "1"})
                    self.assertEqual((job.returncode, server.wait(60)), (0, 0), job.stderr)
                    self.assertEqual(re.findall(r"reaches rank 0 by (\w+)", job.stderr),
                                     [transport])

    def test_the_death_of_a_job_ends_the_one_that_shares_its_memory(self):
        server = self.start(VISITOR, "serve", 1, 1, env=os.environ | {"VISITOR_DIES": "1"})
        job = run(VISITOR, "call", 1, 1, server.stdout.readline())
        self.assertNotEqual(job.returncode, 0)
        self.assertRegex(job.stderr, "the sm link to rank 0 of another job failed: .* has ended")

    def test_jobs_without_a_launcher(self):
        server = self.start(VISITOR, "serve", 3, 1)
        self.expect_success(run(VISITOR, "call", 3, 1, server.stdout.readline()))
        self.assertEqual(server.wait(60), 0)

    def test_a_name_lasts_as_long_as_its_job(self):
        name = f"ocean-{os.getpid()}"
        server = self.start(MPIRUN, "-n", 2, VISITOR, "serve", 1, 1, name)
        server.stdout.readline()
        self.expect_success(run(VISITOR, "find", 1, 2, name))
        self.assertEqual(server.wait(60), 0)
        self.assertRegex(run(VISITOR, "find", 1, 2, name).stderr, "MPI_ERR_NAME.*" + name)

    def test_join_leaves_the_socket_quiet(self):
        ends = socket.socketpair()
        with ends[0], ends[1]:
            jobs = [self.start(VISITOR, "join", 2, 1, end.fileno(), pass_fds=[end.fileno()])
                    for end in ends]
            self.assertEqual([job.wait(60) for job in jobs], [0, 0])
            for end in ends:
                self.assertRaises(BlockingIOError, end.recv, 1, socket.MSG_DONTWAIT)

    def test_join_with_a_stranger_fails(self):
        ends = socket.socketpair()
        with ends[0], ends[1]:
            ends[0].sendall(bytes(range(1, 200)))
            job = run(VISITOR, "join", 1, 1, ends[1].fileno(), pass_fds=[ends[1].fileno()])
        self.assertNotEqual(job.returncode, 0)
        self.assertRegex(job.stderr, "MPI_Comm_join.*malformed")

    def test_owner_that_dies_fails_the_caller(self):
        server = self.start(VISITOR, "serve", 1, 1)
        port = server.stdout.readline()
        server.kill()
        server.wait()
        job = run(VISITOR, "call", 1, 1, port)
        self.assertNotEqual(job.returncode, 0)
        self.assertRegex(job.stderr, "MPI_Comm_connect.*MPI_ERR_PORT.*still open")


if __name__ == "__main__":
    unittest.main()
