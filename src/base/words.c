/* Lists of words, and the nearest word to a misspelt one. */
#include "base/words.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_NAME = 80 };

bool word_next(const char **list, const char *separators, struct word *word) {
    word->start = *list + strspn(*list, separators);
    word->length = (int)strcspn(word->start, separators);
    *list = word->start + word->length;
    return word->length > 0;
}

struct word word_of(const char *text) {
    return (struct word){text, (int)strlen(text)};
}

bool word_is(struct word word, const char *text) {
    return strncasecmp(word.start, text, word.length) == 0 && !text[word.length];
}

bool word_is_in(struct word word, const char *list) {
    for (struct word item; word_next(&list, ", \t", &item);)
        if (item.length == word.length && strncasecmp(item.start, word.start, word.length) == 0)
            return true;
    return false;
}

const char *outline_heading(const char *const *outline, int row) {
    const char *heading = "";
    for (; row >= 0; outline++) {
        if (*outline)
            heading = *outline;
        else
            row--;
    }
    return heading;
}

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Damerau-Levenshtein distance; cost[i][j] is that between the first i and j letters. */
static int edit_distance(struct word a, struct word b) {
    uint8_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (int i = 0; i <= a.length; i++) {
        for (int j = 0; j <= b.length; j++) {
            int64_t best = i + j;
            if (i > 0 && j > 0) {
                best = min64(cost[i - 1][j], cost[i][j - 1]) + 1;
                best =
                    min64(best, cost[i - 1][j - 1] + !same_letter(a.start[i - 1], b.start[j - 1]));
            }
            if (i > 1 && j > 1 && same_letter(a.start[i - 1], b.start[j - 2]) &&
                same_letter(a.start[i - 2], b.start[j - 1]))
                best = min64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a.length][b.length];
}

void nearest_consider(struct nearest *nearest, const char *candidate) {
    struct word typed = word_of(nearest->typed), other = word_of(candidate);
    if (typed.length > LONGEST_NAME || other.length > LONGEST_NAME) return;
    int distance = edit_distance(typed, other);
    if (3 * distance > max64(typed.length, other.length)) return;
    if (nearest->name && distance >= nearest->distance) return;
    nearest->name = candidate;
    nearest->distance = distance;
}
