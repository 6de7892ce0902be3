"""A job that runs out of memory or descriptors names the resource. It never crashes or hangs."""

import unittest
from concurrent.futures import ThreadPoolExecutor

import jobs
from outcome import JOB, JobTest

BATCH = 8


class Exhaustion(JobTest):
    def sweep(self, option, limits, pattern, whole_job):
        """Under each limit the job either works or names the resource; it works under the last."""
        for limit in limits:
            limited = ["sh", "-c", f'ulimit {option} {limit}; exec "$@"', "sh"]
            job = (jobs.run(*limited, jobs.MPIRUN, "-n", 2, JOB) if whole_job
                   else jobs.mpirun("-n", 2, *limited, JOB))
            if job.returncode == 0:
                return self.assert_done(job)
            with self.subTest(limit):
                self.assertRegex(job.stderr, pattern + "|error while loading shared libraries")
                self.assertNotRegex(job.stderr, "SIG[A-Z]|signal")
        return self.fail(job.stderr)

    def test_few_descriptors_for_a_rank(self):
        self.sweep("-n", range(4, 64), "open files|descriptor", whole_job=False)

    def test_few_descriptors_for_the_launcher(self):
        self.sweep("-n", range(4, 64), "open files|descriptor", whole_job=True)

    def test_descriptors_run_out_after_the_start(self):
        job = jobs.mpirun("-n", 2, JOB, "no-descriptors")
        if job.returncode:
            self.assertRegex(job.stderr, "open files|descriptor")
        else:
            self.assert_done(job)

    def test_little_address_space(self):
        limits = [int(4000 * 1.3 ** step) for step in range(24)]
        self.sweep("-v", limits, "memory", whole_job=False)

    def refuse_allocation(self, number):
        tour, preload = self.tour(), f"LD_PRELOAD={jobs.PROGRAMS}/libfailing_malloc.so"
        return jobs.mpirun("-n", 1, "env", preload, f"FAILING_REQUEST={number}", *tour,
                           ":", "-n", 1, *tour)

    @jobs.not_under_coverage("gcov does not survive a failed allocation")
    def test_each_allocation_fails_in_turn(self):
        outcomes = []
        with ThreadPoolExecutor(BATCH) as pool:
            while not outcomes or "refused" in outcomes[-1].stdout:
                first = len(outcomes) + 1
                outcomes += pool.map(self.refuse_allocation, range(first, first + BATCH))
        self.assertGreater(len(outcomes), 50)
        self.assert_done(outcomes[-1])
        for number, job in enumerate(outcomes, 1):
            with self.subTest(number):
                self.assertNotRegex(job.stderr, "SIG[A-Z]|signal|failed: |eadlock")
                if job.returncode:
                    self.assertRegex(job.stderr, "sluice: .*memory")


if __name__ == "__main__":
    unittest.main()
