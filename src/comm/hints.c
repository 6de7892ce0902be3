/* A communicator's hints, and the kinds of memory that the library supports. */
#include "comm/comm.h"

#include "base/words.h"
#include "config/parameters.h"

#include <string.h>

/* Matching would be no faster with these assertions, so they are only kept for MPI_Comm_get_info.
 */
static const char *const assertion_keys[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

static const char *const memory_kinds[] = {
    "mpi",
    "system",
    "mpi:alloc_mem",
    "mpi:win_allocate",
    "mpi:win_allocate_shared",
    /* The rest need gpu_support. */
    "cuda",
    "cuda:host",
    "cuda:device",
    "cuda:managed",
};

/* Sets of kinds have a bit for each. */
enum { DEFAULT_KINDS = 3, FIRST_GPU_KIND = 5, UNSUPPORTED_KIND = 1 << LENGTH_OF(memory_kinds) };

static unsigned kinds_in(const char *list) {
    unsigned kinds = 0;
    for (struct word word; word_next(&list, ", ", &word);) {
        size_t kind = 0;
        while (kind < LENGTH_OF(memory_kinds) && !word_is(word, memory_kinds[kind])) kind++;
        kinds |= kind < FIRST_GPU_KIND || parameters.gpu_support ? 1U << kind : UNSUPPORTED_KIND;
    }
    return kinds;
}

bool memory_kinds_are_supported(const char *list) {
    return !(kinds_in(list) & UNSUPPORTED_KIND);
}

void memory_kinds_grant(const char *requested, char granted[MEMORY_KINDS_LIMIT]) {
    unsigned kinds =
        DEFAULT_KINDS | kinds_in(requested ? requested : parameters.mpi_memory_alloc_kinds);
    char *end = granted;
    for (size_t i = 0; i < LENGTH_OF(memory_kinds); i++)
        if (kinds & (1U << i)) end = stpcpy(stpcpy(end, i ? "," : ""), memory_kinds[i]);
}

/* Filled in on first use, under the whole process. */
static struct { char memory_kinds[MEMORY_KINDS_LIMIT]; } world_model;

const char *comm_memory_kinds(const struct comm *comm) {
    const struct session *session = comm->messages.group->session;
    if (session) return session->memory_kinds;
    if (!world_model.memory_kinds[0]) memory_kinds_grant(NULL, world_model.memory_kinds);
    return world_model.memory_kinds;
}

int comm_set_info(struct comm *comm, const struct info *info) {
    if (!comm || !info) return MPI_SUCCESS;
    for (size_t i = 0; i < LENGTH_OF(assertion_keys); i++) {
        unsigned bit = 1U << i;
        bool holds = info_flag(info, assertion_keys[i], comm->assertions & bit);
        comm->assertions = holds ? comm->assertions | bit : comm->assertions & ~bit;
    }
    const char *kinds = info_find(info, "mpi_assert_memory_alloc_kinds");
    if (!kinds || comm->asserted_kinds || !memory_kinds_are_supported(kinds)) return MPI_SUCCESS;
    comm->asserted_kinds = strdup(kinds);
    return comm->asserted_kinds ? MPI_SUCCESS : error_no_memory("a hint");
}

static int describe_hints(const struct comm *comm, struct info *info) {
    for (size_t i = 0; i < LENGTH_OF(assertion_keys); i++)
        TRY(info_set_flag(info, assertion_keys[i], comm->assertions & (1U << i)));
    if (comm->asserted_kinds)
        TRY(info_set(info, "mpi_assert_memory_alloc_kinds", comm->asserted_kinds));
    return info_set(info, "mpi_memory_alloc_kinds", comm_memory_kinds(comm));
}

int comm_get_info(const struct comm *comm, struct info **made) {
    struct info *info;
    TRY(info_create(&info));
    return info_give(info, describe_hints(comm, info), made);
}
