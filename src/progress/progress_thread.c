/* The progress thread has no channel of its own. It looks after those that no other thread serves,
 * as any waiting thread does. While it sleeps on a channel every frame costs its sender a system
 * call and this rank's CPU a switch, so it does that only for a server, or while an operation needs
 * answers. Otherwise it naps:
 *
 *   WATCH_ON       After a nap it may take the program's place. It polls once for posted receives,
 *                  and stays for as long as something is under way.
 *   WATCH_IDLE     The latest look found no operation. The next one that starts costs its caller
 *                  an atomic instruction.
 *   WATCH_ASLEEP   None has started for a round of naps. The next one wakes the thread, or is the
 *                  first and makes it.
 *
 * Where every core computes, its work gains nothing, and puts the ranks out of step. So it steps in
 * only if a rank of this host is kept waiting, or the program has been away for a whole nap. */
#include "progress/progress_thread.h"

#include "base/report.h"
#include "config/parameters.h"
#include "os/futex.h"
#include "os/thread.h"
#include "progress/event_loop.h"
#include "progress/sleep.h"

enum {
    USUAL_NAP_NS = 4000000,
    /* Naps are short for a while after the thread has helped a waiting rank, or has helped at
     * little cost, as by handing a message to a network card. One nap in each round is short too,
     * or it would never help a program that is away for less than a usual nap. */
    SHORT_NAP_NS = 1000000,
    SHORT_NAPS = 16,
    NAPS_PER_ROUND = 8,
    NAPS_PER_LOOK = 32,
    LITTLE_COST_NS = 100000,
    KEPT_WAITING_NS = 200000,
};

_Atomic int progress_watch;

static struct {
    enum need (*assess)(struct engine *engine);
    pthread_mutex_t mutex; /* for the next two, since a call on any channel may make the thread */
    pthread_t id;
    bool exists;
    bool is_kept;
    /* Written under the whole process. */
    atomic_int servers;
    atomic_bool must_stop;
    _Atomic uint32_t alarm;          /* rises to end a nap */
    _Atomic int64_t *host_waited_ns; /* a hint that orders nothing; NULL for a rank on its own */
} thread = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool must_stop(void) {
    return atomic_load_explicit(&thread.must_stop, memory_order_relaxed);
}

static bool has_servers(void) {
    /* Acquire: the locks are on. */
    return atomic_load_explicit(&thread.servers, memory_order_acquire) > 0;
}

static bool serving_is_over(void *unused) {
    (void)unused;
    return must_stop() || !has_servers();
}

static void serve(void) {
    static const struct wait_kind kind = {.is_over = serving_is_over};
    struct waiter waiter = {.kind = &kind};
    while (!serving_is_over(NULL))
        if (!channels_visit(WHOLE_PROCESS, 0)) channels_sleep(&waiter, clock_ns());
}

/* A time for which the thread takes the program's place. */
struct shift {
    unsigned program_polls; /* when it began */
    int busy_polls;
    bool is_disturbed; /* a thread of the program has come to a channel */
};

static bool shift_is_over(void *subject) {
    const struct shift *shift = subject;
    return shift->is_disturbed || wait_poll_count() != shift->program_polls || has_servers() ||
           must_stop();
}

/* Polls the channel until it is quiet, and returns what it still needs. */
static enum need attend(struct shift *shift, struct engine *engine) {
    if (engine_has_sleeper(engine) || !call_try_hold(engine)) {
        shift->is_disturbed = true;
        return NEED_LOOKS;
    }
    enum need need = thread.assess(engine);
    if (need != NEED_NOTHING) {
        shift->busy_polls += watches_poll(engine);
        events_tend(engine, clock_ns());
        while (!(shift->is_disturbed |= lock_is_wanted(&engine->lock)) && events_poll(engine))
            shift->busy_polls++;
        need = thread.assess(engine);
    }
    call_hold(0);
    return need;
}

static enum need work(struct shift *shift) {
    static const struct wait_kind kind = {.is_over = shift_is_over};
    struct waiter waiter = {.kind = &kind, .subject = shift};
    if (!call_borrow()) return NEED_LOOKS;
    enum need need;
    do {
        need = NEED_NOTHING;
        for_each_channel (index, channels_open())
            need = max64(need, attend(shift, &engines[index]));
    } while (need == NEED_ANSWERS && !shift_is_over(shift) && channels_sleep(&waiter, clock_ns()) &&
             !shift_is_over(shift));
    call_give_back();
    return need;
}

static bool change_watch(int from, int to) {
    return atomic_compare_exchange_strong_explicit(&progress_watch, &from, to, memory_order_relaxed,
                                                   memory_order_relaxed);
}

/* The state changes before the look, so an operation that the look misses finds it changed. Returns
 * whether the thread was of help: one poll takes in all the small messages that have come, and no
 * peer has waited for that. */
static bool look(void) {
    struct shift shift = {.program_polls = wait_poll_count()};
    if (!change_watch(WATCH_ON, WATCH_IDLE)) return false;
    if (work(&shift) != NEED_NOTHING) change_watch(WATCH_IDLE, WATCH_ON);
    return shift.busy_polls > 1;
}

