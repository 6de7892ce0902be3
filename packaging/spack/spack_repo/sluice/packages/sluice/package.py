"""For Spack 1.0 and later. In the folder that holds sluice-VERSION.tar.gz:

    spack repo add SOURCES/packaging/spack/spack_repo/sluice
    spack install --no-checksum sluice
"""

import os

from spack.package import (EnvironmentModifications, HeaderList, LibraryList, Spec, depends_on,
                           find_libraries, license, provides, requires, variant, version)
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Sluice(CMakePackage):
    """An MPI 5.0 library with its own mpirun. It runs programs that were built for the standard
    MPI ABI, Open MPI, MPICH and Intel MPI."""

    url = f"file://{os.getcwd()}/sluice-0.6.1.tar.gz"
    manual_download = True

    license("BSD-3-Clause")

    version("0.6.1")

    variant("fortran", default=True, description="Build the Fortran bindings")
    variant("verbs", default=True, description="Build the transport for InfiniBand and RoCE")
    variant("ofi", default=True, description="Build the transport for libfabric")
    variant("pmix", default=True, description="Start under launchers that speak PMIx")

    provides("mpi@:5.0")
    requires("platform=linux")
    requires("%fortran=gcc", when="+fortran", msg="The Fortran modules are for gfortran")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.20:", type="build")
    depends_on("python@3.9:", type="build")
    depends_on("elfutils")
    depends_on("hwloc@2.1:")
    depends_on("libsodium")
    depends_on("libfabric", when="+ofi")
    depends_on("pmix", when="+pmix")
    depends_on("rdma-core", when="+verbs")

    def cmake_args(self) -> list:
        arguments = [self.define("SLUICE_TESTS", self.run_tests),
                     *(self.define_from_variant(f"SLUICE_{name.upper()}", name)
                       for name in ("fortran", "verbs", "ofi"))]
        if self.spec.satisfies("+fortran"):
            arguments.append(self.define("SLUICE_GFORTRAN", self["fortran"].fortran))
        return arguments

    @property
    def headers(self) -> HeaderList:
        """A search would also find the mpi.h of the other two ABIs."""
        return HeaderList([self.prefix.include.join("mpi.h")])

    @property
    def libs(self) -> LibraryList:
        names = ["libsluice_fortran"] * self.spec.satisfies("+fortran") + ["libmpi_abi"]
        return find_libraries(names, root=self.prefix.lib, shared=True, recursive=False)

    def _name_wrappers(self, env: EnvironmentModifications) -> None:
        for variable, name in (("MPICC", "mpicc"), ("MPICXX", "mpicxx"), ("MPIF77", "mpif77"),
                               ("MPIF90", "mpif90")):
            env.set(variable, self.prefix.bin.join(name))

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        self._name_wrappers(env)
        env.set("SLUICE_CC", self["c"].cc)
        env.set("SLUICE_CXX", self["cxx"].cxx)
        if self.spec.satisfies("+fortran"):
            env.set("SLUICE_FC", self["fortran"].fortran)
        # So that a binary that was built for another MPI gets Sluice's libraries under srun too.
        env.prepend_path("LD_AUDIT", self.prefix.lib.sluice.join("audit.so"))
        if "SLURM_MPI_TYPE" not in os.environ:
            env.set("SLURM_MPI_TYPE", "pmi2")

    def setup_dependent_build_environment(self, env: EnvironmentModifications,
                                          dependent_spec: Spec) -> None:
        self._name_wrappers(env)
        module = dependent_spec.package.module
        for language in ("cc", "cxx", "fc"):
            if hasattr(module, f"spack_{language}"):
                env.set(f"SLUICE_{language.upper()}", getattr(module, f"spack_{language}"))

    def setup_dependent_package(self, module: object, dependent_spec: Spec) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        self.spec.mpif77 = self.prefix.bin.mpif77
        self.spec.mpifc = self.prefix.bin.mpif90
