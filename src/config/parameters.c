/* Where the parameters' values come from.
 *
 * Every `name = text` that is met is kept as a setting, known name or not, because plug-ins have
 * parameters too. The strongest setting of a name gives its value, and among equals the latest. */
#include "config/parameters.h"

#include "base/error.h"
#include "base/report.h"
#include "base/text.h"
#include "base/words.h"
#include "config/parameter_file.h"
#include "config/parameter_value.h"
#include "config/transport_list.h"
#include "os/prefix.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

struct setting {
    struct setting *older;
    int strength;
    const char *text, *origin; /* they follow the name */
    char name[];
};

struct parameters parameters;

const struct parameter parameter_table[PARAMETER_COUNT] = {
#define PARAMETER(name, type, default_text, minimum, maximum, aliases, help)                       \
    {#name, default_text, aliases, help, PARAMETER_##type, minimum, maximum, &parameters.name},
#include "config/parameters.def"
#undef PARAMETER
};

static struct setting *newest;
static bool loaded;

const struct parameter *parameter_find(const char *name) {
    const struct parameter *end = parameter_table + PARAMETER_COUNT;
    for (const struct parameter *row = parameter_table; row < end; row++)
        if (strcasecmp(name, row->name) == 0) return row;
    for (const struct parameter *row = parameter_table; row < end; row++)
        if (word_is_in(word_of(name), row->aliases)) return row;
    return NULL;
}

/* Settings that a stronger one overrides are never kept, so the newest is the one in force. */
static const struct setting *setting_find(const char *name) {
    const struct setting *setting = newest;
    bool is_variable = *name == *EXPORT_PREFIX; /* whose letter case matters */
    while (setting && (is_variable ? strcmp : strcasecmp)(setting->name, name) != 0)
        setting = setting->older;
    return setting;
}

static int take_value(const struct parameter *parameter, const struct setting *setting) {
    char buffer[PATH_MAX];
    if (parameter->value == &parameters.btl) {
        snprintf(buffer, sizeof buffer, "btl is \"%s\" (%s)", setting->text, setting->origin);
        TRY(transport_list_check(setting->text, buffer));
    }
    if (parameter_parse(parameter, setting->text)) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG, "%s is \"%.80s\" (%s), but must be %s%s", parameter->name,
                       setting->text, setting->origin, parameter_range(parameter, buffer),
                       parameter->type == PARAMETER_BYTES ? ", such as 4096, 64k or 1m" : "");
}

static int setting_add(const char *name, const char *text, const char *origin, int strength) {
    const struct parameter *parameter = parameter_find(name);
    if (parameter) name = parameter->name;
    const struct setting *rival = setting_find(name);
    if (rival && rival->strength > strength) return MPI_SUCCESS;

    struct setting *setting =
        malloc(sizeof *setting + strlen(name) + strlen(text) + strlen(origin) + 3);
    if (!setting) return error_no_memory("a parameter");
    char *own_text = stpcpy(setting->name, name) + 1, *own_origin = stpcpy(own_text, text) + 1;
    memcpy(own_origin, origin, strlen(origin) + 1);
    setting->older = newest;
    setting->strength = strength;
    setting->text = own_text;
    setting->origin = own_origin;
    int error = parameter ? take_value(parameter, setting) : MPI_SUCCESS;
    if (error)
        free(setting);
    else
        newest = setting;
    return error;
}

/* Open MPI's limit counts fragments of about 4 KiB. Sluice's own wins at equal strength. */
static int map_free_list_limit(void) {
    const struct setting *count = setting_find("pml_ob1_free_list_max");
    const struct setting *limit = setting_find("pml_unexpected_limit");
    if (!count || parameters.pml_ob1_free_list_max <= 0) return MPI_SUCCESS;
    const char *origin = "pml_ob1_free_list_max";
    if (limit && limit->strength >= count->strength && strcmp(limit->origin, origin) != 0)
        return MPI_SUCCESS;
    char text[32];
    snprintf(text, sizeof text, "%lldk", 4LL * parameters.pml_ob1_free_list_max);
    return setting_add("pml_unexpected_limit", text, origin, count->strength);
}

