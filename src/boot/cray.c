/* HPE Cray's launchers: the mpiexec of PALS, and `srun --mpi=cray_shasta`. Their wire protocol is
 * not public, but Cray's PMI library offers it through the functions of PMI-2. */
#include "base/error.h"
#include "base/report.h"
#include "boot/exchange.h"
#include "boot/launcher.h"
#include "boot/protocol.h"
#include "boot/text_values.h"
#include "config/parameters.h"

#include <dlfcn.h>
#include <stdlib.h>

#define OTHER_WAYS "use mpiexec --pmi=pmix, srun --mpi=pmi2 or Sluice's mpirun"

enum {
    VALUE_SIZE = 1024,
    ANY_RANK = -1,
    ENTRIES_PER_RANK = 8, /* a note, keys, a verdict and a contact, some in several pieces */
};

static struct {
    int (*Init)(int *is_spawned, int *size, int *rank, int *app_number);
    int (*Finalize)(void);
    int (*Abort)(int ends_job, const char *text);
    int (*Info_GetJobAttr)(const char *name, char *value, int room, int *is_found);
    int (*KVS_Put)(const char *key, const char *value);
    int (*KVS_Fence)(void);
    int (*KVS_Get)(const char *job, int rank, const char *key, char *value, int room, int *length);
} pmi2;

static char value[VALUE_SIZE + 1];

static int load(void) {
    void *library = dlopen(parameters.pmi2_library, RTLD_NOW | RTLD_GLOBAL);
#define LOAD(name) (*(void **)&pmi2.name = dlsym(library, "PMI2_" #name))
    if (library && LOAD(Init) && LOAD(Finalize) && LOAD(Abort) && LOAD(Info_GetJobAttr) &&
        LOAD(KVS_Put) && LOAD(KVS_Fence) && LOAD(KVS_Get))
        return MPI_SUCCESS;
#undef LOAD
    return error_raise(MPI_ERR_OTHER,
                       "the launcher needs Cray's PMI, but %s; load the module cray-pmi, set "
                       "pmi2_library, or " OTHER_WAYS,
                       dlerror());
}

static int check(int status, const char *what) {
    if (status == 0) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER, "%s of %s failed with error %d; " OTHER_WAYS, what,
                       parameters.pmi2_library, status);
}

static int put_text(const char *key, const char *text) {
    return check(pmi2.KVS_Put(key, text), "PMI2_KVS_Put");
}

static int get_text(const char *key, const char **text) {
    *text = value;
    return check(pmi2.KVS_Get(NULL, ANY_RANK, key, value, VALUE_SIZE, &(int){0}), "PMI2_KVS_Get");
}

static int fence(void) {
    return check(pmi2.KVS_Fence(), "PMI2_KVS_Fence");
}

static void send_abort(int exit_code, const char *text) {
    (void)exit_code;
    fprintf(stderr, "%s\n", text);
    pmi2.Abort(true, "");
}

/* 0 if the launcher does not say. */
static long expected_size(void) {
    const char *size = getenv("PMI_SIZE");
    if (!size) size = getenv("SLURM_STEP_NUM_TASKS");
    return size ? strtol(size, NULL, 10) : 0;
}

static int join(void) {
    static const struct report_sink sink = {NULL, send_abort};
    if (!(getenv("PMI_CONTROL_PORT") || getenv("PALS_RANKID")) || getenv(LAUNCHER_VARIABLE) ||
        exchange_is_taken(NULL) || expected_size() == 1)
        return MPI_SUCCESS;
    exchange_take("cray");
    /* The library's store has a fixed size, which by default suits only Cray's own MPI. */
    snprintf(value, sizeof value, "%lld",
             ENTRIES_PER_RANK * (min64(expected_size(), INT32_MAX) + 4LL));
    if (expected_size() > 0) setenv("PMI_MAX_KVS_ENTRIES", value, false);
    TRY(load());
    int size = 0, rank = 0, app_number = 0, has_map = false;
    TRY(check(pmi2.Init(&(int){0}, &size, &rank, &app_number), "PMI2_Init"));
    /* Slurm has a library of the same name, which finds no job here and yet succeeds. */
    if (rank < 0 || rank >= size || size < expected_size())
        return error_raise(MPI_ERR_OTHER,
                           "%s does not know this job, so it may not be Cray's; load the module "
                           "cray-pmi, set pmi2_library, or " OTHER_WAYS,
                           parameters.pmi2_library);
    boot.rank = rank;
    boot.size = size;
    boot.app_number = (int)max64(app_number, 0);
    report_configure(rank, &sink);
    if (rank == 0 &&
        pmi2.Info_GetJobAttr("PMI_process_mapping", value, VALUE_SIZE, &has_map) == 0 && has_map)
        rank_map_parse(&boot.map, size, value);
    return text_values_form_job((struct text_store){put_text, fence, get_text});
}

static void leave(void) {
    pmi2.Finalize();
}

const struct launcher launcher_cray = {join, leave, exchange_publish_contact, exchange_ask_contact};
