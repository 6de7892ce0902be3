/* Turns a linker's symbol back into the name that the programmer wrote. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Knows C++, and the module procedures of GNU, Intel and LLVM Fortran. An external Fortran
 * procedure looks like a C function, so it loses its underscore only with `is_fortran`. Suffixes
 * such as ".constprop.0" and "@GLIBC_2.34" are dropped, and so are the arguments of templates. */
void demangle(const char *symbol, bool is_fortran, char *name, size_t size);
