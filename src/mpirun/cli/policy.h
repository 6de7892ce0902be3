/* The flags about placement, and the words of --map-by, --rank-by and --bind-to. */
#pragma once

#include "mpirun/cli/flags.h"

/* First words that are no level of the hardware. They continue enum level. */
enum {
    WORD_PPR = LEVEL_COUNT,
    WORD_SEQ,
    WORD_RANK_FILE,
    WORD_PE_LIST,
    WORD_CPU_LIST,
    WORD_FILL,
    WORD_SPAN,
    WORD_RR,
    WORD_USER
};
enum {
    MODIFIER_PE,
    MODIFIER_PE_LIST,
    MODIFIER_FILE,
    MODIFIER_SPAN,
    MODIFIER_ORDERED,
    MODIFIER_OVERSUBSCRIBE,
    MODIFIER_NO_OVERSUBSCRIBE,
    MODIFIER_NO_LOCAL,
    MODIFIER_THREADS,
    MODIFIER_CORES,
    MODIFIER_REPORT
};

/* Each fills in the job's policy from a flag's value, or returns a malloc'ed reason why not. */
char *policy_read_mapping(struct job *job, const char *text);
char *policy_read_ranking(struct job *job, const char *text);
char *policy_read_binding(struct job *job, const char *text);
/* Gives the ranks of each host in turn the CPUs of a list such as 0,4-6: `width` of them each. */
char *policy_read_ordered_list(struct job *job, const char *flag, const char *list, int width);

/* Reads the parameters that hold the policies, once all flags have had their say. */
char *policy_complete(struct job *job);
