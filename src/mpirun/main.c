/* mpirun, also known as mpiexec. With --agent or --step-agent it is the agent of another mpirun
 * (see tree.h), and with --serve it spawns for a process that has no mpirun (see boot/spawn.h). */
#include "mpirun/agent/agent.h"
#include "mpirun/cli/options.h"
#include "mpirun/head/head.h"
#include "mpirun/report/frames.h"
#include "mpirun/report/profile/profile.h"
#include "mpirun/wire/callback.h"
#include "mpirun/wire/step.h"
#include "observe/crash.h"
#include "observe/gathered.h"

#include <fcntl.h>
#include <unistd.h>

/* A closed standard stream would be taken by the next descriptor that is opened. */
static void fill_standard_streams(void) {
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) die("cannot open /dev/null");
}

int main(int argc, char **argv) {
    fill_standard_streams();
    if ((argc == 2 || argc == 3) && strcmp(argv[1], "--agent") == 0) {
        if (argc == 3) callback_connect(argv[2]);
        agent_main();
    }
    if (argc == 3 && strcmp(argv[1], STEP_AGENT_FLAG) == 0) {
        step_await_parent(argv[2]);
        agent_main();
    }
    if (argc == 2 && strcmp(argv[1], "--serve") == 0) return head_run(options_for_serving());
    if (argc == 6 && strcmp(argv[1], WRITE_PROFILE_FLAG) == 0)
        return profile_write_gathered(argv + 2);
    if (argc >= 4 && strcmp(argv[1], WRITE_STACK_FLAG) == 0)
        return frames_write_crash(argv + 2, argc - 2);
    return head_run(options_parse(argv + (argc > 0)));
}
