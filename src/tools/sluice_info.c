/* sluice_info: this installation, its parameters, and how well the machine suits it. */
#include "base/json.h"
#include "config/parameter_value.h"
#include "os/prefix.h"
#include "tools/binary.h"
#include "tools/installation.h"
#include "tools/machine.h"
#include "tools/network.h"

#include <string.h>

#define for_each_parameter(row)                                                                    \
    for (const struct parameter *(row) = parameter_table;                                          \
         (row) < parameter_table + PARAMETER_COUNT; (row)++)

enum { WIDTH = 80, USAGE_ERROR = 2 };

static void print_row(const char *name, const char *value) {
    printf("  %-22s %s\n", name, value);
}

static void print_wrapped(const char *text, int indent) {
    int column = 0;
    for (struct word word; word_next(&text, " ", &word);) {
        if (column && column + 1 + word.length > WIDTH) column = printf("\n") - 1;
        column += printf("%*s%.*s", column ? 1 : indent, "", word.length, word.start);
    }
    putchar('\n');
}

static void print_setting(const struct parameter *row) {
    char buffer[PARAMETER_TEXT_SIZE];
    const char *value = parameter_format(row, buffer);
    printf("  %s = %s", row->name, *value ? value : "\"\"");
    if (parameter_text(row->name)) printf("  (from %s)", parameter_origin(row));
    putchar('\n');
}

static void print_parameter(const struct parameter *row) {
    char range[PARAMETER_TEXT_SIZE], text[4 * PARAMETER_TEXT_SIZE];
    snprintf(text, sizeof text, "%s. Takes %s.%s%s", row->help, parameter_range(row, range),
             *row->aliases ? " Also called " : "", row->aliases);
    print_setting(row);
    print_wrapped(text, 6);
}

static void print_machine(void) {
    struct machine_finding findings[FINDING_COUNT];
    machine_examine(findings);
    puts("\nThis machine");
    for (const struct machine_finding *finding = findings; finding < findings + FINDING_COUNT;
         finding++) {
        print_row(finding->name, finding->found);
        if (finding->effect)
            printf("      effect: %s\n      remedy: %s\n", finding->effect, finding->remedy);
    }
}

static int show_version(void) {
    puts("Sluice " SLUICE_VERSION ", MPI 5.0");
    return 0;
}

static void print_installation(void) {
    show_version();
    print_row("prefix", install_prefix());
    print_row("ABIs", installed_abis);
    print_row("languages", installation_has_fortran() ? "C, Fortran" : "C");
    print_row("transports", installed_transports);
    print_machine();
}

static int show_summary(void) {
    print_installation();
    puts("\nMain parameters, and those that are set (--all lists every one)");
    for_each_parameter (row)
        if (parameter_text(row->name) ||
            word_is_in(word_of(row->name), "btl,pml_unexpected_limit,mpi_leave_pinned"))
            print_setting(row);
    return 0;
}

static int show_all(void) {
    print_installation();
    for_each_parameter (row) {
        if (row == parameter_table || parameter_heading(row) != parameter_heading(row - 1))
            printf("\n%s\n", parameter_heading(row));
        print_parameter(row);
    }
    return 0;
}

static int show_parameters(const char *part) {
    struct nearest nearest = {.typed = part};
    bool any = false;
    for_each_parameter (row) {
        nearest_consider(&nearest, row->name);
        if (!strcasestr(row->name, part) && !strcasestr(row->aliases, part)) continue;
        print_parameter(row);
        any = true;
    }
    if (!any)
        fprintf(stderr, "sluice_info: no parameter has \"%s\" in its name; try %s\n", part,
                nearest.name ? nearest.name : "--all");
    return !any;
}

/* Sluice has every function of the standard. */
static int show_unsupported(void) {
    return 0;
}

/* `fields` holds keys and values in turn, up to a NULL key. */
static void print_json_object(bool is_first, const char *const *fields) {
    fputs(is_first ? "\n    {" : ",\n    {", stdout);
    for (const char *const *field = fields; *field; field += 2) {
        printf("%s\"%s\": ", field > fields ? ", " : "", field[0]);
        json_write_string(stdout, field[1]);
    }
    putchar('}');
}

