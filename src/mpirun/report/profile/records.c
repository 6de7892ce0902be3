#include "mpirun/report/profile/records.h"

#include "mpirun/placement/hosts.h"

#include <stdio.h>

struct record *records;
int record_count;
char *records_command;

static char *command_of(const struct job *job) {
    struct bytes text = {0};
    for (const struct app *app = job->apps; app < job->apps + job->app_count; app++)
        for (int i = 0; i < app->arguments.count; i++)
            buffer_print(&text, "%s%s", i ? " " : text.size ? " : " : "", app->arguments.items[i]);
    return text.data;
}

void records_add(int job, int rank, int host, const char *host_name, const char *program) {
    records = grow(records, record_count, sizeof *records);
    struct record *record = &records[record_count++];
    *record = (struct record){
        .job = job, .rank = rank, .host = host, .host_name = host_name, .program = program};
    int at = job ? sprintf(record->label, "%d:", job) : 0;
    sprintf(record->label + at, "%d", rank);
}

void records_expect(const struct job *job) {
    if (!records_command) records_command = command_of(job);
    for (int app = 0, rank = 0; app < job->app_count; app++) {
        const char *program = text_copy(basename(job->apps[app].arguments.items[0]));
        for (int end = rank + job->apps[app].count; rank < end; rank++) {
            int host = rank_map_host(&job->map, rank);
            records_add(job->number, rank, host, hosts[host].name, program);
        }
    }
}

static struct record *find(int job, int rank) {
    if (record_count == 0) die_garbled();
    struct record *first = records, *end = records + record_count;
    while (first < end && first->job != job) first++;
    if (rank < 0 || rank >= end - first || first[rank].job != job) die_garbled();
    return &first[rank];
}

static const void *take_array(struct reader *payload, uint64_t count, size_t size) {
    if (count > payload->size / size) die_garbled();
    return take_bytes(payload, count * size);
}

void records_receive(const struct control_message *message, struct reader payload) {
    struct record *record = find(message->job, message->rank);
    if (record->is_present) return; /* from a process that outlived the rank */
    struct record_heading *heading = &record->heading;
    const struct ledger_summary *summary = &heading->summary;
    memcpy(heading, take_bytes(&payload, sizeof *heading), sizeof *heading);
    if (summary->call_count == 0) { /* it died as it joined */
        *heading = (struct record_heading){0};
        return;
    }
    payload.data = memcpy(allocate(payload.size, 1), payload.data, payload.size);
    record->calls = take_array(&payload, summary->call_count, sizeof *record->calls);
    record->names = take_array(&payload, summary->name_count, sizeof *record->names);
    record->arrivals = take_array(&payload, summary->arrival_count, sizeof *record->arrivals);
    record->sites = take_array(&payload, summary->site_count, sizeof *record->sites);
    record->objects = take_array(&payload, summary->object_count, sizeof *record->objects);
    record->peers = take_array(&payload, heading->peer_count, sizeof *record->peers);
    record->samples = take_array(&payload, heading->sample_count, sizeof *record->samples);
    record->events = take_array(&payload, heading->kept_events, sizeof *record->events);
    record->is_present = true;
}

const char *record_call_name(const struct record *record, int call) {
    return (uint64_t)call < record->heading.summary.call_count ? record->calls[call].name : "";
}

const char *record_name(const struct record *record, int name) {
    return (uint64_t)name < record->heading.summary.name_count ? record->names[name].text : "";
}

const char *record_transport(const struct record *record, const struct ledger_peer *peer) {
    if (peer->slot == record->rank) return "self";
    return peer->transport ? record_name(record, peer->transport) : "direct";
}

struct record *record_of_slot(const struct record *record, int slot) {
    if (slot < 0 || slot >= record->heading.summary.rank_count) return NULL;
    return &records[record - records - record->rank + slot];
}

const char *record_slot_text(const struct record *record, int slot) {
    static char text[32];
    const struct record *other = record_of_slot(record, slot);
    if (!other)
        return slot == record->heading.summary.rank_count + SLOT_ANYONE ? "any rank"
                                                                        : "another job";
    snprintf(text, sizeof text, "rank %s", other->label);
    return text;
}
