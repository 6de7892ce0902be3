"""Kills a rank, an agent or mpirun at a random moment, from the first instant of start-up on.

TEST_ROUNDS sets the number of jobs, and TEST_SEED the choices."""

import contextlib
import os
import random
import signal
import time
import unittest

from launching import ACTOR, SIMULATED, JobTest, await_true, has_started, processes_named

LAYOUTS = [
    ["-n", 3],
    [*SIMULATED, "-H", "localhost,a:2"],
    [*SIMULATED, "--mca", "routed_radix", 1, "-H", "a,b,c"],
]
CAUSES = {"actor": r"host \S+ was killed by signal 9", "mpirun": "(lost|start on) host [abc]: "}


def reap_orphans():
    """This process inherits them, and each zombie would slow every later search for a victim."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


class RandomKills(JobTest):
    def kill_one(self, chance):
        layout, kind = chance.choice(LAYOUTS), chance.choice(["actor", "mpirun"])
        job = self.start(*layout, ACTOR, "churn")
        if chance.random() < 0.3:
            job.stdout.readline()
        time.sleep(chance.random() ** 2 * 0.03)
        victim = chance.choice(await_true(
            lambda: [pid for pid in processes_named(kind) if has_started(pid, kind)], "a victim"))
        os.kill(victim, signal.SIGKILL)
        errors = job.communicate(timeout=60)[1]
        self.assertNotEqual(job.returncode, 0)
        if victim != job.pid:
            self.assertGreater(job.returncode, 0, errors)
            self.assertRegex(errors, CAUSES[kind])
        self.assert_nothing_left()
        reap_orphans()

    def test_nothing_is_left(self):
        chance = random.Random(os.environ.get("TEST_SEED", "1"))
        for number in range(int(os.environ.get("TEST_ROUNDS", "20"))):
            with self.subTest(number):
                self.kill_one(chance)


unittest.main()
