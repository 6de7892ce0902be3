"""What `mpirun --check` says about the programs in mistakes.c and correct.c."""

import json
import os
import re
import tempfile
import unittest
from pathlib import Path

import jobs
from compilers import build

SOURCE = (Path(__file__).parent / "mistakes.c").read_text().splitlines()
# An erroneous program may leave requests behind.
ENVIRONMENT = {"LSAN_OPTIONS": "detect_leaks=0"}

# The program, its kind of finding, and words that the finding must have.
ERRORS = [
    ("datatype", "datatype", "rank 0: MPI_Send .*4 of MPI_INT.*rank 1: MPI_Recv .*8 of MPI_FLOAT"),
    ("members", "datatype", "MPI_Send_init .*MPI_Recv_init"),
    ("partitions", "datatype", "4 of MPI_INT.*6 of MPI_INT"),
    ("order", "collective", "different collectives"),
    ("absent", "collective", "not called by all"),
    ("root", "collective", "root 0|root 1"),
    ("operation", "collective", "MPI_MAX"),
    ("elements", "collective", "2 of MPI_FLOAT"),
    ("shortfall", "collective", "1 of MPI_INT.*2 of MPI_INT"),
    ("modified", "modified", "reads 64 of MPI_INT"),
    ("overlap", "overlap", "writes 4 of MPI_INT"),
    ("fence", "conflict", "writes bytes 4 to 11 at rank 0"),
    ("exposure", "conflict", "writes bytes 0 to 3"),
    ("shared", "conflict", "writes bytes 0 to 3"),
    ("unflushed", "conflict", "writes bytes 0 to 3.*reads bytes 0 to 3"),
    ("fetched", "modified", "writes 1 of MPI_INT"),
    ("epoch", "tolerated", "no access epoch"),
    ("thread", "thread", "MPI_THREAD_FUNNELED"),
    ("serialized", "thread", "at once"),
    ("freed", "request", "is freed"),
    ("unreceived", "unreceived", "3 of MPI_INT to rank 1 with tag 9, on MPI_COMM_WORLD"),
    ("incomplete", "incomplete", "never completed"),
    ("aliased", "tolerated", "use MPI_IN_PLACE"),
]
WARNINGS = [
    ("bytes", "bytes", "4 of MPI_BYTE"),
    ("unstarted", "doubtful-request", "never started"),
    ("leak", "leak", "MPI_Comm_free"),
    ("race", "race", "took a message of rank"),
]


def places(name):
    return {f"mistakes.c:{number}" for number, line in enumerate(SOURCE, 1)
            if line.endswith(f"// {name}")}


def run(name, *flags):
    return jobs.mpirun(*flags, "-n", 3 if name == "race" else 2, jobs.PROGRAMS / "mistakes", name,
                       env=ENVIRONMENT)


