#pragma once

#include "sluice/transport.h"

/* Shared memory for peers of another job. Like a network transport, it has an address. */
extern const struct sluice_transport sm_between_jobs;
