/* The findings of --check, as they come from the ranks. The first of each group is printed at once,
 * and the end of the run says how often each came. */
#pragma once

#include "mpirun/wire/tree.h"

/* Exits with a line if the file of --check-json cannot be written. */
void check_begin(void);
/* Handles RANK_FINDING. */
void check_receive(const struct control_message *message, struct reader payload);
/* Handles RANK_ABORT too, since a deadlock or a fatal error belongs in the JSON file. */
void check_note_abort(struct reader payload);
/* Adds a sentence for each group, for the profile. */
void check_list(struct strings *sentences);
/* Prints the summary and writes the JSON file; false if there was an error. */
bool check_finish(void);
