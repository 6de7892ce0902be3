/* The PMI wire protocol: lines of key=value words over an inherited socket. MPICH's and Intel's
 * mpirun speak version 1, and so does Slurm's --mpi=pmi2 to a client that asks for it. */
#include "base/error.h"
#include "base/report.h"
#include "base/text.h"
#include "boot/exchange.h"
#include "boot/launcher.h"
#include "boot/protocol.h"
#include "boot/text_values.h"
#include "os/retry.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINE_SIZE = 2048 };

static int server = -1;
static char store_name[257], reply[LINE_SIZE];

static int server_gone(void) {
    return error_raise(MPI_ERR_OTHER, "the launcher has closed its PMI connection");
}

/* The value after " name=" in the reply, which ends at a blank; "" if there is none. */
static const char *field(const char *name) {
    char pattern[32];
    int length = snprintf(pattern, sizeof pattern, " %s=", name);
    const char *found = strstr(reply, pattern);
    return found ? found + length : "";
}

static int number_field(const char *name) {
    return (int)strtol(field(name), NULL, 10);
}

static int converse(const char *line) {
    if (!send_all(server, line, strlen(line))) return server_gone();
    size_t size = 0;
    do {
        ssize_t received = RETRY_TRANSFER(recv(server, reply + size, sizeof reply - 1 - size, 0));
        if (received <= 0) return server_gone();
        size += received;
    } while (reply[size - 1] != '\n');
    reply[size - 1] = '\0';
    return MPI_SUCCESS;
}

static PRINTF_LIKE(1) int ask(const char *format, ...) {
    char line[LINE_SIZE];
    format_arguments(line, sizeof line, format);
    TRY(converse(line));
    if (number_field("rc") == 0) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER, "the launcher answered PMI's %.*s with \"%.200s\"",
                       (int)strcspn(line, " \n"), line, reply);
}

static int put_text(const char *key, const char *text) {
    return ask("cmd=put kvsname=%s key=%s value=%s\n", store_name, key, text);
}

static int get_text(const char *key, const char **text) {
    TRY(ask("cmd=get kvsname=%s key=%s\n", store_name, key));
    *text = field("value");
    return MPI_SUCCESS;
}

static int fence(void) {
    return ask("cmd=barrier_in\n");
}

static void send_abort(int exit_code, const char *text) {
    char line[64];
    fprintf(stderr, "%s\n", text);
    snprintf(line, sizeof line, "cmd=abort exitcode=%d\n", exit_code);
    send_all(server, line, strlen(line));
}

static int number_from(const char *variable) {
    const char *text = getenv(variable);
    return text && *text ? (int)strtol(text, NULL, 10) : -1;
}

static int greet(void) {
    TRY(ask("cmd=init pmi_version=1 pmi_subversion=1\n"));
    TRY(ask("cmd=get_appnum\n"));
    boot.app_number = (int)max64(number_field("appnum"), 0);
    TRY(ask("cmd=get_universe_size\n"));
    boot.universe_size = number_field("size");
    TRY(ask("cmd=get_my_kvsname\n"));
    sscanf(field("kvsname"), "%256s", store_name);
    if (boot.rank > 0) return MPI_SUCCESS;
    /* A launcher may lack this key, so a refusal is no error. */
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "cmd=get kvsname=%s key=PMI_process_mapping\n", store_name);
    TRY(converse(line));
    if (number_field("rc") == 0) rank_map_parse(&boot.map, boot.size, field("value"));
    return MPI_SUCCESS;
}

static int join(void) {
    static const struct report_sink sink = {NULL, send_abort};
    int fd = number_from("PMI_FD"), rank = number_from("PMI_RANK"), size = number_from("PMI_SIZE");
    struct stat file;
    if (rank < 0 || rank >= size || fstat(fd, &file) < 0 || !S_ISSOCK(file.st_mode) ||
        fcntl(fd, F_GETFD) != 0) /* one that is close-on-exec was not inherited */
        return MPI_SUCCESS;
    const char *own = getenv(OWN_PMI_VARIABLE);
    if (own && strtoull(own, NULL, 10) == file.st_ino) return MPI_SUCCESS;
    server = fd;
    fcntl(server, F_SETFD, FD_CLOEXEC);
    exchange_take("pmi");
    boot.rank = rank;
    boot.size = size;
    report_configure(rank, &sink);
    TRY(greet());
    return text_values_form_job((struct text_store){put_text, fence, get_text});
}

static void leave(void) {
    ask("cmd=finalize\n");
    close(server);
    server = -1;
}

const struct launcher launcher_pmi = {join, leave, exchange_publish_contact, exchange_ask_contact};
