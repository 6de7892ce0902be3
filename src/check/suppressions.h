/* The file of --check-suppress. Each line has a kind of finding, or * for all, and then a shell
 * pattern for a place, a source file, a function or a library. A # starts a comment. */
#pragma once

#include "check/mistake.h"

/* The error names the file and the line. */
int suppressions_load(const char *path);
void suppressions_free(void);

/* Whether any line is about this kind, so that it is worth finding out a place. */
bool suppressions_mention(enum mistake kind);
/* `place` is from source_line_describe(), and `module` names the program or library. */
bool suppressions_cover(enum mistake kind, const char *place, const char *module);
