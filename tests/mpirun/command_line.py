"""mpirun's flags, the ranks' environment, and what is refused before anything starts."""

import os
import resource
import unittest
from pathlib import Path

import jobs
from launching import ACTOR, JobTest

SOURCE = Path(__file__).resolve().parents[2]


class Flags(JobTest):
    def test_every_spelling_of_the_count(self):
        for words in ("-n 3", "-np 3", "--np 3", "-c 3", "--n=3", "-N 3", "-ppn 3", "-n3",
                      "\u2013np 3", "\u2014np=3", "-\u2013n 3"):
            self.assertEqual(self.output_of(*words.split(), "echo", "x"), "x\n" * 3, words)

    def test_ranks_know_who_they_are(self):
        script = "echo " + " ".join("$OMPI_COMM_WORLD_" + name
                                    for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
        self.assertEqual(self.lines_of("-n", 2, "sh", "-c", script), ["0 2 0 2", "1 2 1 2"])

    def test_programs_joined_by_colons(self):
        show = ["sh", "-c", "echo $OMPI_COMM_WORLD_RANK $A $B $C $(pwd)"]
        lines = self.lines_of("-x", "A=a", "-env", "B", "b", "-n", 1, "--wdir", "/", *show, ":",
                              "-n", 2, "-genv", "C=c", *show, cwd=self.folder, env={"B": ""})
        self.assertEqual(lines, ["0 a b c /", f"1 a c {self.folder}", f"2 a c {self.folder}"])
        self.assertEqual(self.output_of("-n", 1, ACTOR, "sum", ":", "-n", 2, ACTOR, "sum"),
                         "3 ranks on 1 hosts\n")

    def test_programs_from_a_file(self):
        path = self.folder / "apps"
        path.write_bytes(b"# two programs\r\n-n 1 echo a\r\n\r\n\t-np 2 echo b  # more\r\n")
        for flag in ("--app", "-configfile"):
            self.assertEqual(self.lines_of("-l", flag, path), ["[0] a", "[1] b", "[2] b"])

    def test_a_file_of_programs_is_read_as_a_host_file_is(self):
        path = self.folder / "apps"
        path.write_bytes(b"-n 1 echo a\r-n 1 echo b\r")
        self.assertEqual(self.lines_of("--app", path), ["a", "b"])
        path.write_text("-n 1 echo a\n", encoding="utf-16")
        self.assert_refused("line 1: it is not plain text", "--app", path)

    def test_a_pasted_file_of_programs(self):
        path = self.folder / "apps"
        path.write_text("\ufeff-genv A 1\n\u2013n\u00a01 printenv A :\n"
                        "\u2014tag\u2013output -n 1 echo 1\u20132 /*\n")
        self.assertEqual(self.lines_of("-configfile", path),
                         ["[1,0]<stdout>:1", "[1,1]<stdout>:1\u20132 /*"])

    def test_variables_are_set_extended_and_unset(self):
        env = {"A": "a", "B1": "b", "B2": "b", "C": "c"}
        for words, expected in [
            ("--unset-env B*", "a---c"), ("-genvexcl A,B2", "-b--c"),
            ("-envexcl C -env C d", "a-b-b-d"),
            ("--prepend-env A[+] x --append-env A y --append-env D z", "x+a:y-b-b-cz"),
            ("--mca mca_base_env_list A=1;2+C=3 --mca mca_base_env_list_delimiter +", "1;2-b-b-3"),
        ]:
            output = self.output_of(*words.split(), "-n", 1, "sh", "-c", 'echo "$A-$B1-$B2-$C$D"',
                                    env=env)
            self.assertEqual(output, expected + "\n", words)

    def test_tune_files_add_to_the_usual_ones(self):
        (self.folder / ".openmpi").mkdir()
        (self.folder / ".openmpi/mca-params.conf").write_text("-x A=usual -x B=usual\nbtl = self\n")
        (self.folder / "one").write_text('-x B="o n e" -x b= --mca pml ob1 -x C=one # more\n')
        (self.folder / "two").write_text("-x B=two -x D=two\n")
        output = self.output_of("--tune", "one", "--tune", "two", "-x", "C=flag", "-n", 1,
                                "sh", "-c", 'echo "$A,$B,${b-unset},$C,$D,$SLUICE_btl,$SLUICE_pml"',
                                cwd=self.folder, env={"HOME": str(self.folder)})
        self.assertEqual(output, "usual,o n e,,flag,two,self,ob1\n")

    def test_flags_that_set_parameters(self):
        for words, name, expected in [
            ("-disable-auto-cleanup", "orte_abort_on_non_zero_status", "0"),
            ("--runtime-options error-nonzero-status=false", "orte_abort_on_non_zero_status", "0"),
            ("--enable-recovery --disable-recovery", "orte_abort_on_non_zero_status", "1"),
            ("-bootstrap blaunch", "plm", "lsf"),
            ("-genv HYDRA_LAUNCHER_EXTRA_ARGS -4", "plm_rsh_args", "-4"),
            ("-genv I_MPI_HYDRA_IFACE ib0 -iface lo", "btl_tcp_if_include", "lo"),
            ("--stream-buffering 2", "iof_use_terminal", "0"),
        ]:
            self.assertEqual(self.output_of(*words.split(), "-n", 1, "printenv", "SLUICE_" + name),
                             expected + "\n", words)

    def test_folders_and_wrappers(self):
        self.assertEqual(self.lines_of("-gwdir", "/", "--exec-agent", "env A=1", "-n", 1, "pwd",
                                       ":", "-n", 1, "--wdir", "/dev", "sh", "-c", "echo $A$PWD"),
                         ["/", "1/dev"])

    def test_all_that_is_ignored_is_named_in_one_note(self):
        job = self.mpirun("-genvnone", "--mca", "coll", "^hcoll", "--map-by", "core", "-n", 1,
                          "true", ":", "--map-by", "slot", "-n", 1, "true",
                          env={"I_MPI_BIND_NUMA": "0"})
        self.assertEqual((job.returncode, job.stderr.count("\n")), (0, 1))
        for name in "-genvnone", "coll", "slot replaces core", "I_MPI_BIND_NUMA":
            self.assertIn(name, job.stderr)

    def test_a_file_of_programs_cannot_name_another(self):
        (self.folder / "inner").write_text("-n 1 echo b\n")
        (self.folder / "outer").write_text("--app inner\n")
        self.assert_refused("outer cannot name a file", "--app", "outer", cwd=self.folder)

    def test_directives_for_output(self):
        output = self.output_of("--output", "dir=stage", "-n", 1, "echo", "a", cwd=self.folder)
        self.assertEqual(output, "a\n")
        self.assertEqual((self.folder / "stage/1/rank.0/stdout").read_text(), "a\n")
        self.assertRegex(self.output_of("--output", "TAG,timestamp,merge-stderr-to-stdout", "-n", 1,
                                        "sh", "-c", "echo a >&2"),
                         r"^\w{3} \w{3} .* \d{4}\[1,0\]<stdout>:a\n$")

    def test_flags_that_are_rarely_used(self):
        script = self.folder / "show"
        script.write_text("echo $PPID $OMPI_UNIVERSE_SIZE $A")
        script.chmod(0o755)
        words = self.output_of("--report-pid", "-", "-usize", 9, "-genvlist", "A,UNSET", "--path",
                               self.folder, "-n", 1, "show", env={"A": "a"}).split()
        self.assertEqual(words[1:], [words[0], "9", "a"])

    def test_a_program_in_the_working_directory(self):
        script = self.folder / "no interpreter"
        script.write_text("echo ran")
        script.chmod(0o755)
        self.assertEqual(self.output_of("-n", 1, script.name, cwd=self.folder), "ran\n")

    def test_parameters_reach_the_ranks(self):
        output = self.output_of("-n", 1, "--mca", "btl_vader_eager_limit", "12k",
                                jobs.PREFIX / "bin" / "sluice_info", "--param", "sm_eager",
                                env={"OMPI_MCA_btl_sm_eager_limit": "8k"})
        self.assertIn("12k", output)

    def test_job_scripts_for_open_mpi_get_one_note_at_most(self):
        for words, notes in [
            ("--allow-run-as-root --oversubscribe --bind-to none --map-by :OVERSUBSCRIBE", 0),
            ("--mca btl self,vader --mca pml ob1 --mca mpi_leave_pinned 1", 0),
            ("--mca btl ^openib --mca mpi_yield_when_idle 1 --use-hwthread-cpus", 0),
            ("--mca pml ucx --mca osc ucx --mca coll ^hcoll -x UCX_TLS=sm", 1),
            ("--mca pml ucx --mca btl ^vader,tcp,openib,uct", 0),
            ("--mca pml cm --mca mtl psm2 --mca btl self --mca pml_base_verbose 1", 1),
            ("--mca btl_openib_allow_ib 1 --mca opal_warn_on_missing_libcuda 0", 1),
            ("--mca orte_base_help_aggregate 0 --display-allocation --tmpdir /tmp -v", 1),
            ("-q --mca coll_hcoll_enable 0 --leave-session-attached", 0),
            ("--mca plm isolated --mca rmaps_base_oversubscribe 1 --mca ras ^tm", 1),
        ]:
            job = self.mpirun(*words.split(), "-n", 2, ACTOR, "sum")
            self.assertEqual((job.returncode, job.stdout), (0, "2 ranks on 1 hosts\n"), job.stderr)
            self.assertLessEqual(job.stderr.count("\n"), notes, job.stderr)

    def test_version(self):
        self.assertRegex(self.output_of("--version"),
                         r"^mpirun \(Sluice\) \d+\.\d+.* \(Open MPI\) \d+\.\d+\.\d+\n")

    def test_help_fits_a_screen(self):
        lines = self.output_of("--help").splitlines()
        self.assertLessEqual(len(lines), 24)
        self.assertLessEqual(max(map(len, lines)), 80)

    @jobs.needs("bash")
    def test_completion(self):
        def complete(*words):
            script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _sluice_mpirun; '
                      'echo "${COMPREPLY[*]}"')
            return jobs.run("bash", "-c", script, SOURCE / "src/mpirun/completion.bash",
                            jobs.MPIRUN, *words).stdout.split()
        self.assertEqual(complete("--tag"), ["--tag-output"])
        self.assertEqual(complete("--bind-to", "n"), ["numa", "none"])
        self.assertIn("pml_unexpected_limit", complete("--mca", "pml_unexp"))


