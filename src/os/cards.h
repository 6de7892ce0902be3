/* Which of a host's network cards a rank should use. */
#pragma once

enum { CARD_LIMIT = 32 };

/* Where the kernel describes devices: /sys, or what SYSFS_PATH says, as for libibverbs. */
const char *sysfs_root(void);

/* Finds the cards that are nearest to this process's CPUs, and returns how many there are.
 *
 * `devices` has each card's folder below sysfs_root(), such as "class/net/eth0/device"; cards past
 * CARD_LIMIT are left out. `order` gets the indexes of the nearest. The first is the one for this
 * rank, chosen so that a host's ranks take equally near cards in turn. */
int cards_nearest(const char *const *devices, int count, int local_rank, int *order);