static void print_json_list(const char *key, const char *list) {
    const char *separator = "";
    printf(",\n  \"%s\": [", key);
    for (struct word word; word_next(&list, ", ", &word); separator = ", ")
        printf("%s\"%.*s\"", separator, word.length, word.start);
    putchar(']');
}

static int show_json(void) {
    fputs("{\n  \"version\": \"" SLUICE_VERSION "\",\n  \"standard\": \"5.0\",\n  \"prefix\": ",
          stdout);
    json_write_string(stdout, install_prefix());
    print_json_list("abis", installed_abis);
    print_json_list("languages", installation_has_fortran() ? "C, Fortran" : "C");
    print_json_list("transports", installed_transports);

    print_json_list("unsupported", "");

    struct machine_finding findings[FINDING_COUNT];
    machine_examine(findings);
    fputs(",\n  \"machine\": [", stdout);
    for (const struct machine_finding *finding = findings; finding < findings + FINDING_COUNT;
         finding++)
        print_json_object(finding == findings,
                          (const char *[]){"check", finding->name, "found", finding->found,
                                           "effect", finding->effect, "remedy", finding->remedy,
                                           NULL});

    fputs("],\n  \"parameters\": [", stdout);
    for_each_parameter (row) {
        char value[PARAMETER_TEXT_SIZE], range[PARAMETER_TEXT_SIZE];
        print_json_object(row == parameter_table,
                          (const char *[]){"name", row->name, "value", parameter_format(row, value),
                                           "origin", parameter_origin(row), "range",
                                           parameter_range(row, range), "aliases", row->aliases,
                                           "section", parameter_heading(row), "help", row->help,
                                           NULL});
    }
    puts("]\n}");
    return 0;
}

static int show_help(void);

static const struct option {
    const char *name, *operand, *help;
    int (*show)(void);
    int (*show_for)(const char *operand);
} options[] = {
    {"--all", "", "every parameter too", show_all, NULL},
    {"--param", "WORD", "the parameters that have WORD in their name", NULL, show_parameters},
    {"--check", "BINARY", "which ABI it needs, and whether Sluice has all of it", NULL,
     binary_check},
    {"--network", "", "under mpirun, each rank's cards and the links between hosts", network_survey,
     NULL},
    {"--json", "", "everything, for scripts", show_json, NULL},
    {"--unsupported", "", "nothing, since Sluice has every MPI function", show_unsupported, NULL},
    {"--version", "", "the versions of Sluice and MPI", show_version, NULL},
    {"--help", "", "this text", show_help, NULL},
};

static int show_help(void) {
    puts("usage: sluice_info [OPTION]\n\n"
         "Describes this installation of Sluice and checks the machine. An option shows:");
    for (size_t i = 0; i < LENGTH_OF(options); i++)
        printf("  %s %-*s %s\n", options[i].name, 16 - (int)strlen(options[i].name),
               options[i].operand, options[i].help);
    return 0;
}

static int run_option(const struct option *option, int operand_count, char **operands) {
    if (operand_count == (option->show ? 0 : 1))
        return option->show ? option->show() : option->show_for(*operands);
    fprintf(stderr, "usage: sluice_info %s %s\n", option->name, option->operand);
    return USAGE_ERROR;
}

static int run(int argc, char **argv) {
    if (argc < 2) return show_summary();
    struct nearest nearest = {.typed = argv[1]};
    for (size_t i = 0; i < LENGTH_OF(options); i++) {
        if (strcmp(argv[1], options[i].name) == 0)
            return run_option(&options[i], argc - 2, argv + 2);
        nearest_consider(&nearest, options[i].name);
    }
    fprintf(stderr, "sluice_info: there is no option %s; try %s\n", argv[1],
            nearest.name ? nearest.name : "--help");
    return USAGE_ERROR;
}

int main(int argc, char **argv) {
    parameters_load_or_exit("sluice_info");
    int status = run(argc, argv);
    parameters_unload();
    if (fflush(stdout) == 0) return status;
    perror("sluice_info: cannot write");
    return 1;
}
