/* The compiler reads this before each file of the modelled library. It changes the two things that
 * neither the sanitizer's hooks nor the linker can reach. */
#pragma once

/* All ranks are one thread, and each has its own copy of the library's variables. */
#define _Thread_local /* NOLINT(bugprone-reserved-identifier) */
#define tls_model(model) unused

/* These are single instructions. */
#include "base/cpu.h"
#include "hooks.h"
#define cpu_relax model_relax
#define cpu_prefetch_for_write model_prefetch_for_write
