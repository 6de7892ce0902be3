/* A file's hints, and the choice of the ranks that gather its collective accesses. */
#pragma once

#include "io/file.h"

/* Local. Sets `host_count`, `aggregators` and the default hints. */
int hints_init(struct file *file);
/* Collective: rank 0's hints hold for all. Follows an agreement. */
int hints_update(struct file *file, const struct info *info);
/* For a new file, before the umask. */
int hints_permissions(const struct info *info);
/* Whether the hints say how a new file is to be striped. */
bool hints_ask_for_layout(const struct info *info);
/* For rank 0, once it has opened the file, which it did with OPEN_WITHOUT_LAYOUT if `sets_layout`.
 */
void hints_fit_to_stripes(struct file *file, const struct info *info, bool sets_layout);
