"""The stack of a rank that crashes, the stacks of a running job, and debuggers."""

import os
import re
import signal
import subprocess
import time
import unittest
from pathlib import Path

import jobs
from profiles import TWO_HOSTS, Case, line_of

MISHAPS = jobs.PROGRAMS / "mishaps"
GDB = ["gdb", "-q", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex",
       "set auto-solib-add off"]
NOT_UNDER_SANITIZERS = jobs.not_under_sanitizers("they take the signals, and use ptrace")


def at(mark):
    return f"at {line_of('mishaps.c', mark)}\n"


@NOT_UNDER_SANITIZERS
class Crashes(Case):
    def crash(self, scene, status, *flags, program=MISHAPS):
        job = jobs.mpirun(*flags, "-n", 2, program, scene, cwd=self.folder)
        self.assertEqual(job.returncode, status, job.stderr)
        return job.stderr

    def test_without_the_flag_one_line_names_it(self):
        self.assertRegex(self.crash("fault", 139),
                         r"\Ampirun: rank 1 .* signal 11 .*; mpirun --backtrace shows where\n\Z")

    def test_signal_address_and_lines(self):
        self.assertRegex(
            self.crash("fault", 139, "--backtrace"),
            r"\Asluice: rank 1 on \S+: signal 11 \(Segmentation fault\) at address 0x18\n"
            f"  store {at('store')}  fault {at('inlined')}  crash {at('fault')}  main {at('crash')}"
            r"mpirun: rank 1 .* was killed by signal 11 \(Segmentation fault\)\n\Z")

    def test_other_ways_to_crash(self):
        for scene, status, expected in [
                ("abort", 134, rf"\(Aborted\)\n(.*\n)+  crash {at('abort')}"),
                ("raise", 135, r"\(Bus error\)\n(.*\n)+  main at"),
                ("jump", 139, f"at address 0x0\n  crash {at('jump')}  main at"),
                ("overflow", 139, rf"  recurse {at('recursion')[:-1]} \(\d+ times\)\n"),
                ("smash", 139, f"  fault {at('inlined')}  smash {at('smashed')}"),
                ("thread", 139, f"0x18\n  store {at('store')}")]:
            with self.subTest(scene):
                self.assertRegex(self.crash(scene, status, "--backtrace"), expected)

    def test_the_programs_handler_stays(self):
        self.assertNotIn("signal", self.crash("handled", 41, "--backtrace"))

    def test_names_stay_text(self):
        program = self.folder / "plain"
        program.write_bytes(MISHAPS.read_bytes().replace(b"mishaps.c\0", b"\x1b[2J\xc2\x9b\n.c\0"))
        program.chmod(0o755)
        self.assertIn("  store at ?[2J???.c:", self.crash("fault", 139, "--backtrace",
                                                          program=program))

    @jobs.needs("gdb")
    def test_the_core_file_shows_the_crash(self):
        jobs.mpirun("--backtrace", "-n", 2, "sh", "-c",
                    f"ulimit -c unlimited; exec {MISHAPS} fault", cwd=self.folder)
        cores = list(self.folder.glob("core*"))
        if not cores:
            self.skipTest("the host keeps core files elsewhere")
        seen = jobs.run(*GDB, "-ex", "p $_siginfo._sifields._sigfault.si_addr", MISHAPS, cores[0])
        self.assertRegex(seen.stdout, rf"#0 .*store .*{at('store')[3:]}(.*\n)*.* 0x18\n")