class BadInput(JobTest):
    def test_flags(self):
        for pattern, words in [
            ("did you mean --hostfile", "--hostfle x echo"),
            ("did you mean --map-by", "--map_by core echo"),
            ("unknown flag --frobnicate", "--frobnicate echo"),
            ("unknown flag -;", "- echo"),
            ('-n takes a number from 0 to .*"-1"', "-n -1 echo"),
            ('-n takes a number from 0 to .*"4x"', "-n 4x echo"),
            ('-n takes a number from 0 to .*"99999999999"', "-n 99999999999 echo"),
            ("-n needs a value", "-n"),
            ("takes no value", "--tag-output=1 echo"),
            ("no program to run", "-n 2"),
            ("no program to run after the colon", "echo :"),
            ("did you mean socket", "--map-by sockte echo"),
            ("lacks its last word", "--map-by ppr:2 echo"),
            ("PE must be a number", "--map-by core:PE=x echo"),
            ("name of a variable", "-x =1 echo"),
            ("--stdin names rank 2", "-n 2 --stdin 2 echo"),
            ("cannot enter /no/such", "--wdir /no/such echo"),
            ("cannot write to /dev/null/x", "--output-filename /dev/null/x echo"),
            ("cannot read the file of programs /no/such", "--app /no/such"),
            ('not know "nocpy" after the colon', "--output-filename x:nocpy echo"),
            ('--output does not know "tags"', "--output tags echo"),
            ("does not know %z", "-prepend-pattern %z echo"),
            ("--stdin takes all, none or ranks", "--stdin first echo"),
            ("takes a number of seconds, or a time", "--timeout 1:x echo"),
            ("needs a list", "--bind-to cpu-list:ordered echo"),
            ("takes the numbers of CPUs", "--map-by pe-list=3-1 echo"),
            ('--rank-by cannot take "seq"', "--rank-by seq echo"),
            ("must end with node or a part", "--map-by ppr:2:ppr echo"),
            ("lacks its file", "--map-by rankfile echo"),
            ('not know "x" after the colon', "--map-by seq:x echo"),
            ("did you mean pml_unexpected_limit", "--mca pml_unexpected_limt 1m echo"),
            ('pml_unexpected_limit is "-1".* must be', "--mca pml_unexpected_limit -1 echo"),
            ("tpc", "--mca btl self,tpc echo"),
            ("not a running mpirun", f"--status {os.getpid()}"),
        ]:
            with self.subTest(words):
                self.assert_refused(pattern, *words.split())

    def test_characters_that_cannot_be_seen_are_named(self):
        for pattern, words in [("no-break", ["-np\u00a02", "echo"]),
                               ("no-break", ["-np", "2\u00a0echo"]),
                               ("no-break", ["echo\u00a0a"]),
                               ("carriage return", ["echo\r"]),
                               ("carriage return", ["-n", "2\r", "echo"])]:
            self.assert_refused(pattern, *words)

    def test_a_bad_flag_in_a_file_is_named_with_its_line(self):
        (self.folder / "apps").write_text("-n 1 echo\n\n-n two echo\n")
        self.assert_refused('apps, line 3: -n takes .*"two"', "--app", self.folder / "apps")

    def test_programs(self):
        self.assert_refused("cannot run no-such .*neither on PATH", "-n", 3, "no-such", status=127)
        self.assert_refused("cannot run ./no-such", "-n", 1, "echo", ":", "-n", 1, "./no-such",
                            status=127)
        self.assert_refused("Is a directory", "-n", 2, "/", status=126)
        self.assert_refused("Permission denied", "-n", 2, "/etc/passwd", status=126)

    def test_a_script_saved_with_crlf(self):
        script = self.folder / "script"
        script.write_bytes(b"#!/bin/sh\r\necho\r\n")
        script.chmod(0o755)
        self.assert_refused("interpreter is missing", "-n", 1, script, status=127)

    def test_too_few_descriptors(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))
        self.assert_refused("7 ranks .* raise ulimit -n", "-n", 7, "echo", preexec_fn=limit)
        job = self.mpirun("-n", 6, ACTOR, "sum", preexec_fn=limit)
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("ulimit -n", job.stderr)


