/* A policy is a first word and modifiers, with colons between them:
 *
 *   socket:PE=4    ppr:2:numa:span    :oversubscribe    pe-list=0,4-6:ordered    core:2 */
#include "mpirun/cli/policy.h"

#include "config/parameters.h"
#include "config/typed_text.h"
#include "mpirun/placement/ranges.h"
#include "mpirun/placement/topology.h"

#include <ctype.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* What a policy's words have said. */
struct words {
    const char *flag;
    struct strings items;
    int next;
    int first;        /* a level or a WORD_, or 0 */
    int count, width; /* the N of ppr:N, and of Hydra's core:N */
    const char *list, *file;
    bool spans, is_ordered;
};

static const char *pattern; /* of --ppr or --npersocket, which combine with --map-by */

static char *read_count(const char *what, const char *text, int *count) {
    return number_read(what, text, 1, RANK_LIMIT, count);
}

/* Commas separate words too, except within a list of numbers. */
static void split(struct strings *items, const char *text) {
    char *copy = text_copy(text);
    typed_fix_spaces(copy);
    if (!strcasestr(copy, "file=")) typed_fix_punctuation(copy);
    for (char *comma = copy; (comma = strchr(comma, ',')); comma++)
        if (!isdigit((unsigned char)comma[1])) *comma = ':';
    strings_add_words(items, copy, ":");
    free(copy);
}

/* Finds the row for NAME or NAME=VALUE. */
static char *look_up(const struct words *words, enum flag_kind kind, const char *item,
                     const struct flag **row, const char **value) {
    struct word name = {item, (int)strcspn(item, "=")};
    *value = item[name.length] ? item + name.length + 1 : NULL;
    *row = flag_find(kind, name, true);
    if (*row) {
        char *what = text_format("%s %.40s", words->flag, item), *error = flag_object(*row, what);
        if (!error && !*value && *(*row)->values == '=')
            error = text_format("%s needs a value after an equals sign", what);
        free(what);
        return error;
    }
    const char *meant = flag_nearest(kind, item),
               *where = kind == KIND_MODIFIER ? " after the colon" : "";
    if (meant)
        return text_format("%s does not know \"%.40s\"%s; did you mean %s?", words->flag, item,
                           where, meant);
    return text_format("%s does not know \"%.40s\"%s; man mpirun lists its words", words->flag,
                       item, where);
}

static char *read_modifier(struct policy *policy, struct words *words, const char *item) {
    const struct flag *row;
    const char *value;
    if (words->first >= LEVEL_PACKAGE && words->first < LEVEL_COUNT &&
        isdigit((unsigned char)*item))
        return read_count("the number after the colon", item, &words->width);
    char *error = look_up(words, KIND_MODIFIER, item, &row, &value);
    if (error || row->treatment != FLAG_STORES) return error;
    int which = row->number;
    if (which == MODIFIER_PE) return read_count("PE", value, &policy->cpus_per_rank);
    if (which == MODIFIER_PE_LIST) words->list = value;
    if (which == MODIFIER_FILE) words->file = value;
    if (which == MODIFIER_OVERSUBSCRIBE || which == MODIFIER_NO_OVERSUBSCRIBE)
        policy->never_oversubscribe = which == MODIFIER_NO_OVERSUBSCRIBE;
    if (which == MODIFIER_THREADS || which == MODIFIER_CORES)
        policy->threads_are_cpus = which == MODIFIER_THREADS;
    words->spans |= which == MODIFIER_SPAN;
    words->is_ordered |= which == MODIFIER_ORDERED;
    policy->avoids_own_host |= which == MODIFIER_NO_LOCAL;
    policy->report_bindings |= which == MODIFIER_REPORT;
    return NULL;
}

static const char *next_item(struct words *words) {
    return words->next < words->items.count ? words->items.items[words->next++] : NULL;
}

