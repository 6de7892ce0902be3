/* The run-time parameters: one field for each row of parameters.def. */
#pragma once

#include "base/compiler.h"

typedef bool parameter_FLAG;
typedef int64_t parameter_NUMBER;
typedef int64_t parameter_BYTES;
typedef const char *parameter_TEXT;
typedef const char *parameter_CHOICE;

struct parameters {
#define PARAMETER(name, type, ...) parameter_##type name;
#include "config/parameters.def"
#undef PARAMETER
};

extern HIDDEN struct parameters parameters;

/* Reads defaults, files and the environment. Does nothing if they are loaded already. */
int parameters_load(void);
void parameters_unload(void);

/* The text of any parameter, also of one that only a plug-in knows; NULL if it is not set. */
const char *parameter_text(const char *name);

/* Sets a parameter as `--mca name text` does, above every other source. A bad value or a misspelt
 * name is an error. Open MPI's parameters that mean nothing here are accepted. */
int parameter_set(const char *name, const char *text);

/* Of two settings of one name the stronger is in force, and among equals the later. */
enum parameter_strength {
    FROM_USUAL_FILE = 1,
    FROM_FIRST_NAMED_FILE = 1 << 20, /* each further one is weaker by one */
    FROM_FIRST_TUNE_FILE = 2 << 20,
    FROM_OTHER_VARIABLE, /* of another launcher, such as I_MPI_PIN */
    FROM_OPEN_MPI_VARIABLE,
    FROM_SLUICE_VARIABLE,
    FROM_COMMAND_LINE,
};

/* As parameter_set(), for a name that need not be Sluice's. `origin` is for messages. */
int parameter_set_from(const char *name, const char *text, const char *origin, int strength);
/* Visits the settings in force whose names are no parameter's, the weakest first. */
void parameters_visit_others(void (*visit)(const char *name, const char *text, const char *origin,
                                           int strength));
/* Warns of misspelt names in files and the environment, which loading passes over. For commands:
 * every rank would say the same. */
void parameters_review(void);

enum parameter_type {
    PARAMETER_FLAG,
    PARAMETER_NUMBER,
    PARAMETER_BYTES,
    PARAMETER_TEXT,
    PARAMETER_CHOICE,
};

/* A row of parameters.def. */
struct parameter {
    const char *name, *default_text, *aliases, *help;
    enum parameter_type type;
    int64_t minimum, maximum;
    void *value; /* its field of `parameters` */
};

enum {
#define PARAMETER(name, ...) PARAMETER_INDEX_##name,
#include "config/parameters.def"
#undef PARAMETER
    PARAMETER_COUNT
};

extern HIDDEN const struct parameter parameter_table[PARAMETER_COUNT];

/* By name or alias, in any letter case; NULL if there is none. */
const struct parameter *parameter_find(const char *name);
/* The HEADING that it stands under. */
const char *parameter_heading(const struct parameter *parameter);
/* Where the value came from: "default", a file and line, a variable, or "--mca". */
const char *parameter_origin(const struct parameter *parameter);
