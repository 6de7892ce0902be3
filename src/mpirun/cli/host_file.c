/* Host files as Open MPI, MPICH and PBS write them.
 *
 *   node1 slots=2 max_slots=4 port=2222    # a comment
 *   node2:2
 *   [2001:db8::1]:2
 *   node3
 *   ^node4                                 # not this one
 *   +n0 slots=2                            # the first of the allocation */
#include "mpirun/cli/host_file.h"

#include "config/parameters.h"
#include "mpirun/cli/flags.h"
#include "mpirun/cli/lines.h"
#include "mpirun/placement/hosts.h"

#include <stdlib.h>
#include <string.h>

static char *read_slots(const char *what, const char *text, int *slots) {
    *slots = ALL_CORES;
    if (text && word_is_in(word_of(text), "*,auto")) return NULL;
    char *error = number_read(what, text, 0, RANK_LIMIT, slots);
    if (*slots == 0) *slots = NO_SLOTS;
    return error;
}

/* Cuts `word` down to the name. A bare IPv6 address has several colons, and no count. */
static char *split_count(char **word, int *slots) {
    char *colon = strrchr(*word, ':'), *bracket = **word == '[' ? strchr(*word, ']') : NULL;
    if (colon && (bracket ? colon != bracket + 1 : colon != strchr(*word, ':'))) colon = NULL;
    if (bracket && (colon || !bracket[1])) {
        *bracket = '\0';
        ++*word;
    }
    if (!colon || word_is((struct word){*word, (int)(colon - *word)}, "+e")) return NULL;
    *colon = '\0';
    return read_slots("the slots after the colon", colon + 1, slots);
}

struct host_line {
    char *name;
    const char *user;
    int slots, max_slots, port;
};

/* Takes one or two words, and advances `words` past them. */
static char *read_setting(struct host_line *entry, char ***words) {
    const char *key = *(*words)++;
    if (!entry->slots && strchr("+-0123456789", *key))
        return read_slots("slots", key, &entry->slots);
    const char *value = **words ? *(*words)++ : NULL;
    const struct flag *row = flag_find(KIND_HOST_KEY, word_of(key), false);
    if (!row || (!value && (row->treatment != FLAG_STORES || row->number == HOST_KEY_USER)))
        return text_format("\"%.40s\" is not slots=N or max_slots=N; give each host its own line",
                           key);
    if (row->treatment != FLAG_STORES) return flag_object(row, key);
    if (row->number == HOST_KEY_SLOTS) return read_slots("slots", value, &entry->slots);
    if (row->number == HOST_KEY_PORT)
        return number_read("port", value, 1, UINT16_MAX, &entry->port);
    if (row->number == HOST_KEY_MAX_SLOTS)
        return number_read("max_slots", value, 0, RANK_LIMIT, &entry->max_slots);
    entry->user = value;
    return NULL;
}

static char *read_words(struct host_pool *pool, char **words) {
    /* A rank file may serve as a host file, in which each of its lines is a slot. */
    if (word_is(word_of(words[0]), "rank") && words[1] && words[2])
        return pool_add_relative(pool, words[2], 1, 0);
    bool is_excluded = **words == '^';
    struct host_line entry = {.name = *words++ + is_excluded};
    char *error = split_count(&entry.name, &entry.slots);
    while (!error && *words) error = read_setting(&entry, &words);
    if (error) return error;
    if (entry.max_slots && entry.slots > entry.max_slots)
        return text_format("slots=%d is more than max_slots=%d", entry.slots, entry.max_slots);
    int slots = is_excluded ? NO_SLOTS : entry.slots ? entry.slots : entry.max_slots;
    char *name = entry.user ? text_format("%s@%s", entry.user, entry.name) : text_copy(entry.name);
    error = pool_add_relative(pool, name, slots, entry.max_slots);
    if (!error && entry.port) {
        struct host *host = &hosts[pool->sequence[pool->sequence_length - 1]];
        text_replace(&host->login, text_format("%s port %d", host->name, entry.port));
    }
    free(name);
    return error;
}

char *host_entry_read(struct host_pool *pool, const char *entry) {
    struct strings words = {0};
    strings_add_words(&words, entry, BLANKS "=");
    char *error = NULL;
    if (words.count && entry[strspn(entry, BLANKS) + strlen(words.items[0])] == '=')
        error = text_format("a host's name must come before %.40s=", words.items[0]);
    else if (words.count)
        error = read_words(pool, words.items);
    strings_free(&words);
    return error;
}

static char *take_line(void *pool, const struct line *line) {
    return host_entry_read(pool, line->text);
}

char *host_file_read(struct host_pool *pool, const char *path) {
    char *error = lines_read("host file", path, LINES_OF_NAMES, take_line, pool);
    /* The default host file that comes with Open MPI has only comments. */
    bool is_default =
        parameters.orte_default_hostfile && strcmp(path, parameters.orte_default_hostfile) == 0;
    return error || pool->count || is_default ? error
                                              : text_format("the host file %s names no host", path);
}
