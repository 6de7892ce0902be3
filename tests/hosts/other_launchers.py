"""A Sluice program under MPICH's mpirun, which speaks PMI, and Open MPI's, which speaks PMIx."""

import unittest

import jobs
import sandbox
from launching import ACTOR, JobTest


class AnyLauncher:
    def launch(self, *arguments, wrapper=(), **options):
        return jobs.run(*self.launcher, "-n", 3, *wrapper, ACTOR, *arguments, **options)

    def test_one_job_and_a_child_that_runs_alone(self):
        job = self.launch("sum", f"'{ACTOR}' sum")
        self.assertEqual((job.returncode, job.stdout),
                         (0, "3 ranks on 1 hosts\n1 ranks on 1 hosts\n"), job.stderr)

    def test_ranks_in_separate_containers_share_memory(self):
        job = self.launch("sum", wrapper="unshare --user --map-root-user --pid --fork".split())
        self.assertEqual((job.stdout, job.stderr), ("3 ranks on 1 hosts\n", ""))

    def test_abort(self):
        self.assertEqual(self.launch("abort", 7).returncode, 7)


@jobs.needs("mpirun.mpich")
class Mpich(AnyLauncher, JobTest):
    launcher = ["mpirun.mpich"]

    def test_separate_networks_are_named_once(self):
        job = self.launch("nothing", wrapper=["unshare", "--net", "sh", "-c",
                                              'ip link set lo up; exec "$@"', "sh"])
        self.assertEqual(job.stderr.count("are on one host, but in separate network"), 1)


@jobs.needs("mpirun.openmpi")
@jobs.not_under_sanitizers("libpmix leaks")
class OpenMpi(AnyLauncher, JobTest):
    launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]

    def test_a_missing_pmix_library_is_named(self):
        job = self.launch("sum", env={"SLUICE_pmix_library": "libno-such.so"})
        self.assertEqual(job.stdout, "")
        self.assertIn("the launcher speaks PMIx, but libno-such.so", job.stderr)


sandbox.enter()  # these launchers listen on every interface
unittest.main()
