/* The modelled library's launcher, which the linker puts in the place of mpirun's. */
#include "boot/launcher.h"

#include "base/error.h"
#include "hooks.h"

static int join(void) {
    boot.rank = model_rank();
    boot.size = model_size();
    if (!rank_map_add(&boot.map, 0, boot.size)) return error_no_memory("the list of ranks");
    boot.job = 1;
    boot.universe_size = boot.host_cpus = model_size();
    boot.segment_fd = model_segment();
    return MPI_SUCCESS;
}

/* One host needs no addresses, and the modelled ranks never finalize. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses the name */
const struct launcher __wrap_launcher_mpirun = {.join = join};