static char *read_first_word(struct words *words, const char *text) {
    const struct flag *row;
    char *error = look_up(words, KIND_LEVEL, next_item(words), &row, &words->list);
    if (error) return error;
    words->first = row->number;
    if (words->first == WORD_USER) words->list = next_item(words);
    if (words->first != WORD_PPR || words->count) return NULL;
    if ((error = read_count("the ranks for each host or part", next_item(words), &words->count)))
        return error;
    if (words->next == words->items.count)
        return text_format("%s %.40s lacks its last word, as in ppr:2:node", words->flag, text);
    error = read_first_word(words, text);
    if (error || words->first < LEVEL_COUNT) return error;
    return text_format("%s %.40s must end with node or a part, as in ppr:2:socket", words->flag,
                       text);
}

/* The colon before the first modifier may be left out, as in PE=4. */
static bool starts_with_modifier(const char *text) {
    struct word name = {text, (int)strcspn(text, ":,=")};
    return *text == ':' ||
           (flag_find(KIND_MODIFIER, name, false) && !flag_find(KIND_LEVEL, name, false));
}

typedef char *policy_step(struct job *job, const struct words *words);

static char *read_policy(struct job *job, const char *flag, const char *text, policy_step *take) {
    struct words words = {.flag = flag};
    split(&words.items, text);
    char *error =
        words.items.count && !starts_with_modifier(text) ? read_first_word(&words, text) : NULL;
    for (const char *item; !error && (item = next_item(&words));)
        error = read_modifier(&job->policy, &words, item);
    if (!error) error = take(job, &words);
    strings_free(&words.items);
    return error;
}

static char *refuse_word(const struct words *words, const char *choices) {
    return text_format("%s cannot take \"%.40s\"; it takes %s", words->flag, words->items.items[0],
                       choices);
}

static char *refuse_list(const char *flag, const char *list) {
    return text_format("%s takes the numbers of CPUs, as in 0,2-5, not \"%.40s\"", flag,
                       list ? list : "");
}

char *policy_read_ordered_list(struct job *job, const char *flag, const char *list, int width) {
    struct bytes group = {0};
    int count = 0;
    const char *rest = list;
    strings_free(&job->local_slots);
    for (struct word item; word_next(&rest, ",", &item);) {
        struct number_range range;
        if (!range_read(item, CPU_SETSIZE, &range) || range.last >= CPU_SETSIZE) count = -1;
        for (int cpu = range.first; count >= 0 && cpu <= range.last; cpu++) {
            buffer_print(&group, "%s%d", group.size ? "," : "", cpu);
            if (++count % width) continue;
            strings_add(&job->local_slots, group.data);
            buffer_free(&group);
        }
        if (count < 0) break;
    }
    buffer_free(&group);
    if (count <= 0) return refuse_list(flag, list);
    return count < width ? text_format("%s names fewer CPUs than PE=%d", flag, width) : NULL;
}

/* In order, each rank gets the next CPU of the list. Otherwise they all share it. */
static char *use_cpu_list(struct job *job, const struct words *words, const char *list) {
    char *error =
        policy_read_ordered_list(job, words->flag, list, (int)max64(job->policy.cpus_per_rank, 1));
    job->listed_slots = job->local_slots.count;
    if (error || words->is_ordered || job->policy.cpus_per_rank) return error;
    strings_free(&job->local_slots);
    strings_add(&job->local_slots, list);
    return NULL;
}

static char *use_mapping(struct job *job, const struct words *words) {
    struct policy *policy = &job->policy;
    policy->mapping_spans = words->spans && words->first >= LEVEL_PACKAGE &&
                            words->first < LEVEL_COUNT && !words->count;
    if (words->first == WORD_SEQ || words->first == WORD_RANK_FILE) {
        char **file = words->first == WORD_SEQ ? &job->apps->host_file : &job->rank_file;
        if (words->file) text_replace(file, text_copy(words->file));
        job->is_sequential = true;
        if (*file || words->first == WORD_SEQ) return NULL;
        return text_copy("--map-by rankfile lacks its file, as in rankfile:file=ranks");
    }
    if (words->file) return text_format("%s takes a file only after seq or rankfile", words->flag);
    if (words->first == WORD_PE_LIST) return use_cpu_list(job, words, words->list);
    if (words->first >= LEVEL_COUNT)
        return refuse_word(words,
                           "slot, node, core, hwthread, socket, numa, l3cache, seq or ppr:N:WHAT");
    if (words->list) text_replace(&job->cpu_list, text_copy(words->list));
    if (words->count && words->first < LEVEL_PACKAGE) {
        policy->ranks_per_host = words->count;
    } else if (words->first) {
        policy->map_by = words->first;
        policy->map_width = words->width;
        policy->ranks_per_object = words->count;
    }
    return NULL;
}

