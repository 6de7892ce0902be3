/* The detector looks at this rank from a timer, which like any other fires only while the rank
 * polls or waits. The progress thread leaves the look to the program. It looks often just after a
 * wait has gone quiet, and otherwise seldom. */
#include "stall/stall.h"

#include "base/error.h"
#include "boot/agent.h"
#include "boot/boot.h"
#include "config/parameters.h"
#include "progress/waiter.h"
#include "stall/detector.h"

static const int64_t SHORT_PERIOD_NS = MILLISECONDS(50), LONG_PERIOD_NS = MILLISECONDS(500);
static const int64_t SHORT_PERIODS_FOR_NS = MILLISECONDS(2000);

struct stall_detector detector;

static void look(struct task *task) {
    struct stall_alarm *alarm = container_of(task, struct stall_alarm, look);
    if (task_defer_to_program(&engines[alarm - detector.alarms], task)) return;
    reach_forget_failures();
    const struct snapshot *snapshot = snapshot_take();
    bool is_fresh = snapshot->waited_ns > 0 && snapshot->quiet_ns < SHORT_PERIODS_FOR_NS;
    timer_start(process_engine, &detector.alarms->timer,
                is_fresh ? SHORT_PERIOD_NS : LONG_PERIOD_NS);
    chase_advance(snapshot);
    proof_advance(snapshot);
    stall_report_advance();
}

static void ring(struct timer *timer) {
    struct stall_alarm *alarm = container_of(timer, struct stall_alarm, timer);
    task_schedule(&engines[alarm - detector.alarms], &alarm->look);
}

void stall_look_soon(void) {
    if (detector.is_on) timer_start(process_engine, &detector.alarms->timer, 0);
}

/* A wait is about to sleep. The first time that it does, it gets the short period. */
static void on_idle(struct engine *engine, const struct waiter *waiter) {
    struct stall_alarm *alarm = &detector.alarms[engine->index];
    if (waiter->serial != alarm->idle_wait &&
        (!timer_is_running(&alarm->timer) || alarm->timer.due_ns > clock_ns() + SHORT_PERIOD_NS))
        timer_start(engine, &alarm->timer, SHORT_PERIOD_NS);
    alarm->idle_wait = waiter->serial;
}

static bool on_frame(int peer, const struct sluice_frame *frame, const void *payload) {
    int kind = frame_kind(frame);
    if (kind == FRAME_HELLO) return true;
    if (kind == FRAME_CHASE) return chase_on_frame(frame, payload);
    if (kind == FRAME_RESCUE && !frame->word[0]) {
        chase_on_rescue(peer, (int)frame_detail(frame));
        return true;
    }
    if (peer >= boot.size || kind > FRAME_ROW) return false; /* the rest stay within a job */
    if (kind <= FRAME_TALLY) return proof_on_frame(peer, frame, payload);
    return stall_report_on_frame(peer, frame, payload);
}

void stall_allow_threads(void) {
    detector.is_threaded = true;
}

int stall_init(void) {
    detector = (struct stall_detector){.is_on = parameters.pml_stall_detection};
    for (int index = 0; index < CHANNEL_LIMIT; index++)
        detector.alarms[index] = (struct stall_alarm){
            .timer.fire = ring,
            .look = {.run = look, .needs_process = true, .only_inspects = true}};
    boot_on_status_query(stall_status_row);
    if (!detector.is_on) return MPI_SUCCESS;
    reach_init();
    p2p_on_stall_frame(on_frame);
    wait_on_idle(on_idle);
    timer_start(process_engine, &detector.alarms->timer, LONG_PERIOD_NS);
    return MPI_SUCCESS;
}

void stall_finalize(void) {
    detector.is_on = false;
    for_each_channel (index, channels_open()) {
        timer_stop(&detector.alarms[index].timer);
        task_cancel(&detector.alarms[index].look);
    }
    wait_on_idle(NULL);
    p2p_on_stall_frame(NULL);
    boot_on_presence(NULL);
    boot_on_status_query(NULL);
    stall_report_end();
    account_free(&detector.own.latest.account);
    map_clear(&detector.presence);
    map_clear(&detector.chase.forwarded);
    map_clear(&detector.wave.called);
}
