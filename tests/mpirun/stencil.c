/* The example of that name. With AGENT_SIGNAL set, its victim sends that to the agent of its host,
 * and does nothing more. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void strike(int number) {
    const char *for_agent = getenv("AGENT_SIGNAL");
    kill(for_agent ? getppid() : getpid(), for_agent ? atoi(for_agent) : number);
    for (;;) pause();
}

#define raise strike
#include "../../examples/stencil.c" // NOLINT(bugprone-suspicious-include)
