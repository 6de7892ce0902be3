/* What sets the cards apart, from their providers in rdma-core and their drivers in Linux. Limits
 * that firmware chooses are typical values. */
#include "fabric.h"

#include <errno.h>
#include <string.h>

static const struct profile profiles[] = {
    /* A ConnectX card on InfiniBand. */
    {.name = "mlx5",
     .has_srq = true,
     .has_atomics = true,
     .reports_last_receive = true,
     .max_qp = 1 << 17,
     .full_error = ENOMEM,
     .max_inline = MAX_INLINE,
     .inline_error = EINVAL},
    /* Broadcom. Its provider checks a queue pair's limits itself, and then returns with no errno.
     * Its driver has reported the last receive only with an error that the card itself found. */
    {.name = "bnxt_re",
     .is_roce = true,
     .has_srq = true,
     .has_atomics = true,
     .max_qp = 1 << 16,
     .full_error = ENOMEM,
     .max_inline = 96},
    /* Intel's E810. Only the generation after it has shared receive queues and atomics. */
    {.name = "irdma",
     .is_roce = true,
     .max_qp = 1 << 12,
     .full_error = EOVERFLOW,
     .max_inline = 101,
     .inline_error = EINVAL},
};

const struct profile *profile_named(const char *name) {
    for (size_t p = 0; p < sizeof profiles / sizeof *profiles; p++)
        if (strcmp(name, profiles[p].name) == 0) return &profiles[p];
    require(false, "STAND_IN_VERBS_PROFILE must be mlx5, bnxt_re or irdma");
    return profiles;
}
