/* Symbols as gcc, gfortran, ifx and flang write them, and C names that only look like those. */
#include "os/demangle.h"

#include "expect.h"

#include <dlfcn.h>
#include <string.h>

static bool gives(const char *symbol, bool is_fortran, const char *expected) {
    char name[64];
    demangle(symbol, is_fortran, name, sizeof name);
    return strcmp(name, expected) == 0;
}

static void check_cxx(void) {
    EXPECT(gives("_ZN4heat4Grid4stepEid", false, "heat::Grid::step(int, double)"));
    EXPECT(gives("_ZNSt6vectorIdSaIdEE9push_backERKd", false,
                 "std::vector<>::push_back(double const&)"));
    EXPECT(gives("_ZN4GridIiElsEi", false, "Grid<>::operator<<(int)"));
    EXPECT(gives("_ZL4stepv.constprop.0", false, "step()"));
}

int main(void) {
    if (dlopen("libstdc++.so.6", RTLD_LAZY)) check_cxx(); /* a cross build may lack it */
    EXPECT(gives("__heat_MOD_step", false, "heat::step"));
    EXPECT(gives("heat_mp_step_", false, "heat::step"));
    EXPECT(gives("_QMheatPstep", false, "heat::step"));
    EXPECT(gives("MAIN__", false, "the main program"));
    EXPECT(gives("step_", true, "step"));
    EXPECT(gives("step_", false, "step_"));
    EXPECT(gives("gsl_mp_add", false, "gsl_mp_add"));
    EXPECT(gives("memcpy@@GLIBC_2.14", false, "memcpy"));
    EXPECT(gives(".omp_outlined.", false, ".omp_outlined."));
    EXPECT(gives("_Z", false, "_Z"));
    EXPECT(gives("__heat_MOD_", false, "__heat_MOD_"));
    EXPECT(gives("", true, ""));
    return 0;
}
