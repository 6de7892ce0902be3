/* Erroneous calls that Open MPI carries out, and that Sluice therefore carries out too.
 *
 * Wherever the library goes on in spite of such a mistake, it names the mistake here, in a sentence
 * for the program's author. This is the one place at which a checker can hear of them all.
 * docs/conformance.md lists the mistakes. */
#pragma once

#include "base/compiler.h"

COLD void tolerate(const char *mistake);

/* Call it while no other thread is in MPI. NULL means that nobody listens. */
void tolerate_set_listener(void (*listener)(const char *mistake));
