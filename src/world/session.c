/* Sessions and process sets. Starting and ending a session are both local. */
#include "world/session.h"

#include "boot/boot.h"
#include "check/check.h"
#include "comm/comm.h"
#include "p2p/buffered.h"
#include "p2p/p2p.h"
#include "progress/call.h"
#include "world/environment.h"
#include "world/layers.h"

#include <stdlib.h>
#include <string.h>

static const char *const process_sets[] = {PSET_WORLD, PSET_SELF};

static void session_destroy(struct object *object) {
    scope_close((struct scope *)object);
    free(object);
}

static int session_new(struct errhandler *errhandler, struct session **made) {
    struct session *session = calloc(1, sizeof *session);
    if (!session) return error_no_memory("a session");
    int error = scope_init(&session->scope, OBJECT_SESSION, session_destroy, errhandler);
    if (error)
        free(session);
    else
        *made = session;
    return error;
}

int session_init(const struct info *info, struct errhandler *errhandler, struct session **made) {
    if (errhandler) TRY(errhandler_check(errhandler, OBJECT_SESSION));
    const char *level_name = info_find(info, "thread_level");
    int level = level_name ? thread_level_named(level_name) : MPI_THREAD_MULTIPLE;
    if (level < 0)
        return error_raise(MPI_ERR_ARG,
                           "thread_level is \"%s\"; use a name such as "
                           "MPI_THREAD_MULTIPLE",
                           level_name);
    /* Whatever its level, another thread may use another session. */
    call_set_locking(true);
    TRY(layers_acquire(true));
    check_admit(MPI_THREAD_MULTIPLE);
    int error = session_new(errhandler ? errhandler : errhandler_initial(), made);
    if (error) {
        layers_release();
        return error;
    }
    (*made)->thread_level = level;
    memory_kinds_grant(info_find(info, "mpi_memory_alloc_kinds"), (*made)->memory_kinds);
    return MPI_SUCCESS;
}

static int require_open(const struct session *session) {
    if (!session->finalized) return MPI_SUCCESS;
    return error_raise(MPI_ERR_SESSION, "the session has been finalized already");
}

int session_finalize(struct session **session) {
    struct session *ending = *session;
    TRY(require_open(ending));
    TRY(comms_detach_buffers(ending));
    if (ending->send_buffer) TRY(send_buffer_detach_all(&ending->send_buffer));
    if (world_users == 1) TRY(p2p_drain()); /* nobody will poll for its sends from now on */
    comms_close(ending);
    ending->finalized = true;
    object_release(&ending->object);
    layers_release();
    *session = NULL;
    return MPI_SUCCESS;
}

int session_get_info(const struct session *session, struct info **made) {
    struct info *info;
    TRY(info_create(&info));
    int error = info_set(info, "thread_level", thread_level_name(session->thread_level));
    if (!error) error = info_set(info, "mpi_memory_alloc_kinds", session->memory_kinds);
    return info_give(info, error, made);
}

int session_count_psets(int *count) {
    *count = LENGTH_OF(process_sets);
    return MPI_SUCCESS;
}

int session_get_pset_name(int n, int *capacity, char *name) {
    if (n < 0 || n >= (int)LENGTH_OF(process_sets))
        return error_raise(MPI_ERR_ARG, "n is %d, but there are %zu process sets", n,
                           LENGTH_OF(process_sets));
    if (*capacity < 0 || (*capacity > 0 && !name))
        return error_raise(MPI_ERR_ARG, "pset_len is %d; give the size of pset_name, or 0",
                           *capacity);
    string_give(process_sets[n], capacity, name);
    return MPI_SUCCESS;
}

static int find_process_set(const char *name, int *first, int *size) {
    bool is_world = !strcasecmp(name, PSET_WORLD);
    if (!is_world && strcasecmp(name, PSET_SELF) != 0)
        return error_raise(
            MPI_ERR_ARG, "there is no process set \"%s\"; use " PSET_WORLD " or " PSET_SELF, name);
    *first = is_world ? 0 : boot.rank;
    *size = is_world ? boot.size : 1;
    return MPI_SUCCESS;
}

int session_get_pset_info(const char *name, struct info **made) {
    int first, size;
    struct info *info;
    TRY(find_process_set(name, &first, &size));
    TRY(info_create(&info));
    return info_give(info, info_set_number(info, "mpi_size", size), made);
}

int session_make_group(struct session *session, const char *name, struct group **made) {
    int first, size;
    TRY(require_open(session));
    TRY(find_process_set(name, &first, &size));
    TRY(group_of_range(first, size, session, made));
    (*made)->handles++;
    return MPI_SUCCESS;
}
