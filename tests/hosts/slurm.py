"""A private Slurm with two nodes: srun by both kinds of PMI, and mpirun inside an allocation."""

import os
import shutil
import signal
import socket
import subprocess
import unittest

import jobs
import sandbox
from compilers import TESTS, build
from launching import ACTOR, JobTest, await_true, processes_named
from sandbox import FOLDER

CONFIGURATION = f"""
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={FOLDER}/munge.socket
StateSaveLocation={FOLDER}/state
SlurmdSpoolDir={FOLDER}/%n
SlurmctldPidFile={FOLDER}/slurmctld.pid
SlurmdPidFile={FOLDER}/%n.pid
TmpFS={FOLDER}/%n
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[6821-6822] CPUs=64
PartitionName=test Nodes=ALL Default=YES
"""
TWO_BY_TWO = ["--nodes=2", "--ntasks-per-node=2", "--quiet"]


def set_up_slurm():
    os.environ["SLURM_CONF"] = str(FOLDER / "slurm.conf")
    (FOLDER / "slurm.conf").write_text(CONFIGURATION)
    # Slurm resolves names only on a host with an address besides 127.0.0.1.
    sandbox.shell(f"""cd {FOLDER}; mkdir state n1 n2; ip address add 198.51.100.1/32 dev lo
                      mungekey --create --keyfile=munge.key""")
    sandbox.start_daemon(f"""exec munged --foreground --socket={FOLDER}/munge.socket \\
        --key-file={FOLDER}/munge.key --pid-file={FOLDER}/munge.pid --seed-file={FOLDER}/seed""")
    await_true((FOLDER / "munge.socket").exists, "munged")
    for command in "slurmctld -D", "slurmd -D -N n1", "slurmd -D -N n2":
        sandbox.start_daemon("exec " + command)
    await_true(lambda: jobs.run("sinfo", "-h", "-o", "%D %t").stdout == "2 idle\n", "Slurm's nodes")


