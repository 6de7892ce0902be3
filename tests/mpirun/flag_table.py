"""Every name in the table of flags is treated as the table says, and the manual is that table."""

import re
import sys
import unittest
from pathlib import Path

import jobs
from launching import SIMULATED, JobTest

DOCS = Path(__file__).resolve().parents[2] / "docs"
sys.dont_write_bytecode = True
sys.path.insert(0, str(DOCS))
import write_flags  # noqa: E402

OMPI_INFO = "/usr/bin/ompi_info"
TABLE = write_flags.read_table(jobs.MPIRUN)

# A good value for each placeholder, and for the rows (by their first name) that need another.
BY_PLACEHOLDER = {
    "N": "1", "FILE": "new", "FILES": "empty", "FOLDER": ".", "FOLDERS": ".", "HOSTS": "a",
    "COMMAND": "env", "WHAT": "core", "CPUS": "0", "RANKS": "0", "TIME": "9:00", "N:PART": "1:node",
    "PATTERN": "new.%r", "VARIABLE VALUE": "A 1", "VARIABLE[:] VALUE": "A[:] 1", "OFF": "0",
    "PARAMETER VALUE": "btl self", "KINDS": "mpi", "DOMAIN": "omp", "=N": "=1", "=CPUS": "=0",
    ":N:PART": ":1:core", ":file=FILE": ":file=ranks", "=FILE": "=hosts", ":CPUS": ":0",
    "=NAME": "=x", "WHICH": "none",
}
BY_ROW = {
    "hostfile": "hosts", "f": "hosts", "default-hostfile": "hosts", "HYDRA_HOST_FILE": "hosts",
    "rankfile": "ranks", "rmaps_rank_file_path": "ranks", "launcher": "ssh", "membind": "none",
    "HYDRA_LAUNCHER": "ssh", "HYDRA_MEMBIND": "none", "with-ft": "no", "output": "tag",
    "display": "map", "runtime-options": "timeout=9", "rtos": "timeout=9", "rmaps": "seq",
    "orte_set_default_slots": "cores", "I_MPI_PIN_ORDER": "bunch", "I_MPI_PIN_CELL": "core",
    "initial-errhandler": "mpi_errors_return",
}
POLICY_OF = {"none": "--bind-to", "cpu-list": "--bind-to", "user": "--bind-to", "rr": "--bind-to",
             "fill": "--rank-by", "span": "--rank-by"}
DIRECTIVES = {"output": "--output", "display": "--display", "runtime": "--runtime-options"}


def treatment_of(row):
    """That of the flag which an alias stands for."""
    while row.treatment == "means":
        target = row.text.split()[0].lstrip("-")
        row, = [other for section in TABLE if section.kind == "flag" for other in section.rows
                if target in other.names.split()]
    return row.treatment


class Table(JobTest):
    flags = SIMULATED

    def setUp(self):
        super().setUp()
        for name, text in [("hosts", "a:1\n"), ("ranks", "rank 0=a\n"), ("empty", ""),
                           ("apps", "true\n")]:
            (self.folder / name).write_text(text)

    def try_name(self, kind, row, name):
        first = row.names.split()[0]
        value = "" if row.values[:1] in "[" else BY_PLACEHOLDER.get(row.values, "x")
        value = value if kind in ("level", "modifier") else BY_ROW.get(first, value)
        words, env = [], {"HWLOC_SYNTHETIC": "package:1 core:2 pu:1"}
        if kind == "flag":
            words = ["-" + name, *value.split()]
        elif kind == "level":
            words = ["--cpu-list", 0, POLICY_OF.get(name, "--map-by"), name + value]
        elif kind == "modifier":
            words = ["--map-by", ("seq:" if name == "file" else "core:") + name + value]
        elif kind in DIRECTIVES:
            words = [DIRECTIVES[kind], f"{name}={value}" if value else name]
        elif kind == "host-key":
            (self.folder / "keys").write_text(f"a {name}={value}\n")
            words = ["--hostfile", "keys"]
        elif kind == "parameter":
            words = ["--mca", name, value or 1]
        else:
            env[name] = value or "1"
        program = ["-" + name, "apps"] if first == "app" else [*words, "true"]
        return self.mpirun("--do-not-launch", "-H", "a:1", "-n", 1, *program, env=env,
                           cwd=self.folder)

    def test_each_name_is_treated_as_its_row_says(self):
        complaints = {"works": "^$", "harmless": "^$", "ignored": "^mpirun: .* is ignored: .+\n$",
                      "refused": "^mpirun: .* is not supported: .+\n$"}
        for section in TABLE:
            for row in section.rows:
                treatment = treatment_of(row)
                for name in set(row.names.split()) - {"status"}:
                    with self.subTest(f"{section.kind} {name}"):
                        job = self.try_name(section.kind, row, name)
                        complaint = re.sub(r".* is (not )?bound.*\n", "", job.stderr)
                        self.assertRegex(complaint, complaints[treatment])
                        self.assertEqual(job.returncode, treatment == "refused")

    def test_no_name_has_two_rows(self):
        names = [(section.kind, name) for section in TABLE for row in section.rows
                 for name in row.names.split()]
        self.assertEqual(sorted(names), sorted(set(names)))

    def test_the_manual_is_the_table(self):
        for page, more in ("flags.md", []), ("man/mpirun.1", [DOCS / "man/mpirun.1"]):
            written = jobs.run(sys.executable, DOCS / "write_flags.py", jobs.MPIRUN, *more).stdout
            self.assertEqual(written, (DOCS / page).read_text(), "run `make docs`")

    def assert_table_has_flags_of(self, *command):
        text = jobs.run(*command, env={"OMPI_ALLOW_RUN_AS_ROOT": "1",
                                       "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}).stdout
        theirs = {name.lstrip("-") for names in re.findall(r"^ {0,4}(-[\w|/-]+)", text, re.M)
                  for name in re.split("[|/]", names)}
        own = {name for section in TABLE if section.kind == "flag" for row in section.rows
               for name in row.names.split()}
        self.assertGreater(len(theirs), 30)
        self.assertEqual(theirs - own, set())

    @jobs.needs("mpirun.openmpi")
    def test_it_has_every_flag_of_open_mpi(self):
        self.assert_table_has_flags_of("mpirun.openmpi", "--help", "all")

    @jobs.needs("mpirun.mpich")
    def test_it_has_every_flag_of_hydra(self):
        self.assert_table_has_flags_of("mpirun.mpich", "--help")

    @jobs.needs(OMPI_INFO)
    def test_every_parameter_of_open_mpi_is_taken_with_its_default(self):
        text = jobs.run(OMPI_INFO, "--all", "--parsable").stdout
        pairs = re.findall(r'^mca:\w+:\w+:param:(\w+):value:"?(.*?)"?$', text, re.M)
        self.assertGreater(len(pairs), 100)
        words = [word for pair in pairs for word in ("--mca", *pair)]
        self.output_of("-q", *words, "--do-not-launch", "-n", 1, "true")


unittest.main()
