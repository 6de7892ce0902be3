"""Fortran programs in each form, built by Sluice's mpifort and by those of the other MPIs."""

import itertools
import unittest

import jobs
from compilers import TESTS, build, output, source

HERE = TESTS / "fortran"
FORMS = {"mpif.h": 77, "use mpi": 90, "use mpi_f08": 8}
UNDERSCORES = ["-fno-underscoring", "-fsecond-underscore"]


def program(abi, file, form, *more):
    # Without interfaces, gfortran objects to buffers of different types. Sluice's wrapper knows.
    lenient = ["-fallow-argument-mismatch"] if abi != "standard" else []
    return build(abi, "mpifort", f"-DFORM={FORMS[form]}", "-ffree-line-length-none", *lenient,
                 HERE / file, *more)


def library(abi, form, *flags):
    return program(abi, "special.F90", form, "-shared", "-fPIC", *flags)


class EachAbi:
    def test_tour(self):
        for form in self.forms:
            with self.subTest(form):
                self.assertEqual(output("-n", 3, program(self.abi, "tour.F90", form)), "passed\n")

    def test_a_profiler_in_c_sees_each_call_once(self):
        tool = build(self.abi, "mpicc", "-shared", "-fPIC", TESTS / "abi" / "profiler.c")
        for form in self.forms:
            text = output("-n", 3, "-x", f"LD_PRELOAD={tool}", program(self.abi, "tour.F90", form))
            self.assertEqual(text.count("Allreduce 1 Isend 1 Type_commit 1 Comm_rank 1\n"), 3, text)

    def test_beside_c(self):
        half = build(self.abi, "mpicc", "-c", HERE / "mixed_c.c")
        mixed = build(self.abi, "mpifort", HERE / "mixed.f", half)
        self.assertEqual(output("-n", 1, mixed).split(), ["43", "T", "1"])

    def test_special_variables_under_other_flags(self):
        main = build(self.abi, "mpicc", "-c", HERE / "special_main.c")
        output("-n", 2, program(self.abi, "special.F90", "mpif.h", "-fdefault-integer-8", main))
        for form, flag in self.flags_to_try:
            with self.subTest(form=form, flag=flag):
                output("-n", 2, program("standard", "special.F90", form, flag, main,
                                        f"--abi={self.abi}"))

    def test_special_variables_in_libraries_that_are_loaded_locally(self):
        first = library(self.abi, "mpif.h")
        others = [library(self.abi, form, "-O1") for form in self.forms]
        output("-n", 2, jobs.PROGRAMS / "loader", first, *others,
               library(self.abi, "mpif.h", "-fsecond-underscore"))


@jobs.needs("gfortran")
class Standard(EachAbi, unittest.TestCase):
    abi, forms = "standard", list(FORMS)
    flags_to_try = [*itertools.product(FORMS, UNDERSCORES), ("mpif.h", "-fdefault-real-8"),
                    ("use mpi", "-fdefault-integer-8"), ("use mpi_f08", "-fdefault-integer-8")]

    def test_special_variables_in_a_library_that_hides_its_symbols(self):
        script = source("entry.map", "{ global: entry; local: *; };")
        hidden = library(self.abi, "mpif.h", f"-Wl,-Bsymbolic,--version-script={script}")
        output("-n", 2, jobs.PROGRAMS / "loader", library(self.abi, "mpif.h"), hidden)

    def test_an_old_program(self):
        for flags in ([], ["-O2", "-ffixed-line-length-132", "-cpp"]):
            output("-n", 2, build(self.abi, "mpifort", *flags, HERE / "old.f"))

    def test_counts_beyond_a_section(self):
        output("-n", 3, program(self.abi, "counts.F90", "use mpi_f08"))

    def test_surviving_a_death(self):
        for form in FORMS:
            with self.subTest(form):
                survivors = program(self.abi, "survivors.F90", form)
                text = output("--with-ft", "ulfm", "-n", 3, survivors)
                self.assertEqual(text.count("survived"), 2, text)

    def test_temporaries(self):
        output("-n", 1, program(self.abi, "temporaries.F90", "use mpi_f08"))

    def test_recursion_in_constant_memory(self):
        for form in FORMS:
            with self.subTest(form):
                output("-n", 1, program(self.abi, "recursive.F90", form))

    def test_what_only_mpi_f08_has(self):
        output("-n", 3, program(self.abi, "modern.F90", "use mpi_f08"))


@jobs.needs("gfortran")
class OpenMpi(EachAbi, unittest.TestCase):
    abi, forms = "openmpi", list(FORMS)
    flags_to_try = [*zip(forms, [*UNDERSCORES, "-fno-underscoring"])]


@jobs.needs("gfortran")
class Mpich(EachAbi, unittest.TestCase):
    abi, forms = "mpich", ["mpif.h", "use mpi"]
    flags_to_try = [*zip(forms, UNDERSCORES)]


if __name__ == "__main__":
    unittest.main()