class Slurm(JobTest):
    def assert_runs(self, *command):
        job = jobs.run(*command, ACTOR, "sum")
        self.assertEqual((job.returncode, job.stdout), (0, "4 ranks on 2 hosts\n"), job.stderr)

    def test_pmi2(self):
        self.assert_runs("srun", *TWO_BY_TWO, "--mpi=pmi2")

    @jobs.not_under_sanitizers("libpmix leaks")
    def test_pmix(self):
        listed = jobs.run("srun", "--mpi=list")
        if "pmix_v" not in listed.stdout + listed.stderr:
            self.skipTest("this Slurm has no PMIx")
        self.assert_runs("srun", *TWO_BY_TWO, "--mpi=pmix")
        job = jobs.run("srun", "--nodes=2", "--ntasks=5", "--mpi=pmix", ACTOR, "nothing",
                       env={"PMIX_MCA_pmix_client_base_verbose": "2"})
        self.assertIn("sluice.holds", job.stderr)
        self.assertNotIn("sluice.map", job.stderr)  # which rank 0 makes if Slurm's is of no use

    @jobs.needs("modulecmd")
    def test_plain_srun_after_module_load(self):
        script = """eval "$(modulecmd sh load sluice)"; SLUICE_profile_stats=1 srun "$@" """
        program = build("openmpi", "mpicc", TESTS / "abi" / "tour.c")
        job = jobs.run("sh", "-c", script, "sh", "--nodes=2", "--ntasks=3", program,
                       cwd=self.folder, env={"MODULEPATH": f"{jobs.PREFIX}/share/modulefiles"})
        self.assertEqual((job.returncode, job.stdout), (0, "3 ranks on Sluice\n"), job.stderr)
        self.assertRegex(job.stderr, "3 ranks on 2 hosts")

    def test_no_pmi_is_an_error(self):
        job = jobs.run("srun", *TWO_BY_TWO, "--mpi=none", ACTOR, "sum")
        self.assertEqual(job.stdout, "")
        self.assertIn("srun --mpi=pmi2", job.stderr)

    def test_abort_ends_the_step(self):
        job = jobs.run("srun", *TWO_BY_TWO, "--mpi=pmi2", ACTOR, "abort", 7)
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("MPI_Abort", job.stderr)

    def test_mpirun_in_an_allocation(self):
        self.assert_runs("salloc", *TWO_BY_TWO, jobs.MPIRUN)
        self.assert_runs("salloc", *TWO_BY_TWO, jobs.MPIRUN, "--mca", "routed_radix", 1)

    def batch_output(self, script):
        jobs.run("sbatch", *TWO_BY_TWO, "--output=out", "--wrap", script, cwd=self.folder)
        await_true(lambda: not jobs.run("squeue", "-h").stdout, "the batch job")
        return (self.folder / "out").read_text().splitlines()

    def test_one_step_has_all_agents_and_the_head_keeps_its_gpus_and_folders(self):
        """The second job needs the shapes of the hosts first, and the third needs no step."""
        show = ("sh -c 'echo $0 $SLURMD_NODENAME ${SLURM_STEP_ID:-none} ${CUDA_VISIBLE_DEVICES:--} "
                "${TMP:--} $SLURM_GPUS'")
        lines = self.batch_output(f"""export CUDA_VISIBLE_DEVICES=3 TMP=/head SLURM_GPUS=8
            '{jobs.MPIRUN}' -N 1 --mca routed_radix 1 {show} plain
            '{jobs.MPIRUN}' --map-by ppr:1:socket -H n2,localhost -n 2 {show} shaped
            '{jobs.MPIRUN}' -n 1 {show} local""")
        self.assertEqual(sorted(lines), ["local n1 none 3 /head 8",
                                         "plain n1 0 3 /head 8", "plain n2 0 - - 8",
                                         "shaped n1 1 3 /head 8", "shaped n2 1 - - 8"])

    def test_an_agent_that_cannot_start_is_quoted(self):
        job = jobs.run("salloc", *TWO_BY_TWO, jobs.MPIRUN, "--prefix", "/no/such", "true")
        self.assertRegex(job.stderr, "cannot start on host n1 and 1 more: srun(.|\n)*/no/such/bin")

    def test_a_killed_agent_is_named(self):
        job = jobs.run("salloc", *TWO_BY_TWO, jobs.MPIRUN, "-N", 1, "sh", "-c",
                       "[ $SLURMD_NODENAME = n1 ] || kill -9 $PPID; exec sleep 99")
        self.assertRegex(job.stderr, "lost host n.*its agent has gone")
        self.assertIn("n2", job.stderr)
        self.assertEqual(job.returncode, 1)

    def test_only_plm_start_timeout_limits_a_slow_node(self):
        """The node n2 runs a prolog that outlasts both limits."""
        prolog = self.folder / "prolog"
        prolog.write_text("#!/bin/sh\n[ $SLURMD_NODENAME = n1 ] || exec sleep 9\n")
        prolog.chmod(0o755)
        job = jobs.run("salloc", *TWO_BY_TWO, jobs.MPIRUN, "--mca", "plm_timeout", 1, "--mca",
                       "plm_start_timeout", 2, "--mca", "plm_slurm_args", f"--task-prolog={prolog}",
                       "true")
        self.assertRegex(job.stderr, r"cannot start on host n.* 2 s \(plm_start_timeout\)")

    def test_a_waiting_agent_takes_no_call_without_the_key(self):
        agent = subprocess.Popen([jobs.MPIRUN, "--step-agent", "09" + "00" * 31], text=True,
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        agent.stdout.readline()
        port = int(agent.stdout.readline().split(",")[1])
        with socket.create_connection(("127.0.0.1", port)) as call:
            call.sendall(bytes(32))
            self.assertEqual(call.recv(99), b"")
        self.assertEqual((agent.communicate(), agent.returncode), (("", None), 0))

    def test_settings_for_the_streams_of_srun_do_not_reach_agents(self):
        self.assert_runs("salloc", *TWO_BY_TWO, "env", "SLURM_LABELIO=1", "SLURM_STDINMODE=none",
                         "SLURM_STDOUTMODE=none", "SLURM_UNBUFFEREDIO=1", jobs.MPIRUN)

    def test_an_agent_has_the_cpus_of_all_tasks_and_ranks_keep_the_settings(self):
        for setting in "SRUN_CPUS_PER_TASK", "SLURM_EXACT", "SLURM_EXCLUSIVE":
            with self.subTest(setting):
                job = jobs.run("salloc", *TWO_BY_TWO, "--cpus-per-task=3", "env", f"{setting}=3",
                               jobs.MPIRUN, "-H", "n2:1", "printenv", "SLURM_CPUS_ON_NODE", setting)
                self.assertEqual(job.stdout.split(), ["6", "3"], job.stderr)

    def test_mpirun_in_a_batch_script(self):
        self.assertEqual(self.batch_output(f"'{jobs.MPIRUN}' '{ACTOR}' sum"),
                         ["4 ranks on 2 hosts"])

    def start_in_allocation(self):
        """salloc passes on mpirun's streams and status."""
        self.addCleanup(await_true, lambda: not jobs.run("squeue", "-h").stdout, "the job to end")
        job = subprocess.Popen(["salloc", *TWO_BY_TWO, jobs.MPIRUN, "--mca", "routed_radix", "1",
                                "--mca", "odls_base_sigkill_timeout", "0", ACTOR, "checkpoint",
                                self.folder / "go"], text=True, stdin=subprocess.DEVNULL,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.assertEqual(job.stdout.readline(), "ready\n")
        return job

    def test_a_checkpoint_when_slurm_signals_the_steps(self):
        job = self.start_in_allocation()
        jobs.run("scancel", "--signal=TERM", jobs.run("squeue", "-ho", "%i", "-tR").stdout.strip())
        self.finish_checkpoint(job, 4)

    def test_a_checkpoint_when_the_signal_reaches_srun(self):
        job = self.start_in_allocation()
        for pid in processes_named("srun") + processes_named("mpirun"):
            os.kill(pid, signal.SIGTERM)
        self.finish_checkpoint(job, 4)

    def test_srun_ends_by_itself_and_its_guard_does_not_reach_the_ranks(self):
        wrapper = self.folder / "srun"
        wrapper.write_text(f'#!/bin/sh\n{shutil.which("srun")} "$@"\necho $? >"$0.status"\n')
        wrapper.chmod(0o755)
        job = jobs.run("salloc", *TWO_BY_TWO, jobs.MPIRUN, "-n", 1, "printenv", "LD_PRELOAD",
                       env={"PATH": f"{self.folder}:{os.environ['PATH']}"})
        self.assertEqual((job.stdout, (self.folder / "srun.status").read_text()), ("", "0\n"))

    def test_input_and_status_cross_srun(self):
        data = bytes(range(256)) * 1000
        job = jobs.run("salloc", *TWO_BY_TWO, jobs.MPIRUN, "-H", "n2:1", "sh", "-c",
                       "echo $SLURMD_NODENAME; cat; exit 3", input=data, text=False)
        self.assertEqual(job.returncode, 3, job.stderr)
        self.assertTrue(job.stdout == b"n2\n" + data)


sandbox.enter("munged", "slurmctld", "slurmd", "srun")
set_up_slurm()
unittest.main()
