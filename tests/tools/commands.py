"""sluice_info, ompi_info and sluice_bench, as users and scripts see them."""

import csv
import json
import os
import sys
import tempfile
import unittest
from pathlib import Path

import jobs

BIN = jobs.PREFIX / "bin"
DOCS = Path(__file__).resolve().parents[2] / "docs"


class Command(unittest.TestCase):
    def output(self, name, *arguments, **options):
        outcome = jobs.run(BIN / name, *arguments, **options)
        self.assertEqual((outcome.returncode, outcome.stderr), (0, ""))
        return outcome.stdout

    def assert_refused(self, outcome, words):
        self.assertNotEqual(outcome.returncode, 0)
        self.assertEqual(outcome.stderr.count(words), 1, outcome.stderr)


class SluiceInfo(Command):
    def test_shows_a_value_and_its_source(self):
        with tempfile.NamedTemporaryFile("w") as file:
            print("# mine\npml_unexpected_max = 2048k", file=file, flush=True)
            text = self.output("sluice_info", env={"OMPI_MCA_mca_base_param_files": file.name})
            self.assertIn(f"pml_unexpected_max = 2m  (from {file.name}:2)", text)

    def test_json_keeps_any_text_and_agrees_with_the_other_views(self):
        odd = 'a"b\\c\t<é'
        facts = json.loads(self.output("sluice_info", "--json",
                                       env={"SLUICE_mpi_memory_alloc_kinds": odd}))
        values = {row["name"]: row["value"] for row in facts["parameters"]}
        self.assertEqual(values["mpi_memory_alloc_kinds"], odd)
        self.assertEqual(Path(facts["prefix"]), jobs.PREFIX.resolve())
        self.assertEqual(facts["unsupported"], [])
        self.assertEqual(self.output("sluice_info", "--unsupported"), "")
        everything = self.output("sluice_info", "--all")
        for name in values:
            self.assertIn(f"  {name} = ", everything)
        for finding in facts["machine"]:
            self.assertTrue(finding["found"])
            self.assertEqual(bool(finding["effect"]), bool(finding["remedy"]))

    def test_checks_follow_the_machine(self):
        one_cpu = {min(os.sched_getaffinity(0))}
        text = self.output("sluice_info", env={"PATH": "/nonexistent"},
                           preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
        self.assertRegex(text, r"cores +1 of ")
        self.assertRegex(text, r"neither ssh nor srun\n +effect: .*\n +remedy: ")

    def test_bad_input_gets_the_nearest_name_or_the_range(self):
        info = BIN / "sluice_info"
        self.assert_refused(jobs.run(info, "--jsno"), "try --json")
        self.assert_refused(jobs.run(info, "--param", "mpi_leave_pined"), "try mpi_leave_pinned")
        self.assert_refused(jobs.run(info, env={"SLUICE_mpi_leave_pinned": "x"}), "from -1 to 1")
        self.assertIn("did you mean mpi_leave_pinned?",
                      jobs.run(info, env={"OMPI_MCA_mpi_leave_pined": "1"}).stderr)

    def test_the_manual_has_the_current_parameters(self):
        page = jobs.run(sys.executable, DOCS / "write_parameters.py", BIN / "sluice_info").stdout
        self.assertEqual(page, (DOCS / "parameters.md").read_text(), "run `make docs`")


class OmpiInfo(Command):
    def test_answers_what_scripts_ask(self):
        self.assertRegex(self.output("ompi_info", "--version"), r"^Sluice v\d")
        self.assertRegex(self.output("ompi_info"), r"MPI_THREAD_MULTIPLE: yes[\s\S]*MCA btl: tcp")
        self.assertIn("Fault Tolerance support: yes", self.output("ompi_info"))
        self.assertIn("\nmca:mpi:base:param:mpi_built_with_cuda_support:value:true\n",
                      self.output("ompi_info", "--parsable", "--all"))
        self.assertEqual(self.output("ompi_info", "--path", "libdir", "--parseable"),
                         f"path:libdir:{jobs.PREFIX.resolve()}/lib\n")
        tcp = self.output("ompi_info", "--param", "btl", "tcp", "--level", "9")
        self.assertIn('"btl_tcp_if_include"', tcp)
        self.assertNotIn("btl_sm", tcp)

    def test_refuses_other_questions(self):
        for words in [["--path"], ["--path", "attic"], ["--level"], ["--colour"]]:
            self.assert_refused(jobs.run(BIN / "ompi_info", *words), "usage:")


class SluiceBench(Command):
    def test_measures_every_case_at_every_size(self):
        table = self.output("mpirun", "-n", 3, BIN / "sluice_bench", "--csv", "--time", 0,
                            "--min", 8, "--max", 48, "--steps", 2)
        sizes = {}
        for row in csv.DictReader(table.splitlines()):
            self.assertGreater(float(row["microseconds"]), 0)
            sizes.setdefault((row["case"], int(row["ranks"])), []).append(int(row["bytes"]))
        listed = self.output("mpirun", "-n", 1, BIN / "sluice_bench", "--list").split()[1::2]
        self.assertEqual([case for case, _ in sizes], listed)
        self.assertLessEqual({"partitioned", "iscan", "alltoallw_init", "get_lock_create"},
                             set(listed))
        self.assertEqual(sizes["latency", 2], [8, 12, 16, 24, 32, 48])
        self.assertEqual(sizes["alltoall", 3], [8, 12, 16])
        self.assertEqual(sizes["barrier", 3], [0])

    def test_takes_a_family_at_chosen_sizes(self):
        table = self.output("mpirun", "-n", 2, BIN / "sluice_bench", "--csv", "--time", 0,
                            "--still", "--best", "--sizes", "1,9k", "pair", "scan")
        self.assertEqual([(row["case"], row["bytes"]) for row in csv.DictReader(table.split())],
                         [(case, size) for case in ("latency", "stream", "exchange")
                          for size in ("1", "9216")] + [("scan", "9216")])

    def test_refuses_bad_arguments_once(self):
        for words in [["latncy"], ["--max", "2g"], ["--steps", "0"], ["--fast"],
                      ["--sizes", "8,"]]:
            self.assert_refused(jobs.mpirun("-n", 2, BIN / "sluice_bench", *words), "see --help")

    @jobs.not_under_sanitizers("the sanitizer's runtime must be loaded first")
    def test_notices_wrong_data(self):
        lossy = jobs.PROGRAMS / "liblossy_bcast.so"
        job = jobs.mpirun("-n", 2, "env", f"LD_PRELOAD={lossy}", BIN / "sluice_bench",
                          "--time", 0, "--max", 64, "bcast")
        self.assert_refused(job, "got wrong data in bcast at 32 bytes")


if __name__ == "__main__":
    unittest.main()
