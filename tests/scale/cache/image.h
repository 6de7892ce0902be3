/* Each modelled rank needs the library's variables to itself, as a process would have them. The
 * dynamic loader loads a file only once, so this maps further copies, which share their code. */
#pragma once

#include <stddef.h>

/* Maps a fresh copy of the loaded library that holds `address`, and runs its constructors. Returns
 * how far each address of the copy is from the same in the original. */
ptrdiff_t image_copy(const void *address);