class Nesting(JobTest):
    def test_no_launcher_makes_a_job_of_one(self):
        self.assertEqual(jobs.run(ACTOR, "sum").stdout, "1 ranks on 1 hosts\n")

    def test_a_rank_starts_an_mpi_program(self):
        self.assertEqual(self.output_of("-n", 2, ACTOR, "sum", f"'{ACTOR}' sum"),
                         "2 ranks on 1 hosts\n1 ranks on 1 hosts\n")

    def test_a_rank_starts_mpirun(self):
        inner = f"'{jobs.MPIRUN}' -n 3 '{ACTOR}' sum"
        self.assertEqual(self.output_of("-n", 2, ACTOR, "sum", inner),
                         "2 ranks on 1 hosts\n3 ranks on 1 hosts\n")

    def test_a_script_runs_two_mpi_programs(self):
        self.assertEqual(self.output_of("-n", 3, "sh", "-c", '"$0" sum; "$0" sum', ACTOR),
                         "3 ranks on 1 hosts\n" * 2)

    def test_a_wrapper_closes_descriptors(self):
        script = 'exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-; exec "$0" sum'
        self.assertEqual(self.output_of("-n", 2, "sh", "-c", script, ACTOR), "2 ranks on 1 hosts\n")

    def test_an_unknown_launcher_is_not_taken_for_none(self):
        for name in ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"):
            job = jobs.run(ACTOR, "sum", env={name: "4"})
            self.assertNotEqual(job.returncode, 0)
            self.assertIn(f"{name}=4, but Sluice cannot talk to it", job.stderr)


class Pals(JobTest):
    def test_depth_is_not_taken_for_the_program(self):
        self.assert_refused("-d is not supported: .*--map-by slot:PE=N", "-d", 4, "true")


unittest.main()
