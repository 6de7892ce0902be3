/* The processes that mpirun has declared dead, in a run with mpi_ft_enable.
 *
 * mpirun is a perfect failure detector. It declares a process dead only once that process is gone
 * or fenced off, and it tells every living rank of the run, those that start later included, of all
 * deaths in one order. So two ranks that know of equally many deaths know of the same ones. */
#pragma once

#include "sluice/transport.h"

/* Records the next death. The caller holds the lock of channel 0. */
void boot_take_death(struct sluice_peer name);
/* `handler` runs after each death is recorded, perhaps inside a poll. */
void boot_on_death(void (*handler)(void));
/* The death with this number, counted from 0, or NULL. It needs the lock of channel 0. */
const struct sluice_peer *boot_death(int number);

/* A barrier among the job's living ranks, held by mpirun. Entering does not wait. The barrier is
 * over once every rank has entered, died or ended, which channel 0 learns in a poll. */
int boot_enter_last_barrier(void);
bool boot_last_barrier_is_over(void);

void boot_forget_deaths(void);
