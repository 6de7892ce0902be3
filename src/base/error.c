/* Each thread's latest sentence. It is not in a thread-local variable, because the loader may
 * allocate those at their first use, and ends the process if it cannot. */
#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct explanation {
    int class;
    char sentence[MPI_MAX_ERROR_STRING];
};

static pthread_key_t own_key;
static bool has_key;
/* One thread at a time can use this spare record, and so needs no allocation. The flag says whether
 * a thread has it. */
static struct explanation spare;
static atomic_flag spare_is_taken = ATOMIC_FLAG_INIT;

/* The record of the thread that works for the others, and a copy that the mutex protects. */
static struct explanation background, left_behind;
static pthread_mutex_t left_mutex = PTHREAD_MUTEX_INITIALIZER;

static void explanation_free(void *explanation) {
    if (explanation == &spare)
        atomic_flag_clear(&spare_is_taken);
    else if (explanation != &background)
        free(explanation);
}

AT_LOAD static void own_key_create(void) {
    has_key = pthread_key_create(&own_key, explanation_free) == 0;
}

static struct explanation *explanation_find(void) {
    return has_key ? pthread_getspecific(own_key) : NULL;
}

/* NULL if there is no room; the error then travels without its sentence. */
static struct explanation *explanation_obtain(void) {
    struct explanation *own = explanation_find();
    if (own || !has_key) return own;
    own = atomic_flag_test_and_set(&spare_is_taken) ? malloc(sizeof *own) : &spare;
    if (pthread_setspecific(own_key, own) == 0) return own;
    explanation_free(own);
    return NULL;
}

/* The kernel answers ENOMEM for this limit too. Without stdio, which would need memory. */
static bool is_out_of_mappings(void) {
    enum { SLACK = 8 }; /* a call can need several mappings */
    char text[4096] = "";
    int fd = open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    long left = read(fd, text, sizeof text - 1) > 0 ? strtol(text, NULL, 10) : 0;
    close(fd);
    fd = left > 0 ? open("/proc/self/maps", O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return false;
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(fd, text, sizeof text))) > 0;)
        for (ssize_t i = 0; i < size; i++) left -= text[i] == '\n';
    close(fd);
    return left < SLACK;
}

static const char *remedy_for(int number) {
    switch (number) {
    case EMFILE:
        return "; the process is out of file descriptors, so raise `ulimit -n`";
    case ENFILE:
        return "; the host is out of file descriptors, so raise fs.file-max";
    case ENOMEM:
        if (is_out_of_mappings())
            return "; the process has as many memory mappings as vm.max_map_count allows, and each "
                   "window takes one, so free some or raise that limit";
        return "; give the job more memory, or raise `ulimit -v`";
    case EFBIG:
        return "; check `ulimit -f`";
    default:
        return "";
    }
}

static void explain(int class, const char *text) {
    struct explanation *own = explanation_obtain();
    if (!own) return;
    own->class = class;
    memcpy(own->sentence, text, strlen(text) + 1);
    if (own != &background) return;
    pthread_mutex_lock(&left_mutex);
    left_behind = background;
    pthread_mutex_unlock(&left_mutex);
}

void error_leave_sentences(void) {
    if (has_key) pthread_setspecific(own_key, &background);
}

void error_take_up(int class) {
    pthread_mutex_lock(&left_mutex);
    struct explanation left = left_behind;
    if (left.class == class) left_behind.class = MPI_SUCCESS;
    pthread_mutex_unlock(&left_mutex);
    if (left.class == class) explain(class, left.sentence);
}

void error_explain(int class, const char *format, ...) {
    char text[MPI_MAX_ERROR_STRING]; /* an argument may be the previous sentence */
    format_arguments(text, sizeof text, format);
    explain(class, text);
}

void error_explain_errno(int class, const char *format, ...) {
    int number = errno;
    char text[MPI_MAX_ERROR_STRING], words[128];
    format_arguments(text, sizeof text, format);

    size_t length = strlen(text);
    snprintf(text + length, sizeof text - length, ": %s%s", strerror_r(number, words, sizeof words),
             remedy_for(number));
    explain(class, text);
    errno = number;
}

const char *error_sentence(int class) {
    const struct explanation *own = explanation_find();
    if (!own) return class == MPI_ERR_NO_MEM ? "out of memory; give the job more memory" : "";
    return class == own->class ? own->sentence : "";
}
