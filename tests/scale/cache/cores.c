#undef _FORTIFY_SOURCE /* its longjmp() refuses to change stacks */
#include "cores.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

enum { STACK_SIZE = 512 << 10 };

/* A core may run this far ahead of the others, which is less than any line travels. */
static const double LEAD_NS = 16;
/* An idle core still polls now and then, ever less often, so that the library's timers run. */
static const double SHORTEST_SKIP_NS = 16e3, LONGEST_SKIP_NS = 1e6;
static const double PATIENCE_NS = 20e9;

static struct coroutine {
    struct core core;
    double due_ns;  /* when it runs next; infinite while it waits for all the others */
    double skip_ns; /* how long it will next be idle; 0 if it has been stirred */
    bool is_idle, has_started;
    jmp_buf registers;
} coroutines[CORE_LIMIT];

struct core *core;

/* A tournament among the cores: each entry is the one of its two children that is due first. */
static struct coroutine *earliest[2 * CORE_LIMIT];
static void (*core_body)(void);
static jmp_buf caller;
static double met_ns;

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("cache_model: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    exit(1);
}

static void set_due(int number, double due_ns) {
    coroutines[number].due_ns = due_ns;
    for (int at = (CORE_LIMIT + number) / 2; at > 0; at /= 2) {
        struct coroutine *left = earliest[2 * at], *right = earliest[2 * at + 1];
        earliest[at] = right->due_ns < left->due_ns ? right : left;
    }
}

static void run_body(void);

/* swapcontext() makes a system call, so contexts serve only to give each core its stack. */
static _Noreturn void resume_earliest(void) {
    struct coroutine *next = earliest[1];
    if (isinf(next->due_ns)) _longjmp(caller, 1);
    core = &next->core;
    core->now_ns = next->due_ns;
    set_due(core->number, INFINITY);
    if (next->has_started) _longjmp(next->registers, 1);
    next->has_started = true;
    static char stacks[CORE_LIMIT][STACK_SIZE];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[core->number], .ss_size = STACK_SIZE};
    makecontext(&context, run_body, 0);
    setcontext(&context);
    fail("cannot start a coroutine");
}

static void run_body(void) {
    core_body();
    resume_earliest();
}

static void pause_until(double due_ns) {
    set_due(core->number, due_ns);
    if (!_setjmp(coroutines[core->number].registers)) resume_earliest();
}

void cores_run(void (*body)(void)) {
    core_body = body;
    for (int number = 0; number < CORE_LIMIT; number++) {
        coroutines[number].core.number = number;
        coroutines[number].due_ns = INFINITY;
    }
    for (int at = 1; at < 2 * CORE_LIMIT; at++) earliest[at] = &coroutines[at % CORE_LIMIT];
    for (int number = 0; number < CORE_LIMIT; number++)
        set_due(number, number < machine.ranks ? 0 : INFINITY);
    if (!_setjmp(caller)) resume_earliest();
}

void core_keep_step(void) {
    if (core->now_ns > earliest[1]->due_ns + LEAD_NS) pause_until(core->now_ns);
}

void core_idle(void) {
    struct coroutine *self = &coroutines[core->number];
    double skip_ns = self->skip_ns;
    self->skip_ns = skip_ns ? fmin(2 * skip_ns, LONGEST_SKIP_NS) : SHORTEST_SKIP_NS;
    if (core->now_ns > met_ns + PATIENCE_NS)
        fail("rank %d has waited for 20 modelled seconds, so the library hangs", core->number);
    if (!skip_ns) return core_keep_step();
    self->is_idle = true;
    pause_until(core->now_ns + skip_ns);
    self->is_idle = false;
}

void core_stir(int number) {
    struct coroutine *other = &coroutines[number];
    other->skip_ns = 0;
    if (other->is_idle && core->now_ns < other->due_ns)
        set_due(number, fmax(core->now_ns, other->core.now_ns));
}

void cores_meet(void) {
    static int arrived;
    static double latest_ns;
    latest_ns = fmax(latest_ns, core->now_ns);
    if (++arrived < machine.ranks) return pause_until(INFINITY);
    arrived = 0;
    met_ns = latest_ns;
    for (int number = 0; number < machine.ranks; number++) set_due(number, met_ns);
    pause_until(met_ns);
}
