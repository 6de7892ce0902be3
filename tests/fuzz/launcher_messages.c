/* The messages of boot/protocol.h and mpirun/wire/tree.h. The first line says who sends them: a
 * `rank` to its agent, an `agent` to the head, or else the head to an agent. Each further line is
 *
 *   TYPE HOST JOB RANK VALUE payload, with | for a zero byte
 *
 * or, after a `!`, bytes that go on the link as they are. */
#include "config/parameters.h"
#include "mock_system.h"
#include "mpirun/cli/options.h"
#include "mpirun/head/head.h"
#include "mpirun/wire/setup.h"

#define GREETING                                                                                   \
    "sluice-agent " PROTOCOL_VERSION                                                               \
    " 0900000000000000000000000000000000000000000000000000000000000000\n" READY_LINE "\n"

_Static_assert(HOST_READY == 24 && JOB_LAUNCH == 38 && JOB_TERMINATE == 45,
               "the seeds name messages by number, so renumber them too");

static struct bytes bytes;
static bool *has_spoken; /* shared with the child, since an early exit would pass in silence */

static void add_message(char *line, bool ends_lines) {
    bool is_raw = *line == '!';
    struct control_message message = {0};
    int32_t *fields[] = {&message.type, &message.host, &message.job, &message.rank, &message.value};
    for (size_t i = 0; i < LENGTH_OF(fields); i++) *fields[i] = (int32_t)next_number(&line);
    line += is_raw || *line == ' ';
    message.size = strlen(line);
    for (char *bar = line; (bar = strchr(bar, '|')); bar++) *bar = '\0';
    if (!is_raw) buffer_add(&bytes, &message, sizeof message);
    buffer_add(&bytes, line, message.size);
    if (!is_raw && ends_lines) buffer_add(&bytes, "\n", 1);
}

/* Only the first speaker gets them, and no more than fits without blocking. */
static void write_bytes(int fd) {
    *has_spoken = true;
    make_nonblocking(fd);
    EXPECT(bytes.size == 0 || write(fd, bytes.data, bytes.size) > 0);
    buffer_free(&bytes);
}

static int socket_with_bytes(void) {
    int ends[2];
    EXPECT_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    write_bytes(ends[1]);
    return ends[0];
}

static void speak_as_rank(struct process *process, const struct command *command) {
    if (command->is_rank && !*has_spoken)
        rank_connect(container_of(process, struct rank, process), socket_with_bytes());
}

static void speak_as_agent(struct process *process, const struct command *command) {
    (void)process;
    if (!command->is_rank) write_bytes(command->streams[1]);
}

/* TREE_SETUP is sealed, so no input gets past it: this does its work. */
static void run_agent(void) {
    this_host = 1;
    this_host_name = "far";
    EXPECT_EQUAL(parameters_load(), 0);
    dup2(socket_with_bytes(), STDIN_FILENO);
    agent_main();
}

static void run(char *text) {
    const char *speaker = strsep(&text, "\n");
    bool is_rank = strcmp(speaker, "rank") == 0, is_agent = strcmp(speaker, "agent") == 0;
    if (is_agent) buffer_print(&bytes, GREETING);
    while (text && *text) add_message(strsep(&text, "\n"), !is_rank);
    if (!is_rank && !is_agent) run_agent();
    on_process_start = is_rank ? speak_as_rank : speak_as_agent;
    char *hosts = is_rank ? "localhost:2" : "localhost,far,farther";
    head_run(options_parse(
        (char *[]){"-H", hosts, "--mca", "routed_radix", "1", "--tag-output", "/bin/true", NULL}));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!has_spoken)
        has_spoken = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *has_spoken = false;
    run_in_child(run, data, size);
    EXPECT(*has_spoken);
    return 0;
}
