"""What a profile tells of a job, however it ends, and what mpirun refuses."""

import os
import signal
import subprocess
import unittest

import jobs
from profiles import AWKWARD_NAME, SCENES, SIMULATED_SSH, TWO_HOSTS, Case, line_of

SHIFT_CLOCK = "unshare --user --map-current-user --time --fork --monotonic 5000".split()


class Causes(Case):
    def test_flood_names_pool_sender_and_tag(self):
        self.profile("-n", 3, SCENES, "flood", "river")
        self.assertRegex(self.stats, r"\nunexpected_messages +2.53 MiB  rank 0, "
                                     r"from rank 1, tag 77, on river\n")

    def test_late_rank_is_named(self):
        self.profile("-n", 4, SCENES, "late")
        self.assertRegex(self.stats, r"Rank 3 arrives last in \d+% of its calls of MPI_Allreduce")

    def test_waiting_is_charged_to_the_awaited_rank(self):
        self.profile("-n", 2, SCENES, "late")
        waiter = self.page["ranks"][0]
        self.assertEqual(waiter["waitedFor"], "rank 1")
        self.assertTrue(30e6 < waiter["waited"] <= waiter["mpi"], waiter)
        self.assertRegex(self.stats, r"\nrank 0 .* rank 1 \(100%\)\n")
        self.assertTrue(any(moment[0] > 1 << 20 for moment in self.page["memory"]))

    def test_clocks_are_aligned(self):
        if jobs.run(*SHIFT_CLOCK, "true").returncode:
            self.skipTest("needs a time namespace")
        ssh = self.folder / "shifting-ssh"
        ssh.write_text(f'#!/bin/sh\n[ "$1" = b ] && exec {" ".join(SHIFT_CLOCK)} '
                       f'"{SIMULATED_SSH}" "$@"\nexec "{SIMULATED_SSH}" "$@"\n')
        ssh.chmod(0o755)
        self.profile("--mca", "plm_rsh_agent", ssh, "-H", "a,b", SCENES, "ring", 50)
        slack = 2 * self.trace["otherData"]["clock_uncertainty_ns"] / 1000 + 1
        self.assertLess(self.page["elapsed"], 1000e9)
        self.assertEqual(self.calls["MPI_Send"][0], 100)
        for rank in 0, 1:
            for send, receive in zip(self.events_of(rank, "MPI_Send"),
                                     self.events_of(1 - rank, "MPI_Recv"), strict=True):
                self.assertLess(send["ts"], receive["ts"] + receive["dur"] + slack)


