/* What the head knows of each rank. Spawned jobs' ranks follow the first job's. */
#pragma once

#include "mpirun/report/profile/keeper.h"

struct record {
    int job, rank, host;
    char label[24]; /* "3", or "1:3" in the first spawned job */
    const char *host_name, *program;

    /* All zero unless it is present. */
    bool is_present;
    struct record_heading heading;
    const struct ledger_call *calls;
    const struct ledger_name *names;
    const struct ledger_arrival *arrivals;
    const struct ledger_site *sites;
    const struct ledger_object *objects;
    const struct ledger_peer *peers;
    const struct memory_sample *samples;
    const struct ledger_event *events;

    /* From summary_make() */
    int64_t life_ns, mpi_ns, waited_ns, awaited_ns; /* the last is others' waiting for it */
    const struct ledger_peer *most_awaited;         /* or NULL */
    int64_t peak_resident;
};

extern struct record *records;
extern int record_count;
extern char *records_command; /* the first job's programs and arguments */

/* Makes room for the record of the next rank. The texts must stay. */
void records_add(int job, int rank, int host, const char *host_name, const char *program);
void records_expect(const struct job *job);
/* Handles HOST_RECORD. */
void records_receive(const struct control_message *message, struct reader payload);

/* These take any number that a ledger holds. */
const char *record_call_name(const struct record *record, int call);
const char *record_name(const struct record *record, int name);
/* A window in shared memory needs no link, and that way is called "direct". */
const char *record_transport(const struct record *record, const struct ledger_peer *peer);
/* NULL unless the slot is that of a rank. */
struct record *record_of_slot(const struct record *record, int slot);
/* "rank 3", "any rank" or "another job". The text lasts until the next call. */
const char *record_slot_text(const struct record *record, int slot);

static inline int64_t record_compute_ns(const struct record *record) {
    return max64(record->life_ns - record->mpi_ns, 0); /* threads' calls overlap */
}
