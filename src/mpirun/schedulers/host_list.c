/* Compressed lists of hosts. */
#include "mpirun/schedulers/scheduler.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool expand_name(struct strings *names, const char *prefix, const char *pattern);

/* `range` is 7 or 08-12. */
static bool expand_range(struct strings *names, const char *prefix, const char *range,
                         const char *rest) {
    char *end;
    long first = strtol(range, &end, 10);
    int width = (int)(end - range);
    long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
    bool is_good = width > 0 && !*end && first >= 0 && first <= last && last <= INT32_MAX;
    for (long number = first; is_good && number <= last; number++) {
        char *longer = text_format("%s%0*ld", prefix, width, number);
        is_good = expand_name(names, longer, rest);
        free(longer);
    }
    return is_good;
}

/* `pattern` is like rack[1-2]n[01-03,07]. */
static bool expand_name(struct strings *names, const char *prefix, const char *pattern) {
    int plain = (int)strcspn(pattern, "[");
    const char *close = strchr(pattern + plain, ']');
    char *start = text_format("%s%.*s", prefix, plain, pattern);
    bool is_good = names->count < UINT16_MAX && (!pattern[plain] || close) &&
                   strlen(start) <= HOST_NAME_LIMIT; /* which also bounds the recursion */
    if (is_good && close) {
        char *inside = text_format("%.*s", (int)(close - pattern) - plain - 1, pattern + plain + 1);
        for (char *rest = inside; is_good && rest;)
            is_good = expand_range(names, start, strsep(&rest, ","), close + 1);
        free(inside);
    } else if (is_good) {
        strings_add(names, start);
    }
    free(start);
    return is_good;
}

bool host_list_expand(struct strings *names, const char *list) {
    bool is_good = true;
    while (is_good && *list) {
        int length = 0;
        for (bool is_inside = false; list[length] && (is_inside || list[length] != ','); length++)
            if (strchr("[]", list[length])) is_inside = list[length] == '[';
        char *pattern = text_format("%.*s", length, list);
        is_good = expand_name(names, "", pattern);
        free(pattern);
        list += length + (list[length] == ',');
    }
    return is_good;
}

/* The length of a name without the number at its end. */
static int stem_length(const char *name) {
    int length = (int)strlen(name), digits = 0;
    while (digits < length && digits < 9 && isdigit((unsigned char)name[length - digits - 1]))
        digits++;
    return length - digits;
}

static bool follows(const char *name, const char *before) {
    int stem = stem_length(before);
    return before[stem] && strlen(name) == strlen(before) && stem_length(name) == stem &&
           strncmp(name, before, stem) == 0 &&
           strtol(name + stem, NULL, 10) == strtol(before + stem, NULL, 10) + 1;
}

char *host_list_compress(const struct strings *names) {
    struct bytes list = {0};
    for (int first = 0, last = 0; first < names->count; first = ++last) {
        const char *name = names->items[first];
        while (last + 1 < names->count && follows(names->items[last + 1], names->items[last]))
            last++;
        int stem = last > first ? stem_length(name) : (int)strlen(name);
        buffer_print(&list, "%s%.*s", first ? "," : "", stem, name);
        if (last > first) buffer_print(&list, "[%s-%s]", name + stem, names->items[last] + stem);
    }
    return list.storage;
}
