#include "mpirun/report/status.h"

#include "mpirun/agent/agent.h"
#include "mpirun/head/runs.h"
#include "mpirun/report/stack_tree.h"
#include "observe/wait_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A rank that is computing does not answer. One that waits does at once, if it gets a CPU. Agents
 * answer for the stacks, but may first have to read much debug information. */
enum { ANSWER_MS = 1500, STACKS_MS = 20000, CLIENT_WAIT_MS = 10000 };

static const char NO_STACK[] = "no stack: it is stuck in the kernel, or its host is silent\n";

struct sheet {
    int job, size;
    char **rows, **stacks;
};

struct client {
    struct list node;
    struct control_link link;
};

/* The round of questions in progress. Whoever asks during it gets its table too. */
static struct {
    int serial, missing;
    bool wants_stacks, has_asked_for_stacks; /* they come after the rows */
    struct sheet *sheets;
    int sheet_count;
    struct alarm deadline;
    void (*done)(const char *table);
    struct list clients;
} survey = {.clients = LIST_INITIALIZER(survey.clients)};

static void add_stacks_to(struct bytes *table, const struct sheet *sheet) {
    const char **stacks = allocate(sheet->size, sizeof *stacks);
    for (int rank = 0; rank < sheet->size; rank++)
        stacks[rank] = sheet->stacks[rank] ? sheet->stacks[rank] : NO_STACK;
    buffer_print(table, "Stacks, from the outermost call:\n");
    stack_tree_print(table, stacks, sheet->size);
    free(stacks);
}

static void add_sheet_to(struct bytes *table, struct sheet *sheet) {
    if (sheet->job > 0) buffer_print(table, "Spawned job %d:\n", sheet->job);
    char *text = wait_table_format(sheet->rows, sheet->size);
    buffer_print(table, "%s\n", text ? text : "  (out of memory for the table)");
    free(text);
    if (survey.wants_stacks) add_stacks_to(table, sheet);
    for (int rank = 0; rank < sheet->size; rank++) {
        free(sheet->rows[rank]);
        free(sheet->stacks[rank]);
    }
    free(sheet->rows);
    free(sheet->stacks);
}

static void finish(struct alarm *deadline);

static void ask(int type, int patience_ms) {
    survey.serial++;
    survey.missing = 0;
    for (struct sheet *sheet = survey.sheets; sheet < survey.sheets + survey.sheet_count; sheet++) {
        if (!run_find(sheet->job)) continue;
        survey.missing += sheet->size;
        send_to_all(type, sheet->job, survey.serial);
    }
    alarm_set(&survey.deadline, survey.missing ? patience_ms : 0, finish);
}

static void finish(struct alarm *deadline) {
    struct bytes table = {0};
    alarm_cancel(deadline);
    if (survey.wants_stacks && !survey.has_asked_for_stacks) {
        survey.has_asked_for_stacks = true;
        ask(JOB_STACKS, STACKS_MS);
        return;
    }
    buffer_print(&table, "%s", survey.sheet_count ? "" : "No rank has started yet.\n");
    for (int i = 0; i < survey.sheet_count; i++) add_sheet_to(&table, &survey.sheets[i]);
    survey.sheet_count = 0;
    survey.wants_stacks = survey.has_asked_for_stacks = false;
    list_for_each (node, &survey.clients) {
        list_remove(node);
        link_send(&container_of(node, struct client, node)->link,
                  &(struct control_message){.size = (uint32_t)table.size, RANK_STATUS}, table.data);
    }
    if (survey.done) survey.done(table.data);
    survey.done = NULL;
    buffer_free(&table);
}

static void ask_all(bool wants_stacks) {
    survey.wants_stacks |= wants_stacks;
    if (survey.deadline.is_set) return;
    list_for_each_item (const struct job_run, run, &runs) {
        if (!run->is_launched) continue;
        const struct job *job = run->job;
        survey.sheets = resize(survey.sheets, survey.sheet_count + 1, sizeof *survey.sheets);
        survey.sheets[survey.sheet_count++] =
            (struct sheet){job->number, job->size, allocate(job->size, sizeof(char *)),
                           allocate(job->size, sizeof(char *))};
    }
    ask(RANK_STATUS_QUERY, ANSWER_MS);
}

void status_collect(bool wants_stacks, void (*done)(const char *table)) {
    survey.done = done;
    ask_all(wants_stacks);
}

void status_receive(const struct control_message *message, struct reader payload) {
    if (message->value != survey.serial || !survey.deadline.is_set) return;
    for (struct sheet *sheet = survey.sheets; sheet < survey.sheets + survey.sheet_count; sheet++) {
        char **texts = message->type == HOST_STACK ? sheet->stacks : sheet->rows;
        if (sheet->job == message->job && message->rank >= 0 && message->rank < sheet->size &&
            payload.size && !texts[message->rank])
            texts[message->rank] = text_copy(take_text(&payload));
    }
    if (--survey.missing == 0) finish(&survey.deadline);
}

static void on_client_gone(struct control_link *link) {
    struct client *client = container_of(link, struct client, link);
    list_remove(&client->node);
    free(client);
}

void status_serve(int fd, bool wants_stacks) {
    struct client *client = allocate(1, sizeof *client);
    client->link = (struct control_link){.ended = on_client_gone};
    link_open(&client->link, fd, fd);
    list_append(&survey.clients, &client->node);
    ask_all(wants_stacks);
}

static void on_table(struct control_link *link, const struct control_message *message,
                     struct reader payload) {
    (void)link, (void)message;
    fwrite(payload.data, 1, payload.size, stdout);
    exit(0);
}

static void on_refusal(struct control_link *link) {
    (void)link;
    die("that mpirun gave no answer: it has ended, or belongs to another user");
}

static void on_silence(struct alarm *alarm) {
    (void)alarm;
    die("that mpirun gave no answer in time; is it stopped?");
}

void status_print(int pid, bool wants_stacks) {
    static struct control_link link = {.receive = on_table, .ended = on_refusal};
    static struct alarm deadline;
    int fd = listener_connect_for_status(pid, wants_stacks);
    link_open(&link, fd, fd);
    alarm_set(&deadline, CLIENT_WAIT_MS + (wants_stacks ? STACKS_MS : 0), on_silence);
    for (;;) loop_turn();
}
