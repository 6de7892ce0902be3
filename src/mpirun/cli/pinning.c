/* Intel MPI gives each rank a domain, which is an object of the hardware, a number of CPUs or a
 * mask, or else one CPU of a list. Its usual order shares the ranks evenly among the sockets with
 * neighbours together, as Sluice's own spread does. */
#include "mpirun/cli/pinning.h"

#include "config/parameters.h"
#include "mpirun/cli/policy.h"
#include "mpirun/cli/settings.h"
#include "mpirun/placement/ranges.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

static struct pin {
    char *text; /* or NULL */
    const char *source;
    bool is_flag;
} pins[PIN_COUNT];

static void set_pin(const struct flag_use *use, int which, struct word text) {
    text_replace(&pins[which].text, text_format("%.*s", text.length, text.start));
    pins[which].source = use->name;
    pins[which].is_flag = use->strength == FROM_COMMAND_LINE;
    /* A domain would win over a list, but a flag wins over a variable. */
    if (which == PIN_LIST && pins[which].is_flag && !pins[PIN_DOMAIN].is_flag)
        text_replace(&pins[PIN_DOMAIN].text, NULL);
}

FLAG_HANDLER(take_pinning) {
    set_pin(use, use->row->number, word_of(use->values[0]));
    return NULL;
}

/* Intel MPI's value is like pin=1;domain=omp, and MPICH's is that of -bind-to. */
FLAG_HANDLER(take_binding_list) {
    static const char *const keys[] = {
        [PIN_DOMAIN] = "domain", [PIN_ORDER] = "order", [PIN_CELL] = "cell", [PIN_LIST] = "map"};
    const char *text = use->values[0];
    if (!strchr(text, '=')) return settings_set(use, "hwloc_base_binding_policy", text);
    for (struct word key, value; word_next(&text, "=; ", &key) && word_next(&text, "=;", &value);) {
        if (word_is(key, "pin") && word_is_in(value, "0,no,off,disable"))
            return settings_set(use, "hwloc_base_binding_policy", "none");
        size_t which = 0;
        while (which < LENGTH_OF(keys) && !word_is(key, keys[which])) which++;
        if (which == PIN_LIST && word_is_in(value, "spread,scatter,bunch")) which = PIN_ORDER;
        if (which < LENGTH_OF(keys))
            set_pin(use, (int)which, value);
        else if (!word_is(key, "pin"))
            return text_format("%s takes pin, domain, order, cell and map, not \"%.*s\"", use->name,
                               (int)min64(key.length, 40), key.start);
    }
    return NULL;
}

/* A number of CPUs for each rank, or a list with a colon between ranks. */
FLAG_HANDLER(take_cpu_bind) {
    const char *text = use->values[0];
    if (text_starts_with(text, "verbose,")) {
        text += strlen("verbose,");
        char *error = settings_set(use, "hwloc_base_report_bindings", "1");
        if (error) return error;
    }
    if (isdigit((unsigned char)*text)) {
        set_pin(use, PIN_DOMAIN, word_of(text));
        return NULL;
    }
    if (!text_starts_with(text, "list:"))
        return settings_set(use, "hwloc_base_binding_policy", text);
    char *groups = text_format("user:%s", text + strlen("list:"));
    for (char *c = strchr(groups, ':') + 1; *c; c++)
        *c = (char)(*c == ',' ? '+' : *c == ':' ? ',' : *c);
    char *error = settings_set(use, "hwloc_base_binding_policy", groups);
    free(groups);
    return error;
}

static char *refuse(int which, const char *choices) {
    return text_format("%s takes %s, not \"%.40s\"", pins[which].source, choices, pins[which].text);
}

static bool is_pin(int which, const char *words) {
    return pins[which].text && word_is_in(word_of(pins[which].text), words);
}

static bool add_mask(struct strings *groups, struct word mask) {
    struct bytes list = {0};
    bool is_good = true;
    for (int place = 0; place < mask.length && is_good; place++) {
        char digit[] = {mask.start[mask.length - 1 - place], '\0'};
        if (place == mask.length - 2 && tolower((unsigned char)*digit) == 'x') break;
        is_good = isxdigit((unsigned char)*digit);
        for (long bits = strtol(digit, NULL, 16), bit = 0; bit < 4; bit++)
            if (bits >> bit & 1)
                buffer_print(&list, "%s%ld", list.size ? "," : "", 4L * place + bit);
    }
    is_good &= list.size > 0;
    if (is_good) strings_add(groups, list.data);
    buffer_free(&list);
    return is_good;
}

static char *read_masks(struct job *job, const char *text) {
    job->policy.numbers_are_physical = true;
    for (struct word mask; word_next(&text, "[], ", &mask);)
        if (!add_mask(&job->local_slots, mask))
            return refuse(PIN_DOMAIN, "masks such as [0xf,0xf0]");
    return NULL;
}

