/* Gathers a row from each rank that a verdict concerns, and tells the user. The few ranks of a
 * cycle are asked directly. A question for the whole job goes down the tree of the waves, and the
 * rows come up it, so that no rank needs a link that it does not have. */
#include "stall/detector.h"

#include "base/error.h"
#include "base/report.h"
#include "boot/peer.h"
#include "config/parameters.h"
#include "observe/wait_table.h"
#include "os/source_line.h"
#include "progress/waiter.h"

#include <stdlib.h>
#include <string.h>

/* Ranks answer `mpirun --status` at different moments, a computing one only when it next waits. A
 * wait that is older than the question overlaps with all other such waits. */
static const int64_t STATUS_EDGE_AFTER_NS = MILLISECONDS(250);

/* A question is lost if its link fails, so it is asked again when no row has come for this long.
 * The pause doubles each time, since a rank that has moved on may not answer for hours. */
static const int64_t ASK_AGAIN_NS = MILLISECONDS(1000);

static const char LEFT_OUT[] = "", ENDED[] = "-1\thas ended";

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
    source_line_describe(call_origin(&waiter->call), site, sizeof site);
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
    detector.report.rows = NULL;
}

static void print(void) {
    char *table = wait_table_format(detector.report.rows, boot.size);
    if (!table) report_no_memory("a deadlock report");
    if (detector.report.finding == FINDING_PROVED)
        report_fatal(
            MPI_ERR_OTHER,
            "deadlock: every rank is waiting%s, and no message is on its way.\n%s\nCheck that "
            "each send has its receive, and that all ranks call the same collectives in "
            "the same order.%s",
            detector.root.previous.ended || boot.rank > 0 ? " or has ended" : "", table,
            parameters.mpi_check && parameters.check_buffering
                ? "\nUnder --check a send waits for its receive, and a collective for all members. "
                  "If the program runs with --mca check_buffering 0, it relies on buffering, which "
                  "MPI does not promise: post the receive first, or use MPI_Isend or MPI_Sendrecv. "
                  "[buffering]"
                : "");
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

/* Passes the row up unless this rank is the gatherer. An empty one is of a rank that has moved on.
 */
static void take_row(int gatherer, int rank, const char *row, size_t length) {
    if (gatherer != boot.rank)
        return reach_and_send(detector.report.asker, frame_of(FRAME_ROW, 0, gatherer, rank, length),
                              row);
    if (!detector.report.rows || detector.report.rows[rank]) return;
    if (length == 0 && detector.report.finding != FINDING_PROVED) return stall_report_end();
    detector.report.rows[rank] = allocate_or_abort(length + 1, "a deadlock report");
    if (length) memcpy(detector.report.rows[rank], row, length);
    if (detector.report.finding != FINDING_CYCLE)
        detector.report.next_question_ns = clock_ns() + detector.report.pause_ns;
    if (--detector.report.rows_due) return;
    print();
    stall_report_end();
}

static void ask_subtree(int rank, bool has_ended, const void *context) {
    int gatherer = *(const int *)context;
    if (has_ended)
        take_row(gatherer, rank, ENDED, strlen(ENDED));
    else
        reach_and_send(rank, frame_of(FRAME_ROW_WANTED, true, gatherer, 0, 0), NULL);
}

static void ask_rank(int rank) {
    if (reach_peer(rank) == PEER_ENDED)
        take_row(boot.rank, rank, ENDED, strlen(ENDED));
    else
        reach_and_send(rank, frame_of(FRAME_ROW_WANTED, false, boot.rank, 0, 0), NULL);
}

void stall_report_advance(void) {
    if (!detector.report.rows || clock_ns() < detector.report.next_question_ns) return;
    if (detector.report.finding == FINDING_CYCLE) {
        for (int rank = 0; detector.report.rows && rank < boot.size; rank++)
            if (!detector.report.rows[rank]) ask_rank(rank);
        return;
    }
    detector.report.next_question_ns = clock_ns() + (detector.report.pause_ns *= 2);
    ask_rank(boot.rank);
    if (boot.rank > 0) ask_subtree(0, true, &boot.rank); /* the root is the lowest that is left */
    proof_visit_children(0, ask_subtree, &boot.rank);
}

void stall_report_start(enum finding finding, const int32_t *ranks, int count) {
    bool is_proved = finding == FINDING_PROVED;
    if (is_proved && detector.report.finding != FINDING_PROVED) stall_report_end();
    if (detector.report.rows || (detector.report.has_warned && !is_proved)) return;
    char **rows = allocate_or_abort(boot.size * sizeof *rows, "a deadlock report");
    detector.report.rows = rows;
    detector.report.next_question_ns = 0;
    detector.report.pause_ns = ASK_AGAIN_NS / 2;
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

bool stall_report_on_frame(int peer, const struct sluice_frame *frame, const void *payload) {
    if (frame->word[0] >= (uint64_t)boot.size || frame->word[1] >= (uint64_t)boot.size)
        return false;
    int gatherer = (int)frame->word[0];
    if ((int)frame_kind(frame) == FRAME_ROW) {
        take_row(gatherer, (int)frame->word[1], payload, frame->length);
        return true;
    }
    char *row = own_row(true);
    reach_and_send(peer, frame_of(FRAME_ROW, 0, gatherer, boot.rank, row ? strlen(row) : 0), row);
    free(row);
    if (frame_detail(frame)) {
        detector.report.asker = peer;
        proof_visit_children(boot.rank, ask_subtree, &gatherer);
    }
    return true;
}
