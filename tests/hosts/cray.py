"""Ranks with the environment that Cray's PALS gives them, on a stand-in for its PMI library."""

import os
import subprocess
import unittest

import jobs
from launching import ACTOR, JobTest


class Pals(JobTest):
    def environment(self, rank, size):
        return {"PALS_RANKID": str(rank), "PMI_SIZE": str(size), "PALS_SPOOL_DIR": str(self.folder),
                "SLUICE_pmi2_library": str(jobs.PROGRAMS / "libcray_pmi.so"),
                "SLURMD_NODENAME": f"n{rank // 2}", "SLUICE_btl_tcp_if_include": "lo"}

    def test_one_job_and_a_child_that_runs_alone(self):
        ranks = [subprocess.Popen([ACTOR, "sum", f"'{ACTOR}' sum"], stdout=subprocess.PIPE,
                                  text=True, env=os.environ | self.environment(rank, 4))
                 for rank in range(4)]
        for rank in ranks:
            self.addCleanup(rank.kill)
        self.assertEqual([(rank.communicate(timeout=60)[0], rank.returncode) for rank in ranks],
                         [("4 ranks on 2 hosts\n1 ranks on 1 hosts\n", 0)] + [("", 0)] * 3)

    def test_a_missing_library_says_what_to_run(self):
        missing = {"SLUICE_pmi2_library": "libno-such.so"}
        job = jobs.run(ACTOR, "sum", env=self.environment(0, 2) | missing)
        self.assertRegex(job.stderr, "Cray's PMI, but libno-such.so.*cray-pmi.*--pmi=pmix")
        self.assertEqual(job.stdout, "")
        job = jobs.run(ACTOR, "sum", env=self.environment(0, 1) | missing)
        self.assertEqual(job.stdout, "1 ranks on 1 hosts\n")

    def test_a_library_that_finds_no_job_is_not_believed(self):
        job = jobs.run(ACTOR, "sum", env=self.environment(0, 0))
        self.assertIn("does not know this job", job.stderr)


unittest.main()
