/* Everything that a user of another launcher may say to mpirun: flags, the words in their values,
 * the keys of host files, and the parameters and variables that stand for flags. flags.def is the
 * one list of them, from which the parser, the manual and a test all work.
 *
 * A function here that returns `char *` gives NULL, or a malloc'ed reason why it failed. */
#pragma once

#include "base/words.h"
#include "mpirun/head/job.h"

/* Where a name is written. */
enum flag_kind {
    KIND_FLAG,
    KIND_LEVEL,    /* first in the value of --map-by, --rank-by or --bind-to */
    KIND_MODIFIER, /* after a colon there */
    KIND_OUTPUT,
    KIND_DISPLAY,
    KIND_RUNTIME,
    KIND_HOST_KEY,
    KIND_PARAMETER,
    KIND_VARIABLE,
};

enum flag_treatment {
    FLAG_HEADING,  /* no flag: it starts a section, and gives the kind of the rows in it */
    FLAG_CALLS,    /* `take` */
    FLAG_STORES,   /* `number`, for the reader of its kind */
    FLAG_MEANS,    /* the flags in `text`, with its value for %s */
    FLAG_HARMLESS, /* cannot matter here, so it is accepted in silence */
    FLAG_IGNORED,  /* with a note */
    FLAG_REFUSED,  /* with the alternative */
};

/* Flags take effect in three rounds, each in the order of the command line. */
enum flag_round {
    ROUND_LAST,       /* after the parameters and variables that stand for flags, so as to win */
    ROUND_AT_ONCE,    /* before the parameters are loaded */
    ROUND_PARAMETERS, /* right after that */
};

struct flag_use;

struct flag {
    enum flag_treatment treatment;
    const char *names; /* with blanks between them */
    /* A placeholder for each value. One in brackets counts only after an equals sign. Outside the
     * command line, a name with no value is a switch, and OFF marks one that acts when it is off.
     */
    const char *values;
    const char *text; /* for the manual, and for a note or a refusal */
    char *(*take)(const struct flag_use *use);
    /* What the handler is to do for this row. Each handler says which of these it reads. */
    int number;
    const char *word;
    bool *switched;
    const char **kept;
    enum flag_round round;
    bool is_for_whole_job; /* though some launchers let each program have its own */
};

/* One occurrence of a flag. Its texts must last as long as mpirun. */
struct flag_use {
    const struct flag *row;
    const char *name; /* as it was typed, or else what it stands in for */
    const char *values[2];
    int strength; /* of its source, for the parameters that it sets */
    struct job *job;
    int app;
};

/* Defines a handler. flag_table.c declares each one that flags.def names. */
#define FLAG_HANDLER(name) char *name(const struct flag_use *use)

/* By the whole name, or else if `may_be_short` by a beginning that only one row has; or NULL. */
const struct flag *flag_find(enum flag_kind kind, struct word name, bool may_be_short);
/* The name of that kind that `typed` was meant to be, or NULL. */
const char *flag_nearest(enum flag_kind kind, const char *typed);
int flag_value_count(const struct flag *row);
/* Prints the flags' names, or with `whole_table` every row, with tabs between its columns. */
void flags_print(bool whole_table);

/* Carries out a flag, or queues it for its round. */
char *flag_apply(const struct flag_use *use);
/* Carries out the queued flags of the round, and from then on queues none of it. */
void flags_run_round(enum flag_round round);
/* Carries out a name that is not on the command line, with the value that it has or NULL. */
char *flag_apply_setting(struct flag_use use, const char *value);
/* Carries out a list such as tag,dir=logs:nocopy, which is the value of `flag`. */
char *flag_apply_directives(const struct flag_use *flag, enum flag_kind kind);
/* What a row that is ignored or refused has to say about `name`; NULL for any other. */
char *flag_object(const struct flag *row, const char *name);

/* A sentence about something that is not honoured. All are printed as one note. */
PRINTF_LIKE(1) void flags_note(const char *format, ...);
void flags_print_notes(bool is_quiet);

/* Reads the first value. */
char *flag_number(const struct flag_use *use, int minimum, int maximum, int *number);
/* Formats a text that lasts as long as mpirun. */
PRINTF_LIKE(1) char *text_keep(const char *format, ...);
/* Frees `*field`, and lets it take over `text`. */
void text_replace(char **field, char *text);
