/* ompi_info, for scripts that were written for Open MPI. It answers their questions in the forms
 * that they search for, about Sluice, and never claims to be Open MPI. */
#include "config/parameter_value.h"
#include "os/prefix.h"
#include "tools/installation.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static bool is_parsable;

static void print_fact(const char *title, const char *key, const char *value) {
    if (is_parsable)
        printf("%s:%s\n", key, value);
    else
        printf("%24s: %s\n", title, value);
}

static bool print_paths(const char *wanted) {
    static const struct {
        const char *name, *title, *folder;
    } paths[] = {
        {"prefix", "Prefix", ""},
        {"exec_prefix", "Exec_prefix", ""},
        {"bindir", "Bindir", "/bin"},
        {"libdir", "Libdir", "/lib"},
        {"incdir", "Incdir", "/include"},
        {"mandir", "Mandir", "/share/man"},
        {"pkglibdir", "Pkglibdir", "/lib/sluice"},
        {"sysconfdir", "Sysconfdir", "/etc"},
    };
    bool any = false;
    for (size_t i = 0; i < LENGTH_OF(paths); i++) {
        char key[32], path[PATH_MAX];
        if (strcmp(wanted, "all") != 0 && strcmp(wanted, paths[i].name) != 0) continue;
        snprintf(key, sizeof key, "path:%s", paths[i].name);
        snprintf(path, sizeof path, "%s%s", install_prefix(), paths[i].folder);
        print_fact(paths[i].title, key, path);
        any = true;
    }
    return any;
}

static void print_summary(void) {
    const char *fortran = installation_has_fortran() ? "yes" : "no";
    print_fact("Package", "package", "Sluice, in place of Open MPI; see sluice_info");
    print_fact("Sluice", "sluice:version:full", SLUICE_VERSION);
    print_fact("MPI API", "mpi-api:version:full", "5.0.0");
    print_fact("Ident string", "ident", "Sluice " SLUICE_VERSION);
    print_paths("prefix");
    print_fact("C bindings", "bindings:c", "yes");
    print_fact("Fort mpif.h", "bindings:mpif.h", fortran);
    print_fact("Fort use mpi", "bindings:use_mpi", fortran);
    print_fact("Fort use mpi_f08", "bindings:use_mpi_f08", fortran);
    print_fact("Java bindings", "bindings:java", "no");
    print_fact("Thread support", "option:threads", "posix (MPI_THREAD_MULTIPLE: yes)");
    print_fact("MPI I/O support", "option:mpi-io", "yes");
    print_fact("IPv6 support", "options:ipv6", "yes");
    print_fact("Heterogeneous support", "option:heterogeneous", "no");
    print_fact("Fault Tolerance support", "option:ft_support", "yes");
    const char *list = installed_transports;
    for (struct word name; word_next(&list, ", ", &name);)
        printf(is_parsable ? "mca:btl:%.*s:version:component:%s\n"
                           : "                 MCA btl: %.*s (Sluice %s)\n",
               name.length, name.start, SLUICE_VERSION);
}

/* `filter` holds a framework and a component, each of which may be "all". */
static void print_parameter(const char *const filter[2], const char *name, const char *value,
                            const char *origin, const char *help) {
    const char *rest = name;
    struct word framework, component;
    word_next(&rest, "_", &framework);
    if (!word_is_in(framework, "btl,pml,mtl") || !word_next(&rest, "_", &component) || !*rest ||
        word_is(component, "unexpected"))
        component = word_of("base");
    if (strcmp(filter[0], "all") != 0 && !word_is(framework, filter[0])) return;
    if (strcmp(filter[1], "all") != 0 && !word_is(component, filter[1])) return;
    if (is_parsable) {
        const char *const fields[] = {"value", value, "source", origin, "help", help};
        for (size_t i = 0; i < LENGTH_OF(fields); i += 2)
            printf("mca:%.*s:%.*s:param:%s:%s:%s\n", framework.length, framework.start,
                   component.length, component.start, name, fields[i], fields[i + 1]);
    } else {
        printf("MCA %.*s %.*s: parameter \"%s\" (current value: \"%s\", data source: %s)\n    %s\n",
               framework.length, framework.start, component.length, component.start, name, value,
               origin, help);
    }
}

static void print_parameters(const char *const filter[2]) {
    print_parameter(filter, "mpi_built_with_cuda_support", "true", "default", "Always so");
    print_parameter(filter, "opal_built_with_cuda_support", "true", "default", "Always so");
    print_parameter(filter, "mpi_built_with_rocm_support", "false", "default", "Never so");
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        const struct parameter *row = &parameter_table[i];
        char value[PARAMETER_TEXT_SIZE];
        print_parameter(filter, row->name, parameter_format(row, value), parameter_origin(row),
                        row->help);
    }
}

/* Open MPI takes each option with one dash or two. */
static bool is_option(const char *argument, const char *names) {
    return *argument == '-' && word_is_in(word_of(argument + 1 + (argument[1] == '-')), names);
}

static int print_usage(FILE *file) {
    fputs("usage: ompi_info [--parsable] [--all | --version | --path NAME | --param FRAMEWORK "
          "COMPONENT]\nThis is Sluice, and sluice_info tells more.\n",
          file);
    return file == stderr;
}

int main(int argc, char **argv) {
    parameters_load_or_exit("ompi_info");
    for (int i = 1; i < argc; i++) is_parsable |= is_option(argv[i], "parsable,parseable");
    bool has_answered = false;
    for (int i = 1; i < argc; i++) {
        if (is_option(argv[i], "parsable,parseable,pretty-print,internal,c,config")) continue;
        if (is_option(argv[i], "l,level") && ++i < argc) continue;
        if (i == argc) return print_usage(stderr);
        if (is_option(argv[i], "h,help")) return print_usage(stdout);
        if (is_option(argv[i], "v,version")) return puts("Sluice v" SLUICE_VERSION) < 0;
        if (is_option(argv[i], "a,all")) {
            print_summary();
            print_parameters((const char *[]){"all", "all"});
        } else if (is_option(argv[i], "param,params") && i + 2 < argc) {
            print_parameters((const char *[]){argv[i + 1], argv[i + 2]});
            i += 2;
        } else if (!is_option(argv[i], "path") || ++i == argc || !print_paths(argv[i])) {
            return print_usage(stderr);
        }
        has_answered = true;
    }
    if (!has_answered) print_summary();
    return 0;
}
