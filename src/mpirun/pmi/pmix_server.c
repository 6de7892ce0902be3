/* The host's side of libpmix's server. The library speaks the protocol and keeps the data; it is
 * told who the ranks are, and calls back for what needs the rest of the job.
 *
 * It calls back on a thread of its own. Each such call is copied into an upcall, whose address goes
 * through a pipe to the agent's loop, so no other state is shared. The rank waits meanwhile. */
#include "mpirun/pmi/service.h"

#ifdef SLUICE_PMIX

#include "config/parameters.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pmix.h>
#include <pmix_server.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PMIX_FUNCTIONS(X)                                                                          \
    X(server_init)                                                                                 \
    X(server_finalize)                                                                             \
    X(server_register_nspace) X(server_register_client) X(server_setup_fork) X(Error_string)

static struct {
#define FIELD(name) __typeof__(PMIx_##name) *(name);
    PMIX_FUNCTIONS(FIELD)
#undef FIELD
} pmix;

static int port;
static bool is_started;

struct upcall {
    enum { CONNECTED, FINALIZED, ABORTED, FENCE } kind;
    pmix_proc_t *procs;
    size_t proc_count;
    int status;
    struct bytes bytes; /* a fence's data, or the words of an abort */
    pmix_op_cbfunc_t done;
    pmix_modex_cbfunc_t fence_done;
    void *context;
};

static struct source upcalls;
static int upcall_input;

static pmix_status_t post(struct upcall call, const pmix_proc_t *procs, const char *bytes,
                          size_t size) {
    struct upcall *copy = allocate(1, sizeof *copy);
    *copy = call;
    copy->procs = allocate(call.proc_count, sizeof *procs);
    memcpy(copy->procs, procs, call.proc_count * sizeof *procs);
    buffer_add(&copy->bytes, bytes, size);
    return write(upcall_input, (void *)&copy, sizeof(void *)) > 0 ? PMIX_SUCCESS : PMIX_ERROR;
}

static pmix_status_t on_connected(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *context) {
    (void)object;
    return post((struct upcall){CONNECTED, .proc_count = 1, .done = done, .context = context}, proc,
                NULL, 0);
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done,
                                  void *context) {
    (void)object;
    return post((struct upcall){FINALIZED, .proc_count = 1, .done = done, .context = context}, proc,
                NULL, 0);
}

static pmix_status_t on_abort(const pmix_proc_t *proc, void *object, int status, const char *text,
                              pmix_proc_t *victims, size_t victim_count, pmix_op_cbfunc_t done,
                              void *context) {
    (void)object, (void)victims, (void)victim_count;
    if (!text || strcmp(text, "N/A") == 0) text = "";
    return post((struct upcall){ABORTED, .proc_count = 1, .status = status, .done = done,
                                .context = context},
                proc, text, strlen(text) + 1);
}

static pmix_status_t on_fence(const pmix_proc_t *procs, size_t proc_count, const pmix_info_t *info,
                              size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                              void *context) {
    (void)info, (void)info_count;
    return post(
        (struct upcall){FENCE, .proc_count = proc_count, .fence_done = done, .context = context},
        procs, data, size);
}

/* Only if there is such a function does libpmix remove the files that a rank names for clean-up. */
static pmix_status_t on_job_control(const pmix_proc_t *proc, const pmix_proc_t *targets,
                                    size_t target_count, const pmix_info_t *info, size_t info_count,
                                    pmix_info_cbfunc_t done, void *context) {
    (void)proc, (void)targets, (void)target_count, (void)info, (void)info_count, (void)done,
        (void)context;
    return PMIX_ERR_NOT_SUPPORTED;
}

static struct service *service_named(const char *name) {
    list_for_each_item (struct share, share, &shares) {
        struct service *service = share->service;
        if (service && strcmp(service->name, name) == 0) return service;
    }
    return NULL;
}

static void upcall_free(void *context) {
    struct upcall *call = context;
    buffer_free(&call->bytes);
    free(call->procs);
    free(call);
}

static void leave_fence(struct service *service, struct reader data, void *context) {
    (void)service;
    struct upcall *call = context;
    buffer_free(&call->bytes);
    buffer_add(&call->bytes, data.data, data.size);
    call->fence_done(PMIX_SUCCESS, call->bytes.data, call->bytes.size, call->context, upcall_free,
                     call);
}

