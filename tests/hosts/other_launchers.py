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

    def test_rank_0_does_not_make_the_map(self):
        log = jobs.run(*self.launcher, "-verbose", "-n", 3, ACTOR, "nothing").stdout
        self.assertIn("sluice-0-holds", log)
        self.assertNotIn("sluice-0-map", log)

    def test_separate_networks_are_named_once(self):
        job = self.launch("nothing", wrapper=["unshare", "--net", "sh", "-c",
                                              'ip link set lo up; exec "$@"', "sh"])
        self.assertEqual(job.stderr.count("are on one host, but in separate network"), 1)


@jobs.needs("mpirun.openmpi")
@jobs.not_under_sanitizers("libpmix leaks")
class OpenMpi(AnyLauncher, JobTest):
    launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]

    def test_rank_0_does_not_make_the_map(self):
        log = self.launch("nothing", env={"PMIX_MCA_pmix_client_base_verbose": "2"}).stderr
        self.assertIn("sluice.holds", log)
        self.assertNotIn("sluice.map", log)

    def test_several_hosts_of_which_each_knows_only_its_own_ranks(self):
        sandbox.shell("""ip link add name near type veth peer name far; ip link set far up
                         ip address add 198.51.100.9/24 dev near; ip link set near up""")
        self.addCleanup(sandbox.shell, "ip link delete near")
        shell = self.folder / "shell"
        shell.write_text('#!/bin/sh\nhost=$1; shift; exec unshare --uts sh -c "hostname $host; $*"')
        shell.chmod(0o755)
        for hosts, order, is_regular in [("a:2,b:2", "slot", True), ("a:2,b:2", "node", True),
                                         ("a:1,b:3", "slot", False)]:
            job = jobs.run(*self.launcher, "--mca", "plm_rsh_agent", shell, "--bind-to", "none",
                           "-x", "PMIX_MCA_pmix_client_base_verbose=2", "-H", hosts, "--map-by",
                           order, ACTOR, "sum")
            self.assertEqual(job.stdout, "4 ranks on 2 hosts\n", job.stderr[-2000:])
            self.assertEqual("sluice.map" not in job.stderr, is_regular)

    def test_a_missing_pmix_library_is_named(self):
        job = self.launch("sum", env={"SLUICE_pmix_library": "libno-such.so"})
        self.assertEqual(job.stdout, "")
        self.assertIn("the launcher speaks PMIx, but libno-such.so", job.stderr)


sandbox.enter()  # these launchers listen on every interface
unittest.main()
