/* What every generated binding is written with. */
#pragma once

#include "binding/alias.h"
#include "binding/convert.h"
#include "binding/embedded.h"
#include "binding/failure.h"
#include "binding/rules.h"
#include "binding/scope.h"
#include "binding/scratch.h"
#include "object/callback.h"
#include "observe/observer.h"
#include "progress/call.h"
#include "world/world.h"

#define ENTER_ON(name, scope) call_enter(name, __builtin_return_address(0), scope)
#define ENTER(name) ENTER_ON(name, WHOLE_PROCESS)
#define ENTER_LOCKLESS(name) call_enter_lockless(name, __builtin_return_address(0))

extern HIDDEN const struct language language_c, language_fortran, language_fortran77;

/* False, with a sentence, if the process has also loaded the MPI library of another ABI. */
bool is_only_library(void);