static int64_t since_host_waited(int64_t now_ns) {
    if (!thread.host_waited_ns) return INT64_MAX;
    return now_ns - atomic_load_explicit(thread.host_waited_ns, memory_order_relaxed);
}

void progress_note_waiting(int64_t quiet_ns, int64_t now_ns) {
    if (quiet_ns > KEPT_WAITING_NS && thread.host_waited_ns &&
        since_host_waited(now_ns) > KEPT_WAITING_NS / 2)
        atomic_store_explicit(thread.host_waited_ns, now_ns, memory_order_relaxed);
}

/* Returns whether the coming naps should be short. */
static bool nap_and_look(uint32_t alarm, bool is_short, bool must_look) {
    unsigned polls = wait_poll_count();
    futex_wait(&thread.alarm, alarm, is_short ? SHORT_NAP_NS : USUAL_NAP_NS);
    bool rank_waits = since_host_waited(clock_ns()) < KEPT_WAITING_NS;
    if (!rank_waits && !must_look && wait_poll_count() != polls) return false;
    int64_t before_ns = thread_cpu_ns();
    return look() && (rank_waits || thread_cpu_ns() - before_ns < LITTLE_COST_NS);
}

static void *run(void *unused) {
    (void)unused;
    current_call.name = PROGRESS_THREAD_NAME;
    error_leave_sentences();
    thread_ask_for_short_slices();
    for (unsigned naps = 0, idle_naps = 0, short_naps = 0;; naps++) {
        /* Acquire: what the alarm was raised for. */
        uint32_t alarm = atomic_load_explicit(&thread.alarm, memory_order_acquire);
        if (must_stop()) return NULL;
        int state = atomic_load_explicit(&progress_watch, memory_order_relaxed);
        idle_naps = state == WATCH_IDLE ? idle_naps + 1 : 0;
        if (has_servers()) {
            serve();
        } else if (!parameters.mpi_async_progress || state == WATCH_ASLEEP ||
                   (idle_naps > NAPS_PER_ROUND && change_watch(WATCH_IDLE, WATCH_ASLEEP))) {
            futex_wait(&thread.alarm, alarm, FUTEX_FOR_EVER);
            short_naps = 1;
        } else {
            /* Now and then it looks in any case, since it can go to sleep only after a look. */
            bool is_short = short_naps || naps % NAPS_PER_ROUND == 0;
            bool has_helped = nap_and_look(alarm, is_short, naps % NAPS_PER_LOOK == 0);
            short_naps = has_helped ? SHORT_NAPS : short_naps - (short_naps > 0);
        }
    }
}

static void raise_alarm(void) {
    /* Release: what it is raised for. */
    atomic_fetch_add_explicit(&thread.alarm, 1, memory_order_release);
    futex_wake(&thread.alarm);
}

static int make_or_wake(void) {
    int error = MPI_SUCCESS;
    pthread_mutex_lock(&thread.mutex);
    if (thread.exists)
        raise_alarm();
    else
        error = thread_start(&thread.id, "progress", run, NULL);
    thread.exists = !error;
    pthread_mutex_unlock(&thread.mutex);
    return error;
}

NOINLINE void progress_thread_alert(void) {
    if (atomic_exchange_explicit(&progress_watch, WATCH_ON, memory_order_relaxed) != WATCH_ASLEEP)
        return;
    call_prepare_loans();
    int error = make_or_wake();
    if (error)
        report_warning("progress thread",
                       "%s. Nonblocking operations advance only inside MPI calls; --mca "
                       "mpi_async_progress false asks for that.",
                       error_sentence(error));
}

int progress_thread_start(void) {
    call_set_locking(true);
    if (atomic_fetch_add_explicit(&thread.servers, 1, memory_order_release) > 0) return MPI_SUCCESS;
    int error = make_or_wake();
    if (error) progress_thread_stop();
    return error;
}

void progress_thread_stop(void) {
    atomic_fetch_sub_explicit(&thread.servers, 1, memory_order_relaxed);
}

int progress_thread_keep(void) {
    if (!thread.is_kept) TRY(progress_thread_start());
    thread.is_kept = true;
    return MPI_SUCCESS;
}

bool progress_thread_is_running(void) {
    return thread.exists;
}

void progress_thread_init(enum need (*assess)(struct engine *engine),
                          _Atomic int64_t *host_waited_ns) {
    thread.host_waited_ns = host_waited_ns;
    thread.assess = assess;
    progress_watch = parameters.mpi_async_progress ? WATCH_ASLEEP : WATCH_ON;
}

void progress_thread_finalize(void) {
    if (thread.exists) {
        thread.must_stop = true;
        raise_alarm();
        struct call call = call_suspend(); /* which ends its sleep on a channel */
        pthread_join(thread.id, NULL);
        call_resume(call);
    }
    progress_watch = WATCH_ON; /* so that nothing makes another */
    thread.servers = 0;
    thread.host_waited_ns = NULL;
    thread.must_stop = thread.exists = thread.is_kept = false;
}
