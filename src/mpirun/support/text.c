#include "mpirun/support/text.h"

#include "base/words.h"
#include "mpirun/support/memory.h"

#include <stdlib.h>
#include <string.h>

char *text_copy(const char *text) {
    return allocated(strdup(text));
}

char *text_format(const char *format, ...) {
    return text_of_arguments(format);
}

bool text_to_number(const char *text, int minimum, int maximum, int *number) {
    char *end;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < minimum || value > maximum) return false;
    *number = (int)value;
    return true;
}

char *number_read(const char *what, const char *text, int minimum, int maximum, int *number) {
    if (text && text_to_number(text, minimum, maximum, number)) return NULL;
    return text_format("%s must be a number from %d to %d, not \"%.40s\"", what, minimum, maximum,
                       text ? text : "");
}

char *path_from(const char *directory, const char *path) {
    if (*path == '/') return text_copy(path);
    return *path ? text_format("%s/%s", directory, path) : text_copy(directory);
}

const char *plural(int count) {
    return count == 1 ? "" : "s";
}

char *strings_adopt(struct strings *strings, char *text) {
    strings->items = grow(strings->items, strings->count, sizeof *strings->items);
    strings->items[strings->count++] = text;
    strings->items[strings->count] = NULL;
    return text;
}

void strings_add(struct strings *strings, const char *text) {
    strings_adopt(strings, text_copy(text));
}

void strings_print(struct strings *strings, const char *format, ...) {
    strings_adopt(strings, text_of_arguments(format));
}

void strings_print_words(struct strings *strings, const char *format, ...) {
    char *words = text_of_arguments(format);
    strings_add_words(strings, words, " \t");
    free(words);
}

void strings_add_all(struct strings *strings, const struct strings *more) {
    for (int i = 0; i < more->count; i++) strings_add(strings, more->items[i]);
}

void strings_add_words(struct strings *strings, const char *text, const char *separators) {
    for (struct word word; word_next(&text, separators, &word);)
        strings_adopt(strings, allocated(strndup(word.start, word.length)));
}

bool strings_have(const struct strings *strings, const char *text) {
    for (int i = 0; i < strings->count; i++)
        if (strcmp(strings->items[i], text) == 0) return true;
    return false;
}

void strings_free(struct strings *strings) {
    for (int i = 0; i < strings->count; i++) free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){0};
}
