"""What mpirun does about a death under --with-ft ulfm, with the example that replaces the dead."""

import signal
import unittest

import jobs
from launching import ACTOR, SIMULATED, JobTest

STENCIL = jobs.PROGRAMS / "stencil"
HOSTS = [*SIMULATED, "-H", "a:2,b:2,c:2", "--map-by", "node", "--mca", "routed_radix", 1]


class Deaths(JobTest):
    flags = ["--with-ft", "ulfm"]

    def survives(self, *arguments, **options):
        job = self.mpirun("-n", 6, *arguments, **options)
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(sorted(job.stdout.splitlines()), self.lines_of("-n", 6, STENCIL))
        return job.stderr.splitlines()

    def test_a_replaced_rank_gives_the_same_bits(self):
        for victim, step in ((0, 0), (5, 59), (2, 199)):
            death, summary = self.survives(STENCIL, victim, step)
            self.assertRegex(death, f"rank {victim} .* killed by signal 9 .*the job goes on")
            self.assertEqual(summary, "mpirun: 1 rank died, and 6 finalized")

    def test_a_death_counts_at_once_although_its_wrapper_lives(self):
        said = self.survives("sh", "-c", '"$0" 1 30 2>/dev/null || exec sleep 1000', STENCIL)
        self.assertRegex("\n".join(said), "rank 1 .* left MPI without calling MPI_Finalize")

    def test_a_lost_host_takes_no_other_with_it_and_gets_no_replacement(self):
        loss, *_, summary = self.survives(*HOSTS, "-x", f"AGENT_SIGNAL={signal.SIGKILL:d}",
                                          STENCIL, 0, 45)
        self.assertIn("goes on without the 2 ranks of host a", loss)
        self.assertEqual(summary, "mpirun: 2 ranks died, and 6 finalized")

    def test_a_rank_that_dies_before_it_starts_mpi(self):
        job = self.mpirun("-n", 2, ACTOR, "nothing", ":", "-n", 1, "sh", "-c", "kill -9 $$")
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertIn("1 rank died, and 2 finalized", job.stderr)

    def test_with_no_survivor_the_status_is_that_of_the_first_death(self):
        self.assertEqual(self.mpirun("-n", 2, "sh", "-c", "kill -9 $$").returncode, 137)

    def test_a_fatal_error_handler_and_abort_still_end_the_job(self):
        self.assertEqual(self.mpirun("-n", 3, ACTOR, "abort", 7).returncode, 7)
        job = self.mpirun("-n", 3, ACTOR, "signal", 9)
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("MPIX_ERR_PROC_FAILED", job.stderr)

    def test_without_the_flag_a_death_ends_the_job(self):
        self.assertEqual(jobs.mpirun("-n", 4, STENCIL, 1, 5).returncode, 137)


unittest.main()
