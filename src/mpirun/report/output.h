/* mpirun's standard output and error, on which the ranks take turns line by line.
 *
 * Part of a line, such as a prompt, is written at once. Its rank then holds the stream until it
 * ends the line, and the others' output waits. Only if that takes seconds is the line broken. */
#pragma once

#include "mpirun/report/output_style.h"

/* `failed` gets the errno value if a stream can no longer be written. */
void output_init(void (*failed)(int error));
/* No bytes mark the end of that rank's stream. `fd` is 1 or 2. */
void output_add(int job, int rank, int fd, struct reader bytes);
/* Lines of mpirun's own, for standard error. It needs no output_init(). */
PRINTF_LIKE(1) void output_say(const char *format, ...);
/* The same for standard output. */
void output_print(const char *text);
/* The terminal has echoed a line of input, which ended any prompt. */
void output_note_echo(void);

/* Lets out what is waiting for its turn. */
void output_finish(void);
bool output_is_written(void);
