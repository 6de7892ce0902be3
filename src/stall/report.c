/* Gathers a row from each rank that a verdict concerns, and tells the user. */
#include "stall/detector.h"

#include "base/error.h"
#include "base/report.h"
#include "boot/peer.h"
#include "observe/wait_table.h"
#include "os/source_line.h"
#include "progress/waiter.h"

#include <stdlib.h>
#include <string.h>

/* Ranks answer `mpirun --status` at different moments, a computing one only when it next waits. A
 * wait that is older than the question overlaps with all other such waits. */
static const int64_t STATUS_EDGE_AFTER_NS = MILLISECONDS(250);

static const char LEFT_OUT[] = "";

/* With `has_edge` the row names a rank that it waits for, from which the table draws a cycle. */
static char *own_row(bool has_edge) {
    struct waiter *waiter = waiter_next(NULL);
    if (!waiter) return NULL;
    struct wait_account account = {0};
    if (!waiter->kind->is_over(waiter->subject)) waiter->kind->describe(waiter->subject, &account);
    has_edge &= account.awaited_count && !account.anyone;
    int awaited = has_edge ? account.awaited[0].peer : -1;
    if (waiter_next(waiter)) account_add_text(&account, "other threads wait too");
    account_free(&account);

    char site[WAIT_ROW_LIMIT / 4];
    source_line_describe(waiter->call.site, site, sizeof site);
    return wait_row_make(awaited, waiter->call.name, site, account.text);
}

char *stall_status_row(void) {
    const struct snapshot *snapshot = snapshot_take_now();
    return own_row(snapshot->is_certain && snapshot->waited_ns >= STATUS_EDGE_AFTER_NS &&
                   snapshot_is_still(snapshot, 0));
}

void stall_report_end(void) {
    char **rows = detector.report.rows;
    for (int rank = 0; rows && rank < boot.size; rank++)
        if (rows[rank] != LEFT_OUT) free(rows[rank]);
    free(rows);
    free(detector.report.was_asked);
    detector.report.rows = NULL;
    detector.report.was_asked = NULL;
}

static void print(void) {
    char *table = wait_table_format(detector.report.rows, boot.size);
    if (!table) report_no_memory("a deadlock report");
    if (detector.report.finding == FINDING_PROVED)
        report_fatal(
            MPI_ERR_OTHER,
            "deadlock: every rank is waiting%s, and no message is on its way.\n%s\nCheck that "
            "each send has its receive, and that all ranks call the same collectives in "
            "the same order.",
            detector.root.previous.ended || boot.rank > 0 ? " or has ended" : "", table);
    report_warning("stall", "%s\n%s\n%sThe job is left running; end it if this is not intended.",
                   detector.report.finding == FINDING_CYCLE
                       ? "part of the job is stuck: these ranks are waiting for each other."
                       : "the job may be stuck: every rank is waiting, and only another thread, "
                         "another job or an outside event can wake one.",
                   table,
                   peers_include_other_jobs() ? "Ranks of connected jobs are not listed. " : "");
    detector.report.has_warned = true;
    free(table);
}

static void take_row(int rank, const char *row, size_t length) {
    detector.report.rows[rank] = allocate_or_abort(length + 1, "a deadlock report");
    memcpy(detector.report.rows[rank], row, length);
    if (--detector.report.rows_due) return;
    print();
    stall_report_end();
}

void stall_report_advance(void) {
    static const char ENDED[] = "-1\thas ended";
    for (int rank = 0; detector.report.rows && rank < boot.size; rank++) {
        if (detector.report.rows[rank]) continue;
        enum reachability contact = reach_peer(rank);
        if (contact == PEER_REACHED && !detector.report.was_asked[rank])
            reach_and_send(rank, frame_of(FRAME_ROW_WANTED, 0, 0, 0, 0), NULL);
        detector.report.was_asked[rank] = contact == PEER_REACHED;
        if (contact == PEER_ENDED) take_row(rank, ENDED, strlen(ENDED));
    }
}

void stall_report_start(enum finding finding, const int32_t *ranks, int count) {
    bool is_proved = finding == FINDING_PROVED;
    if (is_proved && detector.report.finding != FINDING_PROVED) stall_report_end();
    if (detector.report.rows || (detector.report.has_warned && !is_proved)) return;
    char **rows = allocate_or_abort(boot.size * sizeof *rows, "a deadlock report");
    detector.report.rows = rows;
    detector.report.was_asked = allocate_or_abort(boot.size * sizeof(bool), "a deadlock report");
    detector.report.finding = finding;
    detector.report.rows_due = 0;
    for (int rank = 0; rank < boot.size; rank++) rows[rank] = (char *)LEFT_OUT;
    for (int i = 0; i < count; i++) {
        int rank = ranks ? ranks[i] : i;
        if (rank < 0 || rank >= boot.size || !rows[rank]) continue;
        rows[rank] = NULL;
        detector.report.rows_due++;
    }
    stall_look_soon();
}

void stall_report_on_frame(int peer, const struct sluice_frame *frame, const void *payload) {
    if ((int)frame_kind(frame) == FRAME_ROW_WANTED) {
        char *row = own_row(true);
        reach_and_send(peer, frame_of(FRAME_ROW, 0, 0, 0, row ? strlen(row) : 0), row);
        free(row);
    } else if (detector.report.rows && !detector.report.rows[peer]) {
        if (frame->length == 0 && detector.report.finding != FINDING_PROVED)
            stall_report_end(); /* that rank has moved on after all */
        else
            take_row(peer, payload, frame->length);
    }
}
