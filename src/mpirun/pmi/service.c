#include "mpirun/pmi/service.h"

#include "config/parameters.h"
#include "os/linked_mpi.h"
#include "os/sonames.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool is_supplied(const char *soname) {
    return soname_find(soname);
}

bool service_is_needless(const char *program) {
    struct stat file;
    /* The loader ignores Sluice's variables for a program that changes its user or group. */
    return parameters.mpi_override_rpath && program_needs_library(program, is_supplied) &&
           stat(program, &file) == 0 && !(file.st_mode & (S_ISUID | S_ISGID)) &&
           !linked_mpi(program);
}

static struct service *service_of(struct share *share) {
    if (share->service) return share->service;
    struct service *service = share->service = allocate(1, sizeof *service);
    service->share = share;
    snprintf(service->name, sizeof service->name, PMIX_NAMESPACE_START "%016" PRIx64,
             share->job->id);
    list_init(&service->fences);
    strays_watch(service);
    return service;
}

/* These are what libpmix's own server would set. They are written here so that it need not be
 * loaded. A client takes the address for the newest version of the protocol that it knows. */
static void offer_pmix(const struct service *service, struct strings *environment) {
    static const char *const versions[] = {"2", "21", "3", "4", "41"};
    for (size_t i = 0; i < LENGTH_OF(versions); i++)
        environment_put(environment, "PMIX_SERVER_URI%s=sluice.0;tcp4://127.0.0.1:%d", versions[i],
                        pmix_relay_port());
    environment_put(environment, "PMIX_NAMESPACE=%s", service->name);
    environment_put(environment, "PMIX_HOSTNAME=%s", this_host_name);
    environment_put(environment, "PMIX_SECURITY_MODE=native");
    environment_put(environment, "PMIX_GDS_MODULE=hash");
    environment_put(environment, "PMIX_BFROP_BUFFER_TYPE=PMIX_BFROP_BUFFER_NON_DESC");
    /* Open MPI 4 would take a launcher that it does not know for no launcher at all. */
    environment_put(environment, "OMPI_MCA_schizo=ompi");
}

int service_offer(struct rank *rank, struct strings *environment) {
    const struct job *job = rank->share->job;
    offer_pmix(service_of(rank->share), environment);
    int ends[2];
    struct stat socket;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) return -1;
    fstat(ends[1], &socket);
    pmi_serve(rank, ends[0]);
    environment_put(environment, "PMI_FD=%d", ends[1]);
    environment_put(environment, OWN_PMI_VARIABLE "=%ju", (uintmax_t)socket.st_ino);
    /* The newest MPICH refuses to choose between PMI and PMIx. It takes PMIx if it has only that.
     */
    if (!app_variable(&job->apps[job_app_of(job, rank->number)], "MPIR_CVAR_PMI_VERSION"))
        environment_put(environment, "MPIR_CVAR_PMI_VERSION=1");
    return ends[1];
}

void service_abort(struct rank *rank, int status, const char *text) {
    rank_drain(rank);
    rank_report(rank, RANK_ABORT, status,
                "aborted with code %d, by MPI_Abort or an error in its own library%s%.200s", status,
                *text ? ": " : "", text);
}

void service_close(struct share *share) {
    struct service *service = share->service;
    if (!service) return;
    strays_conclude(service);
    for (int i = 0; i < share->count; i++) pmi_close(&share->ranks[i]);
    fences_free(service);
    pmi_store_free(service);
    free(service);
    share->service = NULL;
}
