#include "mpirun/wire/step.h"

#include "base/error.h"
#include "base/report.h"
#include "config/parameters.h"
#include "mpirun/placement/hosts.h"
#include "mpirun/wire/child.h"
#include "mpirun/wire/setup.h"

#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

/* The names of the node and the host follow, and the word for the call. */
#define WAITING_LINE "sluice-agent-waits"

struct slurm_step {
    struct child srun;
    int *places, known_hosts; /* for each host, one more than its index among the step's */
    void (*grow)(const int *numbers, char *const *names, int count);
};

void step_private_key(uint8_t key[AUTH_KEY_SIZE]) {
    auth_derive(key, run_key, "step", "", 0);
}

static int place_of(const struct slurm_step *step, const char *name) {
    int host = host_find(name);
    return host >= 0 && host < step->known_hosts ? step->places[host] - 1 : -1;
}

static void on_line(struct control_link *link, char *line) {
    struct slurm_step *step = container_of(link, struct slurm_step, srun.link);
    struct child *srun = &step->srun;
    char node[HOST_NAME_LIMIT + 1], host[HOST_NAME_LIMIT + 1];
    int length = 0;
    if (sscanf(line, WAITING_LINE " %255s %255s %n", node, host, &length) != 2) return;
    int place = place_of(step, node);
    if (place < 0) place = place_of(step, host);
    if (place < 0 || strstr(srun->names.items[place], STEP_CALL_MARK)) {
        child_lose(srun,
                   "srun started an agent on %s, which was not asked for; name "
                   "the hosts as Slurm does",
                   node);
        return;
    }
    char **name = &srun->names.items[place];
    char *marked = text_format("%s" STEP_CALL_MARK "%s", *name, line + length);
    free(*name);
    *name = marked;
    if (--srun->awaited_agents == 0)
        step->grow(srun->numbers, srun->names.items, srun->names.count);
}

void step_start(const int *numbers, int count, void (*grow_tree)(const int *, char *const *, int)) {
    struct slurm_step *step = allocate(1, sizeof *step);
    *step = (struct slurm_step){.srun = {.is_step = true, .awaited_agents = count},
                                .places = allocate(host_count, sizeof *step->places),
                                .known_hosts = host_count,
                                .grow = grow_tree};
    struct strings names = {0};
    for (int i = 0; i < count; i++) {
        step->places[numbers[i]] = i + 1;
        strings_add(&names, hosts[numbers[i]].name);
    }
    uint8_t private_key[AUTH_KEY_SIZE], public_key[AUTH_KEY_SIZE];
    char hex[2 * sizeof public_key + 1];
    step_private_key(private_key);
    crypto_scalarmult_base(public_key, private_key);
    struct remote_command command = remote_command_for_step(&names);
    strings_add(&command.words, STEP_AGENT_FLAG);
    strings_add(&command.words, sodium_bin2hex(hex, sizeof hex, public_key, sizeof public_key));
    child_init(&step->srun, numbers, names.items, count);
    step->srun.link.receive_line = on_line;
    child_run(&step->srun, command);
    strings_free(&names);
}

static int parent_fd = -1;

static void on_called(struct agent_callback *callback, int fd) {
    (void)callback;
    parent_fd = fd;
}

/* The head writes nothing to srun, and closes its input when no more agents will be called. */
static void on_input_ended(struct source *source) {
    (void)source;
    exit(0);
}

void step_await_parent(const char *public_key) {
    static struct agent_callback callback;
    static struct source input;
    if (parameters_load() != MPI_SUCCESS) die("%s", error_sentence(MPI_ERR_ARG));
    char *word = callback_listen(&callback, public_key, on_called);
    const char *node = getenv("SLURMD_NODENAME"), *host = report_host_name();
    dprintf(STDOUT_FILENO, "\n" WAITING_LINE " %s %s %s\n", node ? node : host, host, word);
    free(word);
    source_open(&input, STDIN_FILENO, POLLIN, on_input_ended);
    while (parent_fd < 0) loop_turn();
    source_release(&input);
    callback_take_streams(parent_fd);
}
