"""One system call of a rank or of mpirun fails. The job gives the right answer or a clear error.

A traced job lists the calls, and strace then fails one in each further job. TEST_ROUNDS sets how
many are drawn for each victim, or is `all`; TEST_SEED sets the draw."""

import os
import random
import re
import subprocess
import tempfile
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jobs
from touring import DONE, LAYOUTS, TOUR, TourTest

TRANSFERS = "read write readv writev recvfrom recvmsg sendto sendmsg"
OPENERS = "openat socket socketpair accept4 pipe2 eventfd2 epoll_create1 signalfd4 memfd_create"
CALLS = {
    "ENOMEM": f"{TRANSFERS} {OPENERS} poll ppoll mmap mremap mprotect madvise clone clone3 bind "
              "epoll_ctl getsockname newfstatat fstat process_vm_readv process_vm_writev".split(),
    "EMFILE": OPENERS.split(),
    "EINTR": "sendto recvfrom poll ppoll epoll_wait epoll_pwait fallocate".split(),
}
LOADED = "prlimit64"  # the C library's first call once the loader is done
TRACED = ",".join({"?" + call for call in sum(CALLS.values(), [LOADED])})
# A signal interrupts only a call that sleeps. Of the sockets, only a rank's to mpirun blocks.
INTERRUPTIBLE = r"^(\w*poll\w*|fallocate)\(|^(sendto|recvfrom)\(\d+<UNIX(?!.*MSG_DONTWAIT)"
# The loading of plug-ins, hwloc's reading of the machine, and the program's own printing.
FOREIGN = r'\.so[.\d]*[>"]|ld\.so\.|[<"]/sys/|^write\(1<.*"done'
REPEAT_LIMIT = 150  # more calls of one name than this are polls, whose number is up to chance
CAUSES = {"ENOMEM": "memory", "EMFILE": "open files|descriptor"}


def is_fair(line, error):
    return not re.search(FOREIGN, line) and (error != "EINTR" or re.search(INTERRUPTIBLE, line))


def faults_of(trace):
    """Each way to fail a call of the trace: its name, which call of that name, and the error."""
    counts = Counter()
    for line in trace:
        call = line.partition("(")[0]
        counts[call] += 1
        yield from ((call, counts[call], error) for error, calls in CALLS.items()
                    if counts[LOADED] and call in calls and is_fair(line, error)
                    and counts[call] <= REPEAT_LIMIT)


@jobs.needs("strace")
class FailedCalls(TourTest):
    def setUp(self):
        super().setUp()
        if jobs.run("strace", "-e", "trace=none", "true").returncode:
            self.skipTest("the kernel refuses ptrace")

    def run_traced(self, layout, victim, *options):
        """The job's status, output and errors; and the victim's calls."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        strace = ["strace", "-yy", "-o", folder / "trace", "-e", "trace=" + TRACED, *options]
        launcher, first, second = (strace if victim == who else [] for who in ("mpirun", 0, 1))
        tour = [TOUR, folder / "file"]
        try:
            job = jobs.run(*launcher, jobs.MPIRUN, *LAYOUTS[layout], "-n", 1, *first, *tour,
                           ":", "-n", 1, *second, *tour, env={"TMPDIR": str(folder)}, timeout=60)
            outcome = job.returncode, job.stdout, job.stderr
        except subprocess.TimeoutExpired:
            outcome = None, "", "the job hangs"
        self.assertLessEqual({path.name for path in folder.iterdir()}, {"trace", "file"})
        return outcome, (folder / "trace").read_text().splitlines()

    def judge(self, error, outcome, trace):
        """Whether the fault struck. The number of calls varies a little from job to job."""
        struck = "".join(line for line in trace if line.endswith("(INJECTED)"))
        if struck and not is_fair(struck, error):
            return False
        status, _, errors = outcome
        story = "\n".join(["", struck, str(outcome), "The last calls:", *trace[-8:]])
        if error == "EINTR" or not struck or status == 0:
            self.assertTrue(outcome[:2] == DONE[:2], story)
        elif "error while loading shared libraries" not in errors:
            self.assertTrue(status and status > 0 and re.search(CAUSES[error], errors), story)
            self.assertFalse(re.search(r"SIG[A-Z]|\.[ch]:\d+: failed|eadlock", errors), story)
        return bool(struck)

    def sweep(self, layout, victim):
        def inject(fault):
            return self.run_traced(layout, victim, "--inject={}:when={}:error={}".format(*fault))

        outcome, trace = self.run_traced(layout, victim)
        self.assertEqual(outcome, DONE)
        faults, rounds = list(faults_of(trace)), os.environ.get("TEST_ROUNDS", "3")
        if rounds != "all":
            faults = random.Random(os.environ.get("TEST_SEED", "1")).sample(faults, int(rounds))
        struck = 0
        with ThreadPoolExecutor(4) as pool:
            for fault, result in zip(faults, pool.map(inject, faults)):
                with self.subTest(fault):
                    struck += self.judge(fault[2], *result)
        print(f"{self.id()}: {struck} of {len(faults)} faults struck and were handled", flush=True)

    @jobs.not_under_coverage("gcov complains when its own writes fail")
    def test_shortages_in_transfers_are_waited_out(self):
        # A rank's sendto and recvmsg also serve getifaddrs() early on, which does not try again.
        failures = {0: ["recvfrom,sendmsg:when=1+2", "sendto:when=20+2"],
                    "mpirun": ["write,sendmsg,recvmsg:when=1+2"]}
        for layout in LAYOUTS:
            for victim, calls in failures.items():
                with self.subTest(layout=layout, victim=victim):
                    options = [f"--inject={each}:error=ENOMEM" for each in calls]
                    outcome, trace = self.run_traced(layout, victim, *options)
                    self.assertEqual(outcome, DONE)
                    self.assertIn("(INJECTED)", "".join(trace))

    def test_rank_over_shared_memory(self):
        self.sweep("sm", 0)

    def test_first_rank_over_tcp(self):
        self.sweep("tcp", 0)

    def test_second_rank_over_tcp(self):
        self.sweep("tcp", 1)

    def test_mpirun_on_one_host(self):
        self.sweep("sm", "mpirun")

    def test_mpirun_on_two_hosts(self):
        self.sweep("tcp", "mpirun")


unittest.main()
