"""Files that span hosts, and a job that is stuck in a file's collective call."""

import tempfile
import unittest

from jobs import PROGRAMS, mpirun
from launching import SIMULATED


class Hosts(unittest.TestCase):
    def passes(self, program, hosts, *arguments, **parameters):
        flags = [word for name, value in parameters.items() for word in ("--mca", name, value)]
        with tempfile.TemporaryDirectory() as folder:
            command = [*flags, PROGRAMS / program, *arguments]
            outcome = mpirun(*SIMULATED, "-H", hosts, *command, cwd=folder)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)

    def test_rank_0_serves_the_pointer_and_the_lock_while_it_computes(self):
        self.passes("shared", "a:2,b:2")

    def test_answers_that_are_held_back(self):
        self.passes("shared", "a,b", pml_unexpected_limit=0)

    def test_without_a_thread(self):
        self.passes("whole_files", "a,b:2", io_background_service=0)

    def test_accesses_end_in_the_background(self):
        self.passes("background", "a,b")

    def test_accesses_stay_in_the_calls_if_that_is_asked_for(self):
        self.passes("background", "a:2", "off", mpi_async_progress=0)

    def test_aggregators_on_unlike_hosts(self):
        self.passes("collective", "a:2,b")


class Stalls(unittest.TestCase):
    def test_a_forgotten_call_is_a_deadlock_that_names_the_file(self):
        with tempfile.TemporaryDirectory() as folder:
            outcome = mpirun("-n", 2, PROGRAMS / "stuck", cwd=folder)
        self.assertNotEqual(outcome.returncode, 0)
        for words in ("deadlock", "MPI_File_write_all", "MPI_Barrier", 'file "scratch-'):
            self.assertIn(words, outcome.stderr)


if __name__ == "__main__":
    unittest.main()