class Findings(Case):
    def findings(self, *arguments):
        self.profile(*arguments)
        return "\n".join(self.page["findings"])

    def test_waiting_has_its_call_site(self):
        site = "MPI_Allreduce at " + line_of("scenes.c", "late")
        findings = self.findings("-n", 2, SCENES, "late")
        self.assertRegex(findings, f"wait for each other .*{site}")
        self.assertNotRegex(findings, "TCP|bound|bytes each|OpenMP")

    def test_crowded_host(self):
        self.addCleanup(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        self.assertRegex(self.findings("-n", 3, SCENES, "ring", 1),
                         r"3 ranks share 1 CPU on host .* in MPI_\w+ at scenes.c:\d+\. Run")
        self.assertNotIn("share", self.findings("-n", 1, SCENES, "callback"))

    def test_ranks_bound_together(self):
        findings = self.findings("-n", 2, "--bind-to", "none", SCENES, "huddle")
        if "share 1 CPU" in findings:
            self.skipTest("needs two CPUs")
        self.assertRegex(findings, "2 ranks on host .* are bound to the same 1 CPU")

    def test_threads_bound_together(self):
        self.assertIn("Rank 0 runs 2 OpenMP threads on 1 CPU",
                      self.findings("-x", "OMP_NUM_THREADS=2", "-n", 1, SCENES, "cramp"))
        self.assertNotIn("OpenMP", self.findings("-x", "OMP_NUM_THREADS=1", "-n", 1, SCENES,
                                                 "cramp"))

    def test_tcp_on_one_host(self):
        self.assertRegex(self.findings("--mca", "btl", "self,tcp", "-n", 2, SCENES, "ring", 200),
                         "one host talk by TCP.* MPI_Send at " + line_of("scenes.c", "ring"))

    def test_flood_of_tiny_messages(self):
        self.assertIn("200000 calls send under 256 bytes each, 100% of them MPI_Send at "
                      + line_of("scenes.c", "chatter"), self.findings("-n", 2, SCENES, "chatter"))


class Failures(Case):
    def check_figures_survived(self):
        self.assertEqual((self.calls["MPI_Send"], self.calls["MPI_Sendrecv"],
                          self.calls["MPI_Recv"]), ((2, 200, 0), (1, 100, 0), (3, 0, 300)))
        self.assertTrue(self.events_of(0, "MPI_Sendrecv")[0]["args"]["unfinished"])
        self.assertIn("2 ranks ended before MPI_Finalize", self.stats)

    def test_abort(self):
        self.profile("-n", 2, SCENES, "fail", "abort", status=7)
        self.check_figures_survived()

    def test_kill_on_another_host(self):
        self.profile(*TWO_HOSTS, "--map-by", "node", "-n", 2, SCENES, "fail", "kill", status=137)
        self.check_figures_survived()

    def test_interruption(self):
        command = [jobs.MPIRUN, *self.flags, "-n", "2", SCENES, "fail", "pause"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, text=True) as job:
            self.assertEqual(job.stdout.readline(), "ready\n")
            job.send_signal(signal.SIGINT)
            self.stats = job.communicate(timeout=120)[1]
        self.assertEqual(job.returncode, 130)
        self.read_outputs()
        self.check_figures_survived()


class BadInput(Case):
    def check_refused(self, *flags, words):
        witness = self.folder / "ran"
        outcome = jobs.mpirun(*flags, "-n", 1, "touch", witness)
        self.assertEqual(outcome.returncode, 1)
        self.assertIn(words, outcome.stderr)
        self.assertEqual(len(outcome.stderr.splitlines()), 1)
        self.assertFalse(witness.exists())

    def test_bad_paths_are_refused_before_the_job_starts(self):
        script = self.folder / "script"
        script.write_text("#!/bin/sh\n")
        for flag in "--report", "--trace":
            self.check_refused(flag, self.folder / "no" / "file", words="No such file")
            self.check_refused(flag, self.folder, words="Is a directory")
            self.check_refused(flag, "", words="cannot write")
            self.check_refused(flag, words="needs the name of a file")
            self.check_refused(flag, script, words="would overwrite the program")
        self.check_refused("--report", self.page_path, "--trace", f"{self.folder}/./page.html",
                           words="its own file")
        self.assertEqual(os.listdir(self.folder), ["script"])

    def test_job_without_mpi_leaves_an_old_file_alone(self):
        self.page_path.write_text("old")
        outcome = jobs.mpirun(*self.flags, "-n", 2, "true")
        self.assertEqual((outcome.returncode, self.page_path.read_text()), (0, "old"))
        self.assertIn("there is no profile", outcome.stderr)

    def test_full_disk_is_an_error(self):
        outcome = jobs.mpirun("--report", "/dev/full", "-n", 2, SCENES, "ring", 1)
        self.assertEqual(outcome.returncode, 1)
        self.assertIn("cannot write to /dev/full: No space left", outcome.stderr)

    def test_names_stay_text(self):
        program = self.folder / os.fsdecode(b'<b>"\xff\n')
        program.symlink_to(SCENES)
        self.profile("-n", 3, program, "flood", AWKWARD_NAME)
        self.assertEqual(self.events_of(1, "MPI_Send")[0]["args"]["on"], AWKWARD_NAME)
        self.assertEqual(self.page["command"], f'{self.folder}/<b>"\ufffd\n flood {AWKWARD_NAME}')
        self.assertTrue(self.page["pools"][0]["cause"].endswith(AWKWARD_NAME))
        self.assertNotIn("\x1b", self.stats)


unittest.main()
