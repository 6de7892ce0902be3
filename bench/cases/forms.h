/* Makes three cases of one collective: blocking, nonblocking and, where the library has it,
 * persistent. */
#pragma once

#include "cases.h"

#include <stdlib.h>

enum form { BLOCKING, NONBLOCKING, PERSISTENT };

/* A persistent request is made in the first round, which is not timed. */
#if HAS_MPI_4
#define START(t, init, ...)                                                                        \
    if ((t)->round == 1) init(__VA_ARGS__, MPI_INFO_NULL, (t)->requests);                          \
    MPI_Start((t)->requests)
#else
#define START(t, init, ...) abort()
#endif

/* Makes the call in the form that the case asks for, and completes it. */
#define CALL(t, Name, Iname, ...)                                                                  \
    do {                                                                                           \
        if ((t)->bench->variant == BLOCKING) {                                                     \
            MPI_##Name(__VA_ARGS__);                                                               \
            break;                                                                                 \
        }                                                                                          \
        if ((t)->bench->variant == NONBLOCKING) {                                                  \
            MPI_##Iname(__VA_ARGS__, (t)->requests);                                               \
        } else {                                                                                   \
            START(t, MPI_##Name##_init, __VA_ARGS__);                                              \
        }                                                                                          \
        MPI_Wait((t)->requests, MPI_STATUS_IGNORE);                                                \
    } while (0)

#define FORM(name, call, form, ...)                                                                \
    { name, .run = (call), .variant = (form), __VA_ARGS__ }
#define OLD_FORMS(call, ...)                                                                       \
    FORM(#call, call, BLOCKING, __VA_ARGS__), FORM("i" #call, call, NONBLOCKING, __VA_ARGS__)
#if HAS_MPI_4
#define FORMS(call, ...)                                                                           \
    OLD_FORMS(call, __VA_ARGS__), FORM(#call "_init", call, PERSISTENT, __VA_ARGS__)
#else
#define FORMS OLD_FORMS
#endif
