#include "base/tolerate.h"

static void (*current_listener)(const char *mistake);

void tolerate(const char *mistake) {
    if (current_listener) current_listener(mistake);
}

void tolerate_set_listener(void (*listener)(const char *mistake)) {
    current_listener = listener;
}