static int compare_ranks(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* A fence is named by its ranks. False if they are not all of this job. */
static bool enter_fence(struct service *service, struct upcall *call) {
    const struct job *job = service->share->job;
    int count = (int)call->proc_count, *ranks = allocate(count, sizeof *ranks);
    bool is_whole_job = false, is_valid = true;
    for (int i = 0; i < count; i++) {
        const pmix_proc_t *proc = &call->procs[i];
        bool is_wildcard = proc->rank == PMIX_RANK_WILDCARD;
        is_whole_job |= is_wildcard;
        is_valid &= strcmp(proc->nspace, service->name) == 0 &&
                    (is_wildcard || proc->rank < (pmix_rank_t)job->size);
        ranks[i] = is_valid && !is_wildcard ? (int)proc->rank : 0;
    }
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    struct bytes name = {0};
    buffer_print(&name, "pmix");
    for (int i = 0; i < count && !is_whole_job; i++) buffer_print(&name, " %d", ranks[i]);
    if (is_valid)
        fence_enter(service, name.data, job_count_hosts(job, is_whole_job ? NULL : ranks, count),
                    (struct reader){call->bytes.data, call->bytes.size}, leave_fence, call);
    buffer_free(&name);
    free(ranks);
    return is_valid;
}

static void handle(struct upcall *call) {
    struct service *service = service_named(call->procs->nspace);
    if (call->kind == FENCE) {
        if (!service || !enter_fence(service, call))
            call->fence_done(PMIX_ERR_NOT_SUPPORTED, NULL, 0, call->context, upcall_free, call);
        return;
    }
    struct rank *rank =
        service ? agent_find_rank(service->share->job->number, (int)call->procs->rank) : NULL;
    if (rank && call->kind == CONNECTED) rank_note_join(rank, JOINED_BY_PMIX);
    if (rank && call->kind == FINALIZED) rank_note_finalize(rank, JOINED_BY_PMIX);
    if (rank && call->kind == ABORTED) service_abort(rank, call->status, call->bytes.data);
    if (call->done) call->done(PMIX_SUCCESS, call->context);
    upcall_free(call);
}

static void on_upcalls(struct source *source) {
    for (struct upcall *call; read(source->fd, (void *)&call, sizeof(void *)) > 0;) handle(call);
}

static void check(pmix_status_t status, const char *what) {
    if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED)
        die("cannot serve PMIx on host %s: %s failed (%s)", this_host_name, what,
            pmix.Error_string(status));
}