class Findings(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "a file"

    def finds(self, name, kind, words, severity):
        done = run(name, "--check-json", self.file)
        self.assertEqual(done.returncode, int(severity == "error"), done.stderr)
        self.assertRegex(done.stderr, re.compile(words, re.DOTALL))
        (finding,) = json.loads(self.file.read_text())["findings"]
        self.assertEqual((finding["kind"], finding["severity"]), (kind, severity))
        self.assertEqual({call["place"] for call in finding["calls"]}, places(name))
        self.assertIn(finding["remedy"], done.stderr)

    def test_errors(self):
        for row in ERRORS:
            with self.subTest(row[0]):
                self.finds(*row, "error")

    def test_warnings_leave_the_exit_status(self):
        for row in WARNINGS:
            with self.subTest(row[0]):
                self.finds(*row, "warning")

    def test_relying_on_buffering_is_a_deadlock_that_is_explained(self):
        for name in "buffering", "hurry":
            done = run(name, "--check-json", self.file)
            self.assertNotEqual(done.returncode, 0)
            for words in "relies on buffering", *places(name):
                self.assertIn(words, done.stderr)
            self.assertIn("deadlock", json.loads(self.file.read_text())["abort"])
            self.assertSilent(run(name, "--check", "--mca", "check_buffering", "0"))

    def assertSilent(self, done):
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_a_correct_program_prints_nothing(self):
        for flags in ([], ["--mca", "btl", "self,tcp", "--mca", "osc_shared_memory", "0"],
                      ["--mca", "pml_unexpected_limit", "0", "--quiet"]):
            with self.subTest(flags):
                done = jobs.mpirun("--check", *flags, "-n", 3, jobs.PROGRAMS / "correct")
                self.assertSilent(done)

    def test_like_findings_are_grouped(self):
        said = run("datatype", "--check").stderr
        self.assertEqual(said.count("[datatype]"), 1)
        self.assertIn("found 1 error and 0 warnings\n  3 times on 1 rank: a send", said)
        run("leak", "--check-json", self.file)
        (finding,) = json.loads(self.file.read_text())["findings"]
        self.assertEqual((finding["count"], finding["ranks"]), (2, [0, 1]))

    def test_the_report_lists_the_findings(self):
        self.assertEqual(run("members", "--check", "--report", self.file).returncode, 1)
        self.assertIn("--check found an error: a send and its receive", self.file.read_text())

    @jobs.needs("gfortran")
    @unittest.skipUnless(os.environ.get("TEST_FORTRAN"), "built without Fortran")
    def test_fortran_calls_have_their_own_lines(self):
        for abi in "standard", "openmpi", "mpich":
            with self.subTest(abi):
                program = build(abi, "mpifort", Path(__file__).parent / "mismatch.f90", "-g")
                said = jobs.mpirun("--check", "-n", 2, program).stderr
                self.assertIn("MPI_Send at mismatch.f90:9: 4 of MPI_INTEGER", said)
                self.assertIn("MPI_Recv at mismatch.f90:10: 4 of MPI_REAL", said)

    def suppressed(self, name, text):
        self.file.write_bytes(text.encode())
        return run(name, "--check-suppress", self.file)

    def test_suppressions(self):
        for name, text in [("datatype", "\ufeff# ours\r\n\r\n datatype\tmistakes.c # why\r\n"),
                           ("datatype", f"* {min(places('datatype'))}"),
                           ("buffering", "buffering mist*s\n"), ("hurry", "buffering *.c\n")]:
            with self.subTest(text):
                self.assertSilent(self.suppressed(name, text))
        self.assertIn("[datatype]", self.suppressed("datatype", "leak *\ndatatype a.c\n").stderr)

    def test_a_bad_suppression_gives_its_line(self):
        for line in "leek *", "leak", "leak a b", "leak \0", "leak " + "a" * 2000:
            done = self.suppressed("leak", f"# fine\n{line}\n")
            self.assertNotEqual(done.returncode, 0)
            self.assertEqual(done.stderr.count("a file:2: "), 1, done.stderr)

    def test_files_that_cannot_be_used_stop_the_job_before_it_starts(self):
        for flag in "--check-suppress", "--check-json":
            done = run("leak", flag, self.file / "absent")
            self.assertNotEqual(done.returncode, 0)
            self.assertRegex(done.stderr, f"^[^\n]*{flag}[^\n]*absent[^\n]*\n")
            self.assertNotIn("[leak]", done.stderr)

    def test_full_memory_is_announced_and_causes_no_error(self):
        for limit in 0, 700:
            done = jobs.mpirun("--check", "--mca", "check_memory", limit, "-n", 3,
                               jobs.PROGRAMS / "correct")
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn("Raise the parameter check_memory", done.stderr)

    def test_without_mpirun_an_error_sets_the_exit_status(self):
        done = jobs.run(jobs.PROGRAMS / "mistakes", "aliased", env={"SLUICE_mpi_check": "1"})
        self.assertEqual(done.returncode, 1)
        self.assertIn("[tolerated]", done.stderr)

    def test_without_the_flag_only_unreceived_messages_get_a_line(self):
        self.assertSilent(run("datatype"))
        done = run("unreceived")
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stderr, r"^sluice: rank 1 .*1 message was never received, from "
                                      r"rank 0 with tag 9 on MPI_COMM_WORLD; .*\n$")
        self.assertIn("in a collective on MPI_COMM_WORLD", run("root").stderr)

    def test_a_mistake_found_in_the_background_is_named_at_its_wait(self):
        run("longer", "--check-json", self.file)
        (finding,) = (finding for finding in json.loads(self.file.read_text())["findings"]
                      if finding["kind"] == "tolerated")
        self.assertEqual({call["place"] for call in finding["calls"]}, places("longer"))

    def test_a_bad_partition_is_named(self):
        self.assertIn("partition is -17", run("partition").stderr)


if __name__ == "__main__":
    unittest.main()