static char *use_ranking(struct job *job, const struct words *words) {
    struct policy *policy = &job->policy;
    int level = words->first;
    if (level == WORD_FILL) level = LEVEL_THREAD;
    if (level == WORD_SPAN) level = policy->map_by >= LEVEL_PACKAGE ? policy->map_by : LEVEL_NODE;
    if (level >= LEVEL_COUNT || words->count)
        return refuse_word(words, "slot, node, fill, span, core, socket or numa");
    policy->rank_by = level;
    policy->ranking_spans = level >= LEVEL_PACKAGE && (words->spans || words->first == WORD_SPAN);
    /* Filling one object before the next is the order of the hardware. */
    if (level >= LEVEL_PACKAGE && words->items.count > 1 &&
        word_is(word_of(words->items.items[1]), "fill"))
        policy->rank_by = LEVEL_THREAD;
    return NULL;
}

/* Hydra's list has a comma between ranks, and a plus between the CPUs of one. */
static char *use_groups(struct job *job, const struct words *words) {
    struct strings *groups = &job->local_slots;
    strings_free(groups);
    strings_add_words(groups, words->list ? words->list : "", ",");
    bool is_good = groups->count > 0;
    for (int i = 0; i < groups->count; i++) {
        for (char *plus = groups->items[i]; (plus = strchr(plus, '+'));) *plus = ',';
        is_good &= ranges_are_valid(groups->items[i]);
    }
    return is_good ? NULL : refuse_list(words->flag, words->list);
}

static char *use_binding(struct job *job, const struct words *words) {
    struct policy *policy = &job->policy;
    policy->numbers_are_physical |= words->first == WORD_USER || words->first == WORD_RR;
    if (words->first == WORD_USER) return use_groups(job, words);
    if (words->first == WORD_CPU_LIST) {
        if (!job->cpu_list)
            return text_copy("--bind-to cpu-list needs a list, as in --cpu-list 0,2-5");
        char *error = use_cpu_list(job, words, job->cpu_list);
        text_replace(&job->cpu_list, NULL);
        return error;
    }
    int level = words->first == WORD_RR ? LEVEL_THREAD : words->first;
    if (level >= LEVEL_COUNT || words->count)
        return refuse_word(words, "none, core, hwthread, socket, numa, l3cache or cpu-list");
    policy->bind_to = level == LEVEL_SLOT ? LEVEL_CORE : level;
    policy->bind_width = words->width;
    return NULL;
}

char *policy_read_mapping(struct job *job, const char *text) {
    return read_policy(job, "--map-by", text, use_mapping);
}

char *policy_read_ranking(struct job *job, const char *text) {
    return read_policy(job, "--rank-by", text, use_ranking);
}

char *policy_read_binding(struct job *job, const char *text) {
    return read_policy(job, "--bind-to", text, use_binding);
}

/* Intel MPI's words ask for a rank on each CPU or core. */
FLAG_HANDLER(take_ranks_per_host) {
    struct policy *policy = &use->job->policy;
    struct word word = word_of(use->values[0]);
    policy->ranks_per_host = 0;
    policy->threads_are_cpus |= word_is(word, "all");
    return word_is_in(word, "all,allcores")
               ? NULL
               : flag_number(use, 0, RANK_LIMIT, &policy->ranks_per_host);
}

/* Open MPI's parameters have a count of 0 for no pattern. */
FLAG_HANDLER(take_pattern) {
    pattern = text_starts_with(use->values[0], "0:") ? NULL : use->values[0];
    return NULL;
}

