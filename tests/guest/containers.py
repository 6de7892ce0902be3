"""A job runs with no flag where a container has taken things away."""

import os
import unittest

import jobs
from outcome import JOB, JobTest

NAMESPACES = ["unshare", "--map-root-user", "--mount", "--uts", "--net"]


@jobs.needs("unshare", "mount", "hostname")
class Namespaces(JobTest):
    def setUp(self):
        if jobs.run(*NAMESPACES, "mount", "-t", "tmpfs", "none", "/dev/shm").returncode:
            self.skipTest("needs the right to make namespaces")

    def assert_runs_after(self, script, *wrapper):
        self.assert_done(jobs.run(*NAMESPACES, "sh", "-ec", script + '\nexec "$@"', "sh",
                                  jobs.MPIRUN, "-n", 2, *wrapper, JOB))

    def test_tiny_and_full_dev_shm(self):
        self.assert_runs_after("mount -t tmpfs -o size=4k none /dev/shm; echo >/dev/shm/full")

    def test_missing_dev_shm(self):
        self.assert_runs_after("""mount -t tmpfs none /dev/shm; touch /dev/shm/null
                                  mount --bind /dev/null /dev/shm/null; mount --rbind /dev/shm /dev
                                  test ! -e /dev/shm""")

    def test_no_network_and_a_host_name_that_does_not_resolve(self):
        self.assert_runs_after("hostname nowhere.invalid")

    def test_each_rank_in_its_own_pid_namespace(self):
        self.assert_runs_after("", "unshare", "--pid", "--fork", "--kill-child")

    def test_each_rank_in_its_own_network_namespace(self):
        self.assert_runs_after("", "unshare", "--net")


class Environment(JobTest):
    def test_unusable_temporary_and_home_folders(self):
        for folder in ["/nonexistent", "/proc", "/tmp/" + "long name " * 40, ""]:
            with self.subTest(folder):
                settings = dict.fromkeys(["TMPDIR", "HOME", "XDG_RUNTIME_DIR"], folder)
                self.assert_done(jobs.mpirun("-n", 2, JOB, env=settings))

    def test_empty_environment(self):
        self.assert_done(jobs.run("env", "-i", jobs.MPIRUN, "-n", 2, JOB))

    @unittest.skipUnless(os.geteuid() == 0, "every other test is unprivileged already")
    @jobs.not_under_coverage("that user cannot write the counts")
    def test_user_with_no_name(self):
        stranger = {"user": 54321, "group": 54321, "extra_groups": [], "cwd": "/"}
        if jobs.run("test", "-x", JOB, **stranger).returncode:
            self.skipTest("other users cannot reach the build folder")
        self.assert_done(jobs.mpirun("-n", 2, JOB, **stranger))


class SystemCalls(JobTest):
    def test_cross_process_copy_is_refused(self):
        for mode in ["copy-refused", "copy-refused-later", "undumpable", "old-kernel"]:
            for way in ["auto", "cma"]:
                with self.subTest(mode=mode, way=way):
                    self.assert_done(jobs.mpirun("--mca", "btl_sm_single_copy_mechanism", way,
                                                 "-n", 2, JOB, mode))

    def test_only_one_rank_is_confined(self):
        self.assert_done(jobs.mpirun("-n", 1, JOB, "old-kernel", ":", "-n", 2, JOB), 3)

    def test_the_parameter_keeps_a_fatal_filter_at_bay(self):
        self.assert_done(jobs.mpirun("--mca", "btl_sm_single_copy_mechanism", "none",
                                     "-n", 2, JOB, "copy-fatal"))


if __name__ == "__main__":
    unittest.main()
