"""The tree of agents, on simulated hosts: its shape, its faults, and whom it listens to."""

import os
import random
import signal
import socket
import subprocess
import time
import unittest
from resource import RLIMIT_MEMLOCK, RLIMIT_NOFILE, setrlimit

from launching import (ACTOR, SIMULATED, SIMULATED_SSH, JobTest, await_true, is_being_born,
                       processes_named, read_process, state_of)

PATIENCE_S = 4
IMPATIENT = ["--mca", "plm_timeout", PATIENCE_S]
NO_GRACE = ["--mca", "odls_base_sigkill_timeout", 0]


def agent_of(host):
    """In a batch job the agent forks a witness of signals, which at first has the same name."""
    agent, = (pid for pid in processes_named("mpirun")
              if f"SIMULATED_HOST={host}" in read_process(pid, "environ")
              and not is_being_born(pid))
    return agent


class Agents(JobTest):
    flags = SIMULATED

    def through(self, script):
        """Flags that reach other hosts by a script, in which $SSH is the usual stand-in."""
        path = self.folder / "remote-shell"
        path.write_text(f"#!/bin/sh\nSSH='{SIMULATED_SSH}'\ncd '{self.folder}'\n{script}\n")
        path.chmod(0o755)
        return ["--mca", "plm_rsh_agent", path]

    def test_hosts_start_in_a_tree(self):
        flags = self.through('echo "$1 ${SIMULATED_HOST:-head}" >>starts; exec "$SSH" "$@"')
        hosts = ",".join(f"h{number}:2" for number in range(14))
        output = self.output_of(*flags, "--mca", "routed_radix", 2, "-H", hosts, ACTOR, "sum")
        self.assertEqual(output, "28 ranks on 14 hosts\n")
        parents = dict(map(str.split, (self.folder / "starts").read_text().splitlines()))

        def depth(host):
            return 0 if host == "head" else 1 + depth(parents[host])
        self.assertEqual(sorted(map(depth, parents)), [1] * 2 + [2] * 4 + [3] * 8)

    def bytes_at_the_head(self, *arguments):
        """What the head sends and receives in a job with two branches."""
        flags = self.through('[ -z "$SIMULATED_HOST" ] || exec "$SSH" "$@"\n'
                             'tee $1.down | "$SSH" "$@" | tee $1.up')
        job = self.mpirun(*flags, "--mca", "routed_radix", 2, "--mca", "plm_link_timeout", 9999,
                          *arguments, preexec_fn=lambda: setrlimit(RLIMIT_NOFILE, (200, 200)))
        return job, [sum(path.stat().st_size for path in self.folder.glob(pattern))
                     for pattern in ("*.down", "*.up")]

    def test_the_job_takes_the_same_bytes_for_a_million_ranks(self):
        """The agents get the job, and then refuse it for lack of descriptors."""
        for order in "slot", "node":
            sizes = []
            for ranks in 100, 250000:
                hosts = ",".join(f"{name}:{ranks}" for name in "abcd")
                job, (down, _) = self.bytes_at_the_head("-H", hosts, "--map-by", order, "true")
                self.assertRegex(job.stderr, f"{ranks} ranks on host . need")
                sizes.append(down)
            self.assertLess(sizes[1], sizes[0] + 200)

    def test_addresses_that_nobody_wants_do_not_reach_the_head(self):
        sizes = []
        for ranks in 2, 8:
            hosts = ",".join(f"{name}:{ranks}" for name in "abcd")
            # On a slow machine, the stall detector would ask mpirun about late ranks.
            job, (_, up) = self.bytes_at_the_head("--mca", "pml_stall_detection", 0, "-H", hosts,
                                                  ACTOR, "ring")
            self.assertEqual(job.returncode, 0, job.stderr)
            sizes.append(up)
        # Each of 24 more ranks adds its pid, for debuggers. An address's header alone has 24 bytes.
        self.assertLess(sizes[1], sizes[0] + 24 * 24)

    def test_the_gpus_and_folders_of_the_head_stay_there_unless_named(self):
        lines = self.lines_of("-H", "localhost,a", "-x", "TMP", "sh", "-c",
                              "echo $PMI_RANK $CUDA_VISIBLE_DEVICES $TMPDIR $TMP",
                              env={"CUDA_VISIBLE_DEVICES": "3", "TMPDIR": "/tmp/.", "TMP": "/t"})
        self.assertEqual(lines, ["0 3 /tmp/. /t", "1 /t"])

    def test_soft_limits_rise_to_the_hard_ones(self):
        def lower():
            setrlimit(RLIMIT_NOFILE, (100, 900))
            setrlimit(RLIMIT_MEMLOCK, (0, 32 << 10))
        self.assertEqual(self.lines_of("-H", "localhost,a", "sh", "-c",
                                       "echo $(ulimit -Sn) $(ulimit -Sl)", preexec_fn=lower),
                         ["900 32"] * 2)

    def test_a_talkative_login_does_no_harm(self):
        flags = self.through('printf "Welcome!\\nno newline"; echo quota >&2; exec "$SSH" "$@"')
        self.assertEqual(self.output_of(*flags, "-H", "a,b", ACTOR, "sum"), "2 ranks on 2 hosts\n")

    def test_a_failed_login_deep_in_the_tree_is_quoted(self):
        flags = self.through('[ "$1" != c ] || { echo go away >&2; exit 255; }; exec "$SSH" "$@"')
        job = self.mpirun(*flags, "--mca", "routed_radix", 1, "-H", "a,b,c,d", "echo", "ran")
        self.assertEqual((job.returncode, job.stdout), (1, ""))
        self.assertRegex(job.stderr, "^mpirun: cannot start on host c: .*status 255:\ngo away\n$")

    def test_no_remote_shell(self):
        self.assert_refused("cannot run no-such: .*plm_rsh_agent", "--mca", "plm_rsh_agent",
                            "no-such", "-H", "a", "true")

    def test_sluice_is_missing_there(self):
        job = self.mpirun("--prefix", "/no/such", "-H", "a", "true")
        self.assertRegex(job.stderr, "cannot start on host a: (.|\n)*/no/such/bin/mpirun")
        self.assertIn("--prefix", job.stderr)

    def test_another_version_is_refused(self):
        flags = self.through('"$SSH" "$@" | sed -u "s/^sluice-agent [^ ]*/sluice-agent 99.0-1/"')
        self.assert_refused("host a: it has Sluice 99.0-1, but mpirun", *flags, "-H", "a", "true")

    def test_what_is_sealed_is_on_no_wire_and_no_command_line(self):
        """The job's key travels in one sealed box with the environment."""
        flags = self.through('echo "$@" >line; tee wire | "$SSH" "$@"')
        output = self.output_of(*flags, "-H", "a", "printenv", "WORD", env={"WORD": "plugh"})
        self.assertEqual(output, "plugh\n")
        self.assertIn(b"printenv", (self.folder / "wire").read_bytes())
        for name in "line", "wire":
            self.assertNotIn(b"plugh", (self.folder / name).read_bytes())

    def test_garbage_and_a_wrong_token_neither_join_nor_disturb(self):
        job = self.start("-n", 2, "sh", "-c", '[ $OMPI_COMM_WORLD_RANK = 1 ] || '
                         '{ echo "$SLUICE_LAUNCHER"; read go; }; exec "$0" sum', ACTOR)
        *identity, token, listener = job.stdout.readline().split()
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stranger:
            for size in 0, 1, 76, 5000:
                stranger.sendto(random.Random(size).randbytes(size), "\0" + listener)
        variable = " ".join([*identity, "0" * len(token), listener])
        impostor = subprocess.run([ACTOR, "sum"], env=os.environ | {"SLUICE_LAUNCHER": variable},
                                  capture_output=True, text=True, timeout=60, check=False)
        self.assertIn("turned this rank away", impostor.stderr)
        self.assertEqual(job.communicate("\n"), ("2 ranks on 1 hosts\n", ""))

    def test_a_deadlock_across_hosts_is_reported(self):
        job = self.mpirun("-H", "a:2,b", ACTOR, "deadlock")
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("cycle: rank 0 -> 1 -> 2 -> 0", job.stderr)

    def test_a_remote_command_with_no_shell(self):
        flags = self.through('shift; exec "$@"')
        self.assertEqual(self.output_of(*flags, "-H", "a,b", ACTOR, "sum"), "2 ranks on 2 hosts\n")

    def test_a_remote_command_that_passes_no_input(self):
        """Like the script around `kubectl exec` that Kubeflow's MPI operator gives mpirun."""
        flags = self.through('shift; exec sh -c "$*" </dev/null')
        self.assertEqual(self.output_of(*flags, "--mca", "routed_radix", 1, "-H", "a,b", "sh", "-c",
                                        'cat; exec "$0" sum', ACTOR, input="in\n"),
                         "in\n2 ranks on 2 hosts\n")

    def test_a_signal_to_one_agent_lets_all_ranks_save(self):
        job = self.start_checkpointer(*NO_GRACE, "-H", "localhost,a,b")
        os.kill(agent_of("b"), signal.SIGTERM)
        self.finish_checkpoint(job, 3)

    def test_in_a_batch_job_ranks_save_even_if_the_signal_kills_their_link(self):
        flags = self.through('env --default-signal=TERM cat | "$SSH" "$@"')
        job = self.start_checkpointer(*flags, *NO_GRACE, "-H", "a",
                                      env=os.environ | {"LSB_JOBID": "1"})
        for pid in agent_of("a"), *processes_named("cat"):
            os.kill(pid, signal.SIGTERM)
        await_true((self.folder / "go.told.0").exists, "the signal")
        time.sleep(1)
        self.assertEqual(len(processes_named("actor")), 1)
        (self.folder / "go").touch()
        self.assertEqual(job.wait(60), 128 + signal.SIGTERM)

    def test_a_slow_start_and_a_stopped_agent_or_mpirun_end_nothing(self):
        """The three jobs run side by side, so that the wait is paid once."""
        flags = ["--mca", "plm_link_timeout", PATIENCE_S]
        stopped = self.start_ready(*flags, "-H", "a", ACTOR, "wait")
        stopped.send_signal(signal.SIGSTOP)
        quiet = self.start_ready(*flags, "-H", "b", ACTOR, "wait")
        os.kill(agent_of("b"), signal.SIGSTOP)
        slow = self.start(*flags, *self.through('until [ -e go ]; do sleep 0.1; done; "$SSH" "$@"'),
                          "-H", "c", "echo", "ran")
        self.assertRegex(slow.stderr.readline(), "no word from host c .* slow to start")
        self.assertRegex(quiet.stderr.readline(), "no word from host b .* only be stopped")
        (self.folder / "go").touch()
        self.assertEqual((slow.wait(60), slow.stdout.read()), (0, "ran\n"))
        os.kill(agent_of("b"), signal.SIGCONT)
        stopped.send_signal(signal.SIGCONT)
        self.assertEqual(len(processes_named("actor")), 2)
        for job in stopped, quiet:
            job.terminate()
            self.assertEqual(job.wait(60), 128 + signal.SIGTERM, job.stderr.read())

    def test_with_plm_timeout_only_a_silent_host_is_a_fault(self):
        """The three jobs run side by side, so that the wait is paid once."""
        flags = [*IMPATIENT, "--mca", "routed_radix", 1, "-H", "a,b,c", ACTOR, "wait"]
        with_stopped_ranks = self.start_ready(*flags)
        for pid in processes_named("actor"):
            os.kill(pid, signal.SIGSTOP)
        suspended = self.start_ready(*flags)
        suspended.send_signal(signal.SIGTSTP)
        await_true(lambda: state_of(suspended.pid) == "T", "mpirun to stop")

        others = set(processes_named("mpirun"))
        silent = self.start_ready(*flags)
        agent, = (pid for pid in set(processes_named("mpirun")) - others
                  if "SIMULATED_HOST=b" in read_process(pid, "environ"))
        os.kill(agent, signal.SIGSTOP)
        self.assertRegex(silent.stderr.readline(), f"lost host b: no word .* {PATIENCE_S} s")
        time.sleep(PATIENCE_S / 4)  # silence is counted in quarters
        self.assertEqual(silent.wait(60), 1)

        suspended.send_signal(signal.SIGCONT)
        for job in with_stopped_ranks, suspended:
            await_true(lambda: state_of(job.pid) != "T", "mpirun to go on")
            self.assertIn("MPI", self.output_of("--status", job.pid))
            job.terminate()
            self.assertEqual(job.wait(60), 128 + signal.SIGTERM, job.stderr.read())


unittest.main()