static int read_variable(const char *variable, const char *prefix, int strength) {
    if (!text_starts_with(variable, prefix)) return MPI_SUCCESS;
    const char *sign = strchr(variable, '=');
    char origin[NAME_MAX];
    if (!sign || sign - variable >= NAME_MAX) return MPI_SUCCESS;
    *stpncpy(origin, variable, sign - variable) = '\0';
    const char *name = origin + strlen(prefix);
    const struct parameter *parameter = parameter_find(name);
    bool is_cleared = !sign[1] && parameter && parameter->type != PARAMETER_TEXT;
    return is_cleared ? MPI_SUCCESS : setting_add(name, sign + 1, origin, strength);
}

/* The variables by which MPICH and Intel MPI are asked for a progress thread. */
static int read_progress_variables(void) {
    static const char *const names[] = {"MPICH_ASYNC_PROGRESS", "MPIR_CVAR_ASYNC_PROGRESS",
                                        "I_MPI_ASYNC_PROGRESS"};
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        const char *text = getenv(names[i]);
        if (text && *text)
            TRY(setting_add("mpi_async_progress", text, names[i], FROM_OTHER_VARIABLE));
    }
    return MPI_SUCCESS;
}

static int read_files(const char *list, int strength) {
    if (strcmp(list, "none") == 0) return MPI_SUCCESS;
    /* Open MPI's own list of the usual files names some that do not exist. */
    bool is_required = strength == FROM_FIRST_TUNE_FILE || !strpbrk(list, ",:");
    for (struct word name; word_next(&list, ",:", &name);) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s", name.length, name.start);
        TRY(parameter_file_read(path, is_required, setting_add, strength--));
    }
    return MPI_SUCCESS;
}

static int read_usual_file(const char *folder, const char *name) {
    char path[PATH_MAX];
    if (!folder || snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX)
        return MPI_SUCCESS;
    return parameter_file_read(path, false, setting_add, FROM_USUAL_FILE);
}

static int read_sources(void) {
    for (char **variable = environ; variable && *variable; variable++) {
        TRY(read_variable(*variable, "OMPI_MCA_", FROM_OPEN_MPI_VARIABLE));
        TRY(read_variable(*variable, "PRTE_MCA_", FROM_OPEN_MPI_VARIABLE));
        TRY(read_variable(*variable, "SLUICE_", FROM_SLUICE_VARIABLE));
    }
    TRY(read_progress_variables());
    TRY(read_files(parameters.mca_base_envar_file_prefix, FROM_FIRST_TUNE_FILE));
    if (*parameters.mca_base_param_files)
        return read_files(parameters.mca_base_param_files, FROM_FIRST_NAMED_FILE);
    TRY(read_usual_file(install_prefix(), "etc/openmpi-mca-params.conf"));
    TRY(read_usual_file(install_prefix(), "etc/sluice-mca-params.conf"));
    TRY(read_usual_file(getenv("HOME"), ".prte/mca-params.conf"));
    TRY(read_usual_file(getenv("HOME"), ".openmpi/mca-params.conf"));
    return read_usual_file(getenv("HOME"), ".sluice/mca-params.conf");
}

static void reset_all(void) {
    for (int i = 0; i < PARAMETER_COUNT; i++) parameter_reset(&parameter_table[i]);
}

int parameters_load(void) {
    if (loaded) return MPI_SUCCESS;
    reset_all();
    int error = read_sources();
    if (!error) error = map_free_list_limit();
    if (error) parameters_unload();
    loaded = !error;
    return error;
}

void parameters_unload(void) {
    reset_all(); /* no value may point into a setting */
    while (newest) {
        struct setting *older = newest->older;
        free(newest);
        newest = older;
    }
    loaded = false;
}

const char *parameter_text(const char *name) {
    const struct parameter *parameter = parameter_find(name);
    const struct setting *setting = setting_find(parameter ? parameter->name : name);
    return setting ? setting->text : NULL;
}

const char *parameter_origin(const struct parameter *parameter) {
    const struct setting *setting = setting_find(parameter->name);
    return setting ? setting->origin : "default";
}

const char *parameter_heading(const struct parameter *parameter) {
    static const char *const outline[] = {
#undef HEADING
#define HEADING(title) title,
#define PARAMETER(...) NULL,
#include "config/parameters.def"
#undef PARAMETER
    };
    return outline_heading(outline, (int)(parameter - parameter_table));
}