static char *read_domain(struct job *job) {
    static const char *const shapes[LEVEL_COUNT] = {
        [LEVEL_NONE] = "node",       [LEVEL_PACKAGE] = "socket,sock", [LEVEL_NUMA] = "numa",
        [LEVEL_L3] = "cache3,cache", [LEVEL_L2] = "cache2",           [LEVEL_L1] = "cache1",
        [LEVEL_CORE] = "core"};
    struct policy *policy = &job->policy;
    const char *text = pins[PIN_DOMAIN].text, *layout = strchrnul(text, ':');
    if (*text == '[') return read_masks(job, text);
    for (int level = 0; level < LEVEL_COUNT; level++) {
        if (!shapes[level] || !is_pin(PIN_DOMAIN, shapes[level])) continue;
        policy->bind_to = level;
        /* Sockets take the ranks in turn. Smaller domains are those around evenly spread cores. */
        policy->cpus_per_rank = policy->spreads = level > LEVEL_PACKAGE;
        return NULL;
    }
    struct word size = {text, (int)(layout - text)};
    const char *number = word_is(size, "omp") ? app_variable(job->apps, "OMP_NUM_THREADS") : text;
    long count = number ? strtol(number, NULL, 10) : 0;
    if ((*layout && !word_is(word_of(layout), ":compact")) ||
        (!word_is_in(size, "omp,auto") && (count < 1 || count > CPU_SETSIZE)))
        return refuse(PIN_DOMAIN, "omp, auto, a number of CPUs, core, socket, numa, cache or "
                                  "masks, and no layout but compact");
    policy->spreads = !*layout || count < 1;
    policy->cpus_per_rank = (int32_t)min64(max64(count, 0), CPU_SETSIZE);
    if (policy->cpus_per_rank && !is_pin(PIN_CELL, "core")) policy->bind_to = LEVEL_THREAD;
    return NULL;
}

static char *read_list(struct job *job) {
    struct policy *policy = &job->policy;
    const char *text = pins[PIN_LIST].text, *map = strcasestr(text, "map=");
    if (isdigit((unsigned char)*text)) {
        policy->numbers_are_physical = true;
        return policy_read_ordered_list(job, pins[PIN_LIST].source, text, 1);
    }
    struct word set = {text, map == text ? 0 : (int)strcspn(text, ":")};
    const char *rest = text + set.length + (text[set.length] == ':');
    if ((set.length && !word_is_in(set, "all,allcores,allsocks")) || (*rest && rest != map))
        return refuse(PIN_LIST, "CPUs such as 0,4-7, or all, allcores or allsocks with a map");
    if (map) {
        text_replace(&pins[PIN_ORDER].text, text_copy(map + strlen("map=")));
        pins[PIN_ORDER].source = pins[PIN_LIST].source;
    }
    policy->bind_to = word_is(set, "allsocks") ? LEVEL_PACKAGE
                      : word_is(set, "all")    ? LEVEL_THREAD
                                               : LEVEL_CORE;
    policy->cpus_per_rank = policy->spreads = policy->bind_to != LEVEL_PACKAGE;
    return NULL;
}

static char *read_order(struct job *job) {
    struct policy *policy = &job->policy;
    if (!is_pin(PIN_ORDER, "bunch,spread,scatter,compact,range"))
        return refuse(PIN_ORDER, "bunch, spread, scatter, compact or range");
    /* Under Intel MPI, a domain's compact layout wins over the order scatter. */
    const char *domain = pins[PIN_DOMAIN].text;
    if (domain && strcasestr(domain, ":compact") && is_pin(PIN_ORDER, "scatter")) return NULL;
    policy->spreads |= !policy->bind_to || policy->cpus_per_rank;
    if (is_pin(PIN_ORDER, "scatter") && !policy->rank_by) policy->rank_by = LEVEL_PACKAGE;
    if (is_pin(PIN_ORDER, "compact,range") && policy->cpus_per_rank) policy->spreads = false;
    return NULL;
}

static char *read_excluded(struct job *job) {
    if (!ranges_are_valid(pins[PIN_EXCLUDED].text))
        return refuse(PIN_EXCLUDED, "CPUs such as 0,4-7");
    job->excluded_cpus = text_copy(pins[PIN_EXCLUDED].text);
    job->policy.spreads |= !job->policy.bind_to && !job->policy.cpus_per_rank;
    return NULL;
}

/* A bad flag is refused. A bad variable is left out with a note, as the other variables are. */
static char *read_pin(struct job *job, int which, char *(*read)(struct job *)) {
    struct policy before = job->policy;
    char *error = pins[which].text ? read(job) : NULL;
    if (!error || pins[which].is_flag) return error;
    flags_note("%s; going on without it", error);
    free(error);
    job->policy = before;
    if (which != PIN_EXCLUDED) strings_free(&job->local_slots);
    return NULL;
}

char *pinning_complete(struct job *job) {
    struct policy *policy = &job->policy;
    if (policy->bind_to || policy->cpus_per_rank || policy->map_by >= LEVEL_PACKAGE ||
        job->cpu_list || job->rank_file || job->local_slots.count)
        return NULL;
    char *error = pins[PIN_DOMAIN].text ? read_pin(job, PIN_DOMAIN, read_domain)
                                        : read_pin(job, PIN_LIST, read_list);
    if (!error && !job->local_slots.count) error = read_pin(job, PIN_ORDER, read_order);
    if (!error) error = read_pin(job, PIN_EXCLUDED, read_excluded);
    policy->is_pinned = policy->cpus_per_rank > 0;
    return error;
}