FLAG_HANDLER(take_rank_file) {
    text_replace(&use->job->rank_file, text_copy(use->values[0]));
    return NULL;
}

FLAG_HANDLER(take_physical_numbers) {
    use->job->policy.numbers_are_physical = true;
    return NULL;
}

FLAG_HANDLER(take_no_local) {
    use->job->policy.avoids_own_host = true;
    return NULL;
}

/* The other mappers follow from the flags that need them. */
FLAG_HANDLER(take_mapper) {
    use->job->is_sequential = word_is(word_of(use->values[0]), "seq");
    return NULL;
}

FLAG_HANDLER(take_default_slots) {
    struct word word = word_of(use->values[0]);
    use->job->policy.threads_are_cpus |= word_is(word, "hwthreads");
    if (word_is_in(word, "cores,hwthreads")) return NULL;
    return text_format("%s %.40s is not supported: give slots=N in the host file, or --map-by ppr",
                       use->name, use->values[0]);
}

FLAG_HANDLER(take_memory_policy) {
    if (word_is_in(word_of(use->values[0]), "none,firsttouch,default")) return NULL;
    return text_format("%s %.40s is not supported: start the program under numactl", use->name,
                       use->values[0]);
}

/* --ppr may list several patterns, as in 2:socket,3:node. --map-by then only orders the hosts. */
static char *read_patterns(struct job *job) {
    struct policy *policy = &job->policy;
    if (policy->map_by == LEVEL_NODE && !*parameters.rmaps_base_ranking_policy)
        policy->rank_by = LEVEL_NODE;
    char *error = NULL;
    for (struct word item; !error && word_next(&pattern, ",", &item);) {
        char *text = text_format("ppr:%.*s", item.length, item.start);
        error = read_policy(job, "--ppr", text, use_mapping);
        free(text);
    }
    return error;
}

/* A host has no more slots than --cpu-set has cores for. */
static char *count_listed_slots(struct job *job) {
    const char *list = job->cpu_list;
    if (!ranges_are_valid(list)) return refuse_list("--cpu-set", list);
    cpu_set_t listed;
    if (cpus_read(&listed, list))
        job->listed_slots = (int)max64(CPU_COUNT(&listed) / max64(job->policy.cpus_per_rank, 1), 1);
    return NULL;
}

char *policy_complete(struct job *job) {
    struct policy *policy = &job->policy;
    policy->cpus_per_rank = (int32_t)parameters.rmaps_base_cpus_per_rank;
    policy->threads_are_cpus |= parameters.hwloc_base_use_hwthreads_as_cpus;
    policy->never_oversubscribe = parameters.rmaps_base_no_oversubscribe;
    policy->report_bindings = parameters.hwloc_base_report_bindings;
    if (*parameters.hwloc_base_cpu_list) {
        job->cpu_list = text_copy(parameters.hwloc_base_cpu_list);
        typed_fix_punctuation(job->cpu_list);
    }
    char *error = policy_read_mapping(job, parameters.rmaps_base_mapping_policy);
    if (!error && job->cpu_list) error = count_listed_slots(job);
    if (!error && pattern) error = read_patterns(job);
    if (!error && *parameters.rmaps_base_ranking_policy)
        error = policy_read_ranking(job, parameters.rmaps_base_ranking_policy);
    if (!error) error = policy_read_binding(job, parameters.hwloc_base_binding_policy);
    /* Asked only to bind to sockets, Open MPI numbers the ranks of one socket together. */
    if (policy->bind_to == LEVEL_PACKAGE && !policy->map_by && !policy->rank_by &&
        !policy->ranks_per_host && !policy->wraps_around)
        policy->rank_by = LEVEL_THREAD;
    job->is_sequential |= job->rank_file != NULL;
    if (!error && job->is_sequential && (policy->ranks_per_host || policy->ranks_per_object))
        flags_note("%s places every rank, so the count for each host or part is ignored",
                   job->rank_file ? job->rank_file : "the list of hosts");
    return error;
}