/* Each of Open MPI's parameters starts with the name of a framework or a project. */
static bool could_be_open_mpis(const char *name) {
    struct word first = {name, (int)strcspn(name, "_")};
    return word_is_in(
        first,
        "accelerator,allocator,backtrace,bml,btl,coll,common,compress,crs,dl,dss,errmgr,ess,"
        "event,fbtl,fcoll,filem,fs,gds,grpcomm,hook,hwloc,if,installdirs,io,iof,mca,memchecker,"
        "memcpy,memory,mpi,mpool,mtl,odls,ompi,oob,op,opal,orte,osc,oshmem,part,patcher,plm,"
        "pmix,pml,prte,psec,pstat,ptl,ras,rcache,reachable,regx,rmaps,rml,routed,rtc,rte,"
        "schizo,sharedfp,shmem,smsc,spml,state,threads,timer,topo,vprotocol,atomic,crcp,memheap,"
        "pnet,preg,psensor,scoll,snapc,sshmem,sstore");
}

/* The parameter that an unknown name was meant to be; NULL if it is likely one of Open MPI's. */
static const char *meant_name(const char *name) {
    struct nearest nearest = {.typed = name};
    for (int i = 0; i < PARAMETER_COUNT; i++) nearest_consider(&nearest, parameter_table[i].name);
    if (!could_be_open_mpis(name)) return nearest.name;
    /* Open MPI has the same parameters for many frameworks, components and protocols. */
    bool is_lookalike =
        !strchr(name, '_') || strstr(name, "_v6") || strstr(name, "_ipv") ||
        strstr(name, "_uct_") ||
        (nearest.name && strncasecmp(name, nearest.name, strcspn(name, "_") + 1) != 0);
    return nearest.distance <= 2 && !is_lookalike ? nearest.name : NULL;
}

/* For a name that is no parameter's: an error, unless it is likely one of Open MPI's. */
static int check_unknown_name(const char *name) {
    const char *meant = meant_name(name);
    if (meant)
        return error_raise(MPI_ERR_ARG, "there is no parameter %s; did you mean %s?", name, meant);
    if (!could_be_open_mpis(name))
        return error_raise(MPI_ERR_ARG, "there is no parameter %.80s; sluice_info --all lists them",
                           name);
    return MPI_SUCCESS;
}

int parameter_set_from(const char *name, const char *text, const char *origin, int strength) {
    TRY(parameters_load());
    TRY(setting_add(name, text, origin, strength));
    const struct parameter *parameter = parameter_find(name);
    if (parameter && parameter->value == &parameters.mca_base_param_files)
        TRY(read_files(text, FROM_FIRST_NAMED_FILE));
    if (parameter && parameter->value == &parameters.mca_base_envar_file_prefix)
        TRY(read_files(text, FROM_FIRST_TUNE_FILE));
    return map_free_list_limit();
}

int parameter_set(const char *name, const char *text) {
    TRY(parameters_load());
    if (!parameter_find(name)) TRY(check_unknown_name(name));
    return parameter_set_from(name, text, "--mca", FROM_COMMAND_LINE);
}

void parameters_visit_others(void (*visit)(const char *name, const char *text, const char *origin,
                                           int strength)) {
    const struct setting *first = newest; /* visitors may add settings */
    for (int strength = 0, next; strength < INT_MAX; strength = next) {
        next = INT_MAX;
        for (const struct setting *setting = first; setting; setting = setting->older) {
            if (setting->strength > strength) next = (int)min64(next, setting->strength);
            if (setting->strength == strength && setting == setting_find(setting->name) &&
                !parameter_find(setting->name))
                visit(setting->name, setting->text, setting->origin, strength);
        }
    }
}

void parameters_review(void) {
    for (const struct setting *setting = newest; setting; setting = setting->older) {
        bool is_known = *setting->name == *EXPORT_PREFIX || parameter_find(setting->name);
        const char *meant = is_known ? NULL : meant_name(setting->name);
        if (meant)
            report_warning(setting->name, "there is no parameter %s (%s); did you mean %s?",
                           setting->name, setting->origin, meant);
    }
}