@NOT_UNDER_SANITIZERS
class Running(Case):
    def start(self, *arguments):
        job = subprocess.Popen([str(word) for word in (jobs.MPIRUN, *arguments)], text=True,
                               stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE)
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(job.kill)
        return job

    def skip_without_ptrace(self, text):
        if re.search("forbids ptrace|ptrace: Operation not permitted", text):
            self.skipTest("needs ptrace")

    def await_stacks(self, job, expected):
        """Nothing tells when a rank has reached the place where it stays."""
        for _ in range(20):
            text = jobs.mpirun("--status", "--stacks", job.pid).stdout
            self.skip_without_ptrace(text)
            if re.search(expected, text):
                return
            time.sleep(0.5)
        self.assertRegex(text, expected)

    def test_tree_has_computing_and_waiting_ranks_and_they_go_on(self):
        job = self.start(*TWO_HOSTS, "sh", "-c", f"trap : USR1; {MISHAPS} linger; true")
        self.assertEqual(job.stdout.readline(), "ready\n")
        self.await_stacks(job, "Stacks, from the outermost call:\n"
                               f"  ranks 0-3\n    main {at('linger')}"
                               f"    rank 0\n      linger {at('compute')}      compute at .*\n"
                               f"    ranks 1-3\n      linger {at('barrier')}      MPI_Barrier\n$")
        job.send_signal(signal.SIGUSR1)
        self.assertEqual(job.communicate(timeout=120), ("", ""))
        self.assertEqual(job.returncode, 0)

    @unittest.skipUnless(os.environ.get("TEST_FORTRAN"), "needs the Fortran library")
    def test_fortran_calls_have_the_programs_names_and_lines(self):
        program = self.folder / "stuck"
        built = jobs.run(jobs.PREFIX / "bin" / "mpifort", "-g", "-o", program,
                         Path(__file__).with_name("stuck.f90"), cwd=self.folder)
        self.assertEqual(built.returncode, 0, built.stderr)
        job = self.start("--stats", "-n", 2, program)
        self.await_stacks(job, r"(?s)  MPI_Barrier at stuck.f90:8\n.*the main program at stuck.f90"
                               r".*rank 1\n +heat::step at stuck.f90:8\n +MPI_Barrier\n")
        job.terminate()
        self.assertRegex(job.communicate(timeout=120)[1], r"MPI_Barrier\s+at\s+stuck.f90:8")

    def test_time_limit_shows_stacks_only_on_request(self):
        job = jobs.mpirun("--timeout", 1, "--get-stack-traces", "-n", 2, "sleep", 1000)
        self.skip_without_ptrace(job.stderr)
        self.assertEqual(job.returncode, 110)
        self.assertRegex(job.stderr, r"outermost call:\n  ranks? 0\S*\n    .*(sleep|ld-)")
        self.assertNotIn("Stacks", jobs.mpirun("--timeout", 1, "-n", 1, "sleep", 1000).stderr)

    @jobs.needs("gdb")
    def test_a_held_rank_waits_for_gdb(self):
        job = self.start("--debug", 1, "-n", 2, MISHAPS, "greet")
        pid = re.fullmatch(r"mpirun: rank 1 .* for a debugger: gdb -p (\d+)\n",
                           job.stderr.readline())[1]
        self.await_stacks(job, r"rank 1\n +main at .*\n +MPI_Init\n")
        seen = jobs.run(*GDB, "-p", pid, "-ex", "print rank", "-ex", "continue")
        self.skip_without_ptrace(seen.stderr)
        self.assertIn("$1 = 0\n", seen.stdout)  # it has yet to learn its rank
        self.assertIn(f"rank 1 is process {pid}\n", job.communicate(timeout=120)[0])
        self.assertEqual(job.returncode, 0)

    def test_ranks_to_hold_are_checked(self):
        for ranks, words in ("2-3", "but the last is 1"), ("-n", "takes ranks such as"):
            job = jobs.mpirun("-n", 2, "--debug", ranks, "true")
            self.assertEqual(job.returncode, 1)
            self.assertIn(words, job.stderr)

    @staticmethod
    def table_commands(size):
        commands = ['printf "state %d, size %d\\n", MPIR_debug_state, MPIR_proctable_size',
                    "whatis MPIR_i_am_starter + MPIR_partial_attach_ok"]
        commands += [f'printf "entry %s %s %d\\n", MPIR_proctable[{rank}].host_name, '
                     f"MPIR_proctable[{rank}].executable_name, MPIR_proctable[{rank}].pid"
                     for rank in range(size)]
        return [word for command in commands for word in ("-ex", command)]

    @jobs.needs("gdb")
    def test_a_tool_launches_the_job_through_mpir(self):
        witness = self.folder / "passed"
        seen = jobs.run(
            *GDB, "-ex", "break main", "-ex", "run", "-ex", "set var MPIR_being_debugged = 1",
            "-ex", "break MPIR_Breakpoint", "-ex", "continue", *self.table_commands(4),
            "-ex", f"shell sleep 1; ls {self.folder}", "-ex", "continue",
            "--args", jobs.MPIRUN, *TWO_HOSTS, MISHAPS, witness, "greet")
        self.skip_without_ptrace(seen.stderr)
        self.assertIn("state 1, size 4\ntype = int\n", seen.stdout)
        pids = dict(re.findall(r"rank (\d) is process (\d+)", seen.stdout))
        self.assertEqual(re.findall(r"entry (.*)", seen.stdout),
                         [f"{host} {MISHAPS} {pids[str(i)]}" for i, host in enumerate("aabb")])
        self.assertNotIn("passed\n", seen.stdout)
        self.assertTrue(witness.exists())
        self.assertIn("exited normally", seen.stdout)

    @jobs.needs("gdb")
    def test_a_tool_that_attaches_finds_the_program_behind_a_wrapper(self):
        job = self.start("-n", 1, "sh", "-c", f"{MISHAPS} linger; true")
        self.assertEqual(job.stdout.readline(), "ready\n")
        jobs.mpirun("--status", job.pid)  # so mpirun has dealt with all earlier news
        seen = jobs.run(*GDB, "-p", job.pid, *self.table_commands(1))
        self.skip_without_ptrace(seen.stderr)
        program, pid = re.search(r"state 1, size 1\n.*\nentry \S+ (.*) (\d+)", seen.stdout).groups()
        self.assertEqual((Path(program), Path(f"/proc/{pid}/exe").resolve()),
                         (MISHAPS.resolve(),) * 2)


unittest.main()
