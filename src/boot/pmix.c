/* PMIx, as under `srun --mpi=pmix` and Open MPI's mpirun. Its library is loaded only then. */
#include "boot/launcher.h"

#ifdef SLUICE_PMIX

#include "base/error.h"
#include "base/report.h"
#include "boot/exchange.h"
#include "boot/protocol.h"
#include "config/parameters.h"

#include <dlfcn.h>
#include <pmix.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PMIX_FUNCTIONS(X)                                                                          \
    X(Init) X(Finalize) X(Abort) X(Put) X(Commit) X(Fence) X(Get) X(Error_string)

static struct {
#define FIELD(name) __typeof__(PMIx_##name) *(name);
    PMIX_FUNCTIONS(FIELD)
#undef FIELD
} pmix;

static pmix_proc_t self;

static int load(void) {
    /* Global, because its own plug-ins may take their symbols from it. It is never unloaded. */
    void *library = dlopen(parameters.pmix_library, RTLD_NOW | RTLD_GLOBAL);
    bool is_whole = library;
#define LOAD(name) is_whole = is_whole && (*(void **)&pmix.name = dlsym(library, "PMIx_" #name));
    PMIX_FUNCTIONS(LOAD)
#undef LOAD
    if (is_whole) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER,
                       "the launcher speaks PMIx, but %s; install libpmix or set pmix_library, or "
                       "use srun --mpi=pmi2 or Sluice's mpirun",
                       dlerror());
}

static int check(pmix_status_t status, const char *what) {
    if (status == PMIX_SUCCESS) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER, "%s failed (%s); try srun --mpi=pmi2 or Sluice's mpirun",
                       what, pmix.Error_string(status));
}

static const char *full_key(const char *key, pmix_key_t full) {
    snprintf(full, sizeof(pmix_key_t), "sluice.%s", key);
    return full;
}

static int put(const char *key, const void *data, size_t size) {
    pmix_key_t full;
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)data, size}};
    return check(pmix.Put(PMIX_GLOBAL, full_key(key, full), &value), "PMIx_Put");
}

static int fence(void) {
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, .data.flag = true}};
    pmix_proc_t all = self;
    all.rank = PMIX_RANK_WILDCARD;
    TRY(check(pmix.Commit(), "PMIx_Commit"));
    return check(pmix.Fence(&all, 1, &collect, 1), "PMIx_Fence");
}

static int get(int rank, const char *key, void *data, size_t *size) {
    pmix_key_t full;
    pmix_proc_t owner = self;
    pmix_value_t *value;
    owner.rank = rank;
    TRY(check(pmix.Get(&owner, full_key(key, full), NULL, 0, &value), "PMIx_Get"));
    bool is_bytes = value->type == PMIX_BYTE_OBJECT,
         fits = is_bytes && value->data.bo.size <= *size;
    if (fits && (*size = value->data.bo.size)) memcpy(data, value->data.bo.bytes, *size);
    if (is_bytes) free(value->data.bo.bytes);
    free(value);
    return fits ? MPI_SUCCESS
                : error_raise(MPI_ERR_OTHER, "rank %d runs another version of Sluice", rank);
}

/* NULL if the launcher does not say. */
static pmix_value_t *get_fact(pmix_rank_t rank, const char *key) {
    pmix_info_t optional = {.key = PMIX_OPTIONAL, .value = {PMIX_BOOL, .data.flag = true}};
    pmix_proc_t owner = self;
    pmix_key_t full;
    pmix_value_t *value;
    owner.rank = rank;
    snprintf(full, sizeof full, "%s", key);
    return pmix.Get(&owner, full, &optional, 1, &value) == PMIX_SUCCESS ? value : NULL;
}

static int get_number(pmix_rank_t rank, const char *key, int otherwise) {
    pmix_value_t *value = get_fact(rank, key);
    bool is_number = value && (value->type == PMIX_UINT32 || value->type == PMIX_INT);
    int number = is_number ? value->data.integer : otherwise;
    free(value);
    return number;
}

/* Slurm gives the map. Open MPI gives only the node of the ranks on this host, and a job is then
 * taken to be regular, with the ranks of the first node as the pattern. The exchange checks that.
 */
static void guess_map(void) {
    pmix_value_t *value = get_fact(PMIX_RANK_WILDCARD, PMIX_ANL_MAP);
    if (value && value->type == PMIX_STRING && value->data.string) {
        rank_map_parse(&boot.map, boot.size, value->data.string);
        free(value->data.string);
    }
    free(value);
    int hosts = get_number(PMIX_RANK_WILDCARD, PMIX_NUM_NODES, 0);
    if (boot.map.size || hosts < 1) return;
    int first = get_number(0, PMIX_NODEID, -2), width = hosts == 1 ? boot.size : 1;
    while (width < boot.size && get_number((pmix_rank_t)width, PMIX_NODEID, -1) == first) width++;
    bool uses_all_hosts = (boot.size - 1) / width + 1 >= hosts;
    if (uses_all_hosts) rank_map_add_block(&boot.map, 0, hosts, width, boot.size);
}

static void send_abort(int exit_code, const char *text) {
    fprintf(stderr, "%s\n", text);
    /* Some launchers take a status of 0 for no reason to end the job. */
    pmix.Abort(exit_code & 0xff ? exit_code : 1, "", NULL, 0);
}

/* PMIx starts a thread, which must not get the program's signals. */
static int connect_to_server(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pmix_status_t status = pmix.Init(&self, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return check(status, "PMIx_Init");
}

static int join(void) {
    static const struct exchange exchange = {put, fence, get};
    static const struct report_sink sink = {NULL, send_abort};
    const char *name = getenv("PMIX_NAMESPACE");
    if (!name || !getenv("PMIX_RANK") || exchange_is_taken(name)) return MPI_SUCCESS;
    if (strncmp(name, PMIX_NAMESPACE_START, strlen(PMIX_NAMESPACE_START)) == 0) return MPI_SUCCESS;
    exchange_take(name);
    TRY(load());
    TRY(connect_to_server());
    int size = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, 0);
    if (size < 1 || self.rank >= (pmix_rank_t)size)
        return check(PMIX_ERR_NOT_FOUND, "asking PMIx for the job's size");
    boot.rank = (int)self.rank;
    boot.size = size;
    report_configure(boot.rank, &sink);
    boot.app_number = get_number(self.rank, PMIX_APPNUM, 0);
    boot.universe_size = get_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE, 0);
    if (boot.rank == 0) guess_map();
    return exchange_form_job(&exchange);
}

static void leave(void) {
    pmix.Finalize(NULL, 0);
}

const struct launcher launcher_pmix = {join, leave, exchange_publish_contact, exchange_ask_contact};

#else

/* boot.c then sees a launcher that it cannot talk to, and says so. */
const struct launcher launcher_pmix = {0};

#endif
