#include "observe/crash.h"

#include "base/report.h"
#include "os/prefix.h"

#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <setjmp.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_FRAMES = 128, SPARE_STACK_SIZE = 256 << 10, NUMBER_SIZE = 20 };

/* All that the handler needs is found beforehand, or has its room here. */
static struct {
    pid_t owner; /* 0 until crash_watch(); a child of fork() is no rank */
    char mpirun[PATH_MAX], who[320];
    _Atomic pid_t reporter; /* the first thread to crash, which alone may use the fields below */
    sigjmp_buf escape;
    void *frames[MOST_FRAMES + 1];
} crash;

#if defined(__x86_64__)
#define PROGRAM_COUNTER(registers) ((registers).gregs[REG_RIP])
#elif defined(__aarch64__)
#define PROGRAM_COUNTER(registers) ((registers).pc)
#endif

static uintptr_t instruction_of(const ucontext_t *context) {
#ifdef PROGRAM_COUNTER
    return (uintptr_t)PROGRAM_COUNTER(context->uc_mcontext);
#else
    (void)context;
    return 0;
#endif
}

/* A call through a bad pointer ends where there are no tables to unwind by. So this shows the
 * unwinder the state just before the call, with the caller as the place of the crash. */
static void undo_call(mcontext_t *registers) {
#if defined(__x86_64__)
    registers->gregs[REG_RIP] = *(greg_t *)registers->gregs[REG_RSP] - 1;
    registers->gregs[REG_RSP] += sizeof(greg_t);
#elif defined(__aarch64__)
    registers->pc = registers->regs[30] - 4;
#else
    (void)registers;
#endif
}

/* Returns the frames from the crash outwards, ended by NULL. A broken stack makes the unwinder
 * fault, and on_crash() then comes back here with what it has found so far. */
static void **collect_frames(const siginfo_t *info, ucontext_t *context) {
    static mcontext_t original;
    sigset_t faults, mask;
    original = context->uc_mcontext;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &faults, &mask);
    if (sigsetjmp(crash.escape, 0) == 0) {
        if (info->si_signo == SIGSEGV && (uintptr_t)info->si_addr == instruction_of(context))
            undo_call(&context->uc_mcontext);
        backtrace(crash.frames, MOST_FRAMES);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    void **first = crash.frames;
    while (*first && (uintptr_t)*first != instruction_of(context)) first++;
    context->uc_mcontext = original;
    return *first ? first : crash.frames;
}

static bool write_with_names(char *heading, void **frames) {
    static char pid[NUMBER_SIZE], numbers[MOST_FRAMES][NUMBER_SIZE], *words[MOST_FRAMES + 5];
    char **word = words;
    snprintf(pid, sizeof pid, "%d", crash.owner);
    *word++ = crash.mpirun;
    *word++ = WRITE_STACK_FLAG;
    *word++ = pid;
    *word++ = heading;
    for (int i = 0; frames[i]; i++) { /* a return address lies just after its call */
        snprintf(numbers[i], NUMBER_SIZE, "%jx", (uintmax_t)(uintptr_t)frames[i] - (i > 0));
        *word++ = numbers[i];
    }
    pid_t writer;
    int status = 0; /* which stays if the program ignores or reaps its children itself */
    if (posix_spawn(&writer, crash.mpirun, NULL, NULL, words, environ) != 0) return false;
    TEMP_FAILURE_RETRY(waitpid(writer, &status, 0));
    return status == 0;
}

/* Whether an instruction raised the signal, and will again when the handler returns. */
static bool is_fault(const siginfo_t *info) {
    return info->si_code > 0 && !(info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO);
}

static void report(const siginfo_t *info, ucontext_t *context) {
    static char heading[512], address[48];
    if (is_fault(info) && info->si_code != SI_KERNEL) /* which comes with no address */
        snprintf(address, sizeof address, " at address 0x%jx", (uintmax_t)(uintptr_t)info->si_addr);
    int length = snprintf(heading, sizeof heading, "%s: signal %d (%s)%s\n", crash.who,
                          info->si_signo, sigdescr_np(info->si_signo), address);
    void **frames = collect_frames(info, context);
    if (write_with_names(heading, frames) || write(STDERR_FILENO, heading, length) < 0) return;
    for (; *frames; frames++) backtrace_symbols_fd(frames, 1, STDERR_FILENO);
}

/* The signal comes again once this returns, so a core file shows the crash and not the handler. */
static void on_crash(int number, siginfo_t *info, void *context) {
    if (getpid() == crash.owner) {
        pid_t earlier = 0;
        if (!atomic_compare_exchange_strong(&crash.reporter, &earlier, gettid())) {
            if (earlier == gettid()) siglongjmp(crash.escape, 1);
            for (;;) pause(); /* the first thread is about to end the process */
        }
        report(info, context);
    }
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (!is_fault(info)) raise(number);
}

/* A thread that has overflowed its stack needs another for the handler. It is never freed, since
 * only that thread could take it out of use. */
static void provide_spare_stack(void) {
    stack_t stack;
    if (sigaltstack(NULL, &stack) < 0 || !(stack.ss_flags & SS_DISABLE)) return;
    stack = (stack_t){.ss_size = SPARE_STACK_SIZE};
    stack.ss_sp = mmap(NULL, stack.ss_size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack.ss_sp != MAP_FAILED) sigaltstack(&stack, NULL);
}

static void replace_handlers(const struct sigaction *old, const struct sigaction *new) {
    struct sigaction current;
    for (int number = 1; number < 32; number++)
        if (crash_is_signal(number) && sigaction(number, NULL, &current) == 0 &&
            current.sa_handler == old->sa_handler)
            sigaction(number, new, NULL);
}

void crash_watch(int rank) {
    void *frame;
    backtrace(&frame, 1); /* the first call loads the unwinder, which allocates */
    crash.owner = getpid();
    snprintf(crash.mpirun, sizeof crash.mpirun, "%s/bin/mpirun", install_prefix());
    snprintf(crash.who, sizeof crash.who, "sluice: rank %d on %s", rank, report_host_name());
    provide_spare_stack();
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    /* A handler of the program's, for a timer perhaps, must not run in a process that is broken. */
    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGTERM); /* the first rank to have reported ends the others */
    replace_handlers(&(struct sigaction){.sa_handler = SIG_DFL}, &action);
}

__attribute__((destructor)) static void crash_unwatch(void) {
    if (crash.owner)
        replace_handlers(&(struct sigaction){.sa_sigaction = on_crash},
                         &(struct sigaction){.sa_handler = SIG_DFL});
}
