/* What the modelled library calls in place of the hardware and the kernel. */
#pragma once

/* Makes the host's shared memory. */
void hooks_open(void);

int model_rank(void);
int model_size(void);
int model_segment(void); /* the descriptor */

void model_relax(void);
void model_prefetch_for_write(const void *address);
