#include "base/report.h"

#include "base/map.h"
#include "base/text.h"
#include "mpi_constants.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { TEXT_LIMIT = 16384, TOPIC_LIMIT = 64 };

/* Threads on different channels share the list of topics and the launcher's connection. */
static pthread_mutex_t speaking = PTHREAD_MUTEX_INITIALIZER;
static int own_rank = -1;
static const struct report_sink *launcher;

void report_configure(int rank, const struct report_sink *sink) {
    own_rank = rank;
    launcher = sink;
}

const char *report_host_name(void) {
    static struct utsname host;
    if (!host.nodename[0]) uname(&host);
    return host.nodename;
}

/* Starts a message, and returns its length. Nothing here allocates, because the news may be that
 * memory has run out. */
static int begin_message(char text[TEXT_LIMIT]) {
    if (own_rank < 0) return snprintf(text, TEXT_LIMIT, "sluice: on %s: ", report_host_name());
    return snprintf(text, TEXT_LIMIT, "sluice: rank %d on %s: ", own_rank, report_host_name());
}

static bool is_new_topic(const char *topic) {
    static uint64_t seen[TOPIC_LIMIT];
    static int seen_count;
    uint64_t hash = hash_bytes(0, topic, strlen(topic));
    for (int i = 0; i < seen_count; i++)
        if (seen[i] == hash) return false;
    if (seen_count < TOPIC_LIMIT) seen[seen_count++] = hash;
    return true;
}

static void warn(const char *topic, const char *text) {
    if (launcher && launcher->warn)
        launcher->warn(topic, text);
    else
        fprintf(stderr, "%s\n", text);
}

void report_warning(const char *topic, const char *format, ...) {
    pthread_mutex_lock(&speaking);
    if (is_new_topic(topic)) {
        char text[TEXT_LIMIT];
        int length = begin_message(text);
        format_arguments(text + length, TEXT_LIMIT - length, format);
        warn(topic, text);
    }
    pthread_mutex_unlock(&speaking);
}

void report_fatal(int exit_code, const char *format, ...) {
    char text[TEXT_LIMIT];
    /* It is never unlocked, so that no other thread can print after this message. */
    pthread_mutex_lock(&speaking);
    int length = begin_message(text);
    format_arguments(text + length, TEXT_LIMIT - length, format);
    /* The program's last words often explain the failure. Exit handlers do not run: they may call
     * MPI, and would wait for ranks that are being ended. */
    fflush(stdout);
    fflush(stderr);
    if (launcher && launcher->abort)
        launcher->abort(exit_code, text);
    else
        fprintf(stderr, "%s\n", text);
    _exit(exit_code);
}

void report_no_memory(const char *what) {
    report_fatal(MPI_ERR_NO_MEM, "out of memory for %s; give the job more memory", what);
}

void *allocate_or_abort(size_t size, const char *what) {
    void *memory = calloc(1, size ? size : 1);
    if (!memory) report_no_memory(what);
    return memory;
}
