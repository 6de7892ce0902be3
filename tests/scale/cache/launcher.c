/* The modelled library's launcher, which the linker puts in the place of mpirun's. */
#include "boot/launcher.h"

#include "base/error.h"
#include "hooks.h"

static int join(void) {
    TRY(boot_set_size(model_rank(), model_size()));
    boot.job = 1;
    boot.universe_size = boot.host_cpus = model_size();
    boot.segment_fd = model_segment();
    return MPI_SUCCESS;
}

/* One host needs no addresses, and the modelled ranks never finalize. */
const struct launcher __wrap_launcher_mpirun = {
    .join = join}; /* NOLINT(bugprone-reserved-identifier) */
