/* The flags that print something and exit. */
#include "mpirun/cli/flags.h"
#include "mpirun/cli/options.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static const char help[] =
    "usage: mpirun [FLAG...] PROGRAM [ARGUMENT...] [: [FLAG...] PROGRAM ...]\n"
    "\n"
    "  -n, -np N          run N ranks (default: one for each slot or core)\n"
    "  -N N               run N ranks on each host\n"
    "  -H a,b:4           use these hosts, with 4 slots on b\n"
    "  --hostfile FILE    use the hosts in FILE\n"
    "  --map-by WHAT      slot, node, core, socket, numa, seq or ppr:N:WHAT; :PE=N\n"
    "  --bind-to WHAT     core, hwthread, socket, numa or none\n"
    "  --report-bindings  show each rank's CPUs; --display-map shows its host\n"
    "  -x NAME[=VALUE]    set a variable for the ranks\n"
    "  --wdir DIR         run in DIR\n"
    "  --mca NAME VALUE   set a parameter; sluice_info --all lists them\n"
    "  --tag-output       start each line with its rank\n"
    "  --timeout SECONDS  show what each rank waits for, and end the job\n"
    "  --status PID       show what a running mpirun's ranks wait for; add --stacks\n"
    "  --check            report mistakes in the program's use of MPI\n"
    "  --backtrace        show the stack of a rank that crashes\n"
    "  --debug RANKS      hold these ranks in MPI_Init until gdb attaches\n"
    "  --stats            at the end, show where time, bytes and memory went\n"
    "  --report FILE      write that, with charts and findings, as an HTML page\n"
    "  --trace FILE       write each rank's calls as JSON that Perfetto opens\n"
    "  --version\n"
    "\n"
    "man mpirun has the other flags of Open MPI, MPICH and Intel MPI.\n";

FLAG_HANDLER(show_help) {
    (void)use;
    fputs(help, stdout);
    exit(0);
}

/* Scripts look for "(Open MPI)" and the version after it to choose their flags, which do work. */
FLAG_HANDLER(show_version) {
    (void)use;
    puts("mpirun (Sluice) " SLUICE_VERSION ", which takes the flags of mpirun (Open MPI) 4.1.0\n\n"
         "An MPI 5.0 launcher. It also takes most flags of Open MPI 5, MPICH and Intel MPI,\n"
         "and runs the programs that were built with them.");
    exit(0);
}

FLAG_HANDLER(show_flags) {
    flags_print(use->values[0]);
    exit(0);
}

FLAG_HANDLER(show_status) {
    return flag_number(use, 1, INT_MAX, &options.status_pid);
}
