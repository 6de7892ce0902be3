"""The MPI libraries that are compared: how each builds sluice_bench, and how it starts a job."""

import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Each peer is told to use shared memory. Open MPI needs leave to run as root or on a crowded host.
# The user's own environment overrides these, and Sluice gets none of them.
PEER_SETTINGS = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
                 "OMPI_MCA_rmaps_base_oversubscribe": "1",
                 "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
                 "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "I_MPI_FABRICS": "shm",
                 "OMPI_CC": "cc", "MPICH_CC": "cc"}


def is_crowded(ranks: int) -> bool:
    return ranks > len(os.sched_getaffinity(0))


@functools.cache
def isolation() -> list[str]:
    """A command prefix that leaves a job only loopback, since some peers listen everywhere."""
    command = ["unshare", "-n" if os.geteuid() == 0 else "-rn",
               "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if shutil.which("unshare") and not subprocess.run([*command, "true"]).returncode:
        return command
    print("no network namespace can be made, so jobs run on the host's network", file=sys.stderr)
    return []


@dataclass
class Library:
    name: str
    compiler: list[str]
    launcher: str
    link_flags: list[str]

    @staticmethod
    def at(name: str, prefix: str) -> "Library":
        folder = Path(prefix).expanduser().resolve()
        compiler, flags = [str(folder / "bin/mpicc")], [f"-Wl,-rpath,{folder}/lib"]
        if not shutil.which(compiler[0]) and (folder / "lib/libmpi.so.12").exists():
            # Intel MPI's runtime comes without mpicc or mpi.h, but it has MPICH's ABI.
            compiler = ["cc", *mpich_include_flags()]
            flags.append(f"{folder}/lib/libmpi.so.12")
        return Library(name, compiler, str(folder / "bin/mpiexec"), flags)

    def is_installed(self) -> bool:
        return all(map(shutil.which, [self.compiler[0], self.launcher]))

    def environment(self, ranks: int = 1) -> dict[str, str]:
        binding = {} if is_crowded(ranks) else {"HYDRA_BINDING": "core"}
        return ({} if self.name == "sluice" else PEER_SETTINGS | binding) | dict(os.environ)

    def build(self, folder: Path) -> bool:
        sources = [HERE / "sluice_bench.c", *sorted(HERE.glob("cases/*.c"))]
        command = [*self.compiler, "-O2", "-w", *map(str, sources), "-o", str(folder / self.name)]
        return not subprocess.run(command + self.link_flags, env=self.environment()).returncode

    def run(self, folder: Path, ranks: int, words: list[str],
            seconds: float = 0) -> subprocess.CompletedProcess[str]:
        """Runs the program that `build` made, for at most `seconds` unless that is 0."""
        command = [*isolation(), "timeout", "-k", "3", f"{seconds:.0f}",
                   self.launcher, "-n", str(ranks), str(folder / self.name), *words]
        return subprocess.run(command, env=self.environment(ranks), stdin=subprocess.DEVNULL,
                              capture_output=True, text=True, errors="replace")


def mpich_include_flags() -> list[str]:
    if not shutil.which("mpicc.mpich"):
        return []
    words = subprocess.check_output(["mpicc.mpich", "-show"], text=True).split()
    return [word for word in words if word.startswith("-I")]


def debian_peers() -> list[Library]:
    peers = [Library(name, [f"mpicc.{name}"], f"mpiexec.{name}", [])
             for name in ("openmpi", "mpich")]
    return [peer for peer in peers if peer.is_installed()]