/* NOLINTBEGIN(bugprone-macro-parentheses): an array takes only a bare string literal */
#define INFO(name, kind, field, content)                                                           \
    {                                                                                              \
        .key = name, .value = { kind, .data.field = content }                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Only this host's name is known here, so the others go by their numbers. */
static void describe_hosts(const struct share *share, int host_count, char **names,
                           struct bytes *name_list, struct bytes *rank_lists) {
    const struct rank_map *map = &share->job->ordinals;
    for (int host = 0; host < host_count; host++) {
        bool is_own = host == rank_map_host(map, share->ranks->number);
        names[host] = is_own ? text_copy(this_host_name) : text_format("host-%d-of-the-job", host);
        buffer_print(name_list, "%s%s", host ? "," : "", names[host]);
        const char *separator = host ? ";" : "";
        rank_map_for_each (rank, map, host) {
            buffer_print(rank_lists, "%s%d", separator, rank);
            separator = ",";
        }
    }
}

enum { JOB_FACT_COUNT = 8, RANK_FACT_COUNT = 6 };

struct rank_facts {
    pmix_data_array_t array;
    pmix_info_t items[RANK_FACT_COUNT];
};

static void register_job(struct service *service) {
    const struct share *share = service->share;
    const struct job *job = share->job;
    int host_count = job_count_hosts(job, NULL, 0), *placed = allocate(host_count, sizeof *placed);
    char **names = allocate(host_count, sizeof *names);
    struct bytes name_list = {0}, rank_lists = {0};
    describe_hosts(share, host_count, names, &name_list, &rank_lists);
    const pmix_info_t job_facts[JOB_FACT_COUNT] = {
        INFO(PMIX_JOB_SIZE, PMIX_UINT32, uint32, job->size),
        INFO(PMIX_UNIV_SIZE, PMIX_UINT32, uint32, job->universe_size),
        INFO(PMIX_MAX_PROCS, PMIX_UINT32, uint32, job->universe_size),
        INFO(PMIX_JOB_NUM_APPS, PMIX_UINT32, uint32, job->app_count),
        INFO(PMIX_NUM_NODES, PMIX_UINT32, uint32, host_count),
        INFO(PMIX_LOCAL_SIZE, PMIX_UINT32, uint32, share->count),
        INFO(PMIX_NODE_MAP, PMIX_STRING, string, name_list.data),
        INFO(PMIX_PROC_MAP, PMIX_STRING, string, rank_lists.data),
    };
    pmix_info_t *facts = allocate(JOB_FACT_COUNT + job->size, sizeof *facts);
    struct rank_facts *ranks = allocate(job->size, sizeof *ranks);
    memcpy(facts, job_facts, sizeof job_facts);
    for (int rank = 0; rank < job->size; rank++) {
        int host = rank_map_host(&job->ordinals, rank);
        uint16_t local_rank = (uint16_t)placed[host]++;
        ranks[rank] =
            (struct rank_facts){{PMIX_INFO, RANK_FACT_COUNT, ranks[rank].items},
                                {INFO(PMIX_RANK, PMIX_PROC_RANK, rank, rank),
                                 INFO(PMIX_APPNUM, PMIX_UINT32, uint32, job_app_of(job, rank)),
                                 INFO(PMIX_LOCAL_RANK, PMIX_UINT16, uint16, local_rank),
                                 INFO(PMIX_NODE_RANK, PMIX_UINT16, uint16, local_rank),
                                 INFO(PMIX_NODEID, PMIX_UINT32, uint32, host),
                                 INFO(PMIX_HOSTNAME, PMIX_STRING, string, names[host])}};
        facts[JOB_FACT_COUNT + rank] =
            (pmix_info_t)INFO(PMIX_PROC_DATA, PMIX_DATA_ARRAY, darray, &ranks[rank].array);
    }
    pmix_proc_t proc = {0};
    snprintf(proc.nspace, sizeof proc.nspace, "%s", service->name);
    check(pmix.server_register_nspace(proc.nspace, share->count, facts, JOB_FACT_COUNT + job->size,
                                      NULL, NULL),
          "PMIx_server_register_nspace");
    for (int i = 0; i < share->count; i++) {
        proc.rank = share->ranks[i].number;
        check(pmix.server_register_client(&proc, geteuid(), getegid(), NULL, NULL, NULL),
              "PMIx_server_register_client");
    }
    service->is_known_to_pmix = true;
    free(ranks);
    free(facts);
    buffer_free(&rank_lists);
    buffer_free(&name_list);
    for (int host = 0; host < host_count; host++) free(names[host]);
    free((void *)names);
    free(placed);
}

static void load(void) {
    /* Global, because its own plug-ins may take their symbols from it. It is never unloaded. */
    void *library = dlopen(parameters.pmix_library, RTLD_NOW | RTLD_GLOBAL);
    bool is_whole = library;
#define LOAD(name) is_whole = is_whole && (*(void **)&pmix.name = dlsym(library, "PMIx_" #name));
    PMIX_FUNCTIONS(LOAD)
#undef LOAD
    if (!is_whole)
        die("the ranks on host %s run on their own MPI library, which needs PMIx, but %s; install "
            "libpmix there, or set pmix_library",
            this_host_name, dlerror());
}

/* The library tells its address only in the environment that it would give a rank. */
static int find_port(void) {
    char **variables = NULL;
    int found = 0;
    check(pmix.server_setup_fork(&(pmix_proc_t){"sluice", 0}, &variables),
          "PMIx_server_setup_fork");
    for (char **variable = variables; variable && *variable; free(*variable++))
        if (text_starts_with(*variable, "PMIX_SERVER_URI") && strstr(*variable, "//127.0.0.1:"))
            text_to_number(strrchr(*variable, ':') + 1, 1, UINT16_MAX, &found);
    free((void *)variables);
    if (!found) check(PMIX_ERR_UNREACH, "listening on 127.0.0.1");
    return found;
}

static void start(void) {
    static pmix_server_module_t host = {.client_connected = on_connected,
                                        .client_finalized = on_finalized,
                                        .abort = on_abort,
                                        .fence_nb = on_fence,
                                        .job_control = on_job_control};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) die("cannot serve PMIx: %s", errno_text(errno));
    make_nonblocking(ends[0]);
    source_open(&upcalls, ends[0], POLLIN, on_upcalls);
    upcall_input = ends[1];
    load();
    /* The other stores are files, which a container may not see. */
    setenv("PMIX_MCA_gds", "hash", 1);
    setenv("PMIX_MCA_psec", "native", 1);
    pmix_info_t settings[] = {
        INFO(PMIX_SERVER_NSPACE, PMIX_STRING, string, "sluice"),
        INFO(PMIX_SERVER_RANK, PMIX_PROC_RANK, rank, 0),
        INFO(PMIX_HOSTNAME, PMIX_STRING, string, (char *)this_host_name),
    };
    check(pmix.server_init(&host, settings, LENGTH_OF(settings)), "PMIx_server_init");
    is_started = true;
    port = find_port();
}

int pmix_server_start(void) {
    if (!is_started) start();
    list_for_each_item (struct share, share, &shares) {
        struct service *service = share->service;
        if (service && !service->is_known_to_pmix) register_job(service);
    }
    return port;
}

void pmix_server_stop(void) {
    if (is_started) pmix.server_finalize();
    is_started = false;
}

#else

int pmix_server_start(void) {
    die("the ranks on host %s run on their own MPI library, which needs PMIx, but this Sluice was "
        "built without libpmix's headers",
        this_host_name);
}

void pmix_server_stop(void) {}

#endif
