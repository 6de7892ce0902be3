/* The flags about the run as a whole: how it starts, how long it may take, and what it reports. */
#pragma once

#include "mpirun/cli/flags.h"

/* What take_switch() turns on; it is the row's number. */
enum { SWITCH_DISPLAY_MAP, SWITCH_ONLY_MAP, SWITCH_STATS, SWITCH_STACKS };

FLAG_HANDLER(take_switch);
FLAG_HANDLER(take_quiet);
FLAG_HANDLER(take_timeout);
FLAG_HANDLER(take_debugged_ranks);
FLAG_HANDLER(take_pid_file);
enum { CHECK_ALONE, CHECK_JSON, CHECK_SUPPRESS };
FLAG_HANDLER(take_check);
FLAG_HANDLER(take_report);
FLAG_HANDLER(take_trace);
FLAG_HANDLER(take_universe_size);
FLAG_HANDLER(take_launcher);
FLAG_HANDLER(take_launcher_arguments);
FLAG_HANDLER(take_fault_tolerance);
/* The row's number is the kind of the directives. */
FLAG_HANDLER(take_directives);
