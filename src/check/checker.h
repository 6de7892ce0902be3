/* The parts of the checker. It is an observer (observe/observer.h), so it runs with the whole
 * process held, in a job that has one channel.
 *
 *   check.c         hands each call to the parts below, and watches the thread level
 *   messages.c      sends and receives        collectives.c   calls that all members make
 *   windows.c       one-sided accesses        objects.c       handles that are never freed
 *   operations.c    nonblocking and persistent operations, from their start to their end
 *   uses.c          the buffers of pending operations
 *   notes.c         what ranks tell each other about their calls
 *   signature.c     type signatures
 *   callers.c       where a call was made     findings.c      reports, each made once
 *
 * What two ranks must agree on is compared through *notes*. One rank sends a note about its call,
 * the other expects a note about its own, and whichever of the two comes second compares them. So
 * no rank ever waits for a note, and the program's messages are left as they are.
 *
 * Where the checker cannot be sure, it says nothing: a false error is worse than a miss. */
#pragma once

#include "check/mistake.h"
#include "mpit/movement.h"
#include "observe/observer.h"

/* check.c */

/* Zeroed memory within the parameter check_memory. NULL means that tracking has stopped for good,
 * and that the user has been told. */
void *tracking_allocate(size_t size);
void tracking_free(void *memory, size_t size);
bool tracking_has_stopped(void);
/* collective_check(), without reporting the mistakes that the core is about to tolerate again. */
bool collective_is_accepted(const struct team *team, struct collective *call);

/* callers.c */

/* A call in the program, in terms that mean the same in every process. */
struct call_site {
    char name[36];   /* "MPI_Send" */
    int32_t rank;    /* in the job */
    char module[40]; /* the file name of the program or library */
    uint64_t offset; /* of the return address in it */
};

enum { PLACE_LIMIT = 200 };

/* Valid until callers_finalize(). */
const struct call_site *caller_current(void);
/* Whether the current call must do without buffering. */
bool caller_may_not_buffer(void);
void caller_describe(const struct call_site *caller, char place[PLACE_LIMIT]);
void callers_finalize(void);

/* findings.c */

/* One of the two calls that a finding is about, with the values that matter. */
struct finding_side {
    const struct call_site *caller;
    char values[160];
};

#define NO_SIDE ((struct finding_side){0})

PRINTF_LIKE(2) struct finding_side side_of(const struct call_site *caller, const char *format, ...);
/* `problem` and `remedy` are constant texts. */
void finding_report(enum mistake kind, const char *problem, struct finding_side first,
                    struct finding_side second, const char *remedy);
/* Tells mpirun how often each finding came again. */
void findings_flush(void);
void findings_finalize(void);

/* signature.c */

struct signature {
    uint64_t hash; /* of the sequence of scalars */
    int64_t bytes;
    bool has_packed, has_bytes; /* MPI_PACKED or MPI_BYTE is among them */
    int64_t count;              /* with `type`, for the user */
    char type[32];
};

/* Of the first `bytes` of the buffer's data. */
struct signature signature_of_prefix(const struct buffer *buffer, int64_t bytes);
struct signature signature_of(const struct buffer *buffer);
/* Reports if they differ. `kind` and `problem` are for the case that the sizes or types do. */
void signatures_compare(enum mistake kind, const char *problem,
                        const struct call_site *first_caller, const struct signature *first,
                        const struct call_site *second_caller, const struct signature *second,
                        const char *label);

/* notes.c */

enum note_kind {
    NOTE_MESSAGE,    /* `number` is the tag */
    NOTE_PARTITIONS, /* the same, once for a partitioned request */
    NOTE_COLLECTIVE, /* `number` counts the communicator's collectives */
    NOTE_BLOCK,      /* the same, for the data that one member of a v or w form sends to another */
    NOTE_ACCESS,     /* one-sided; `number` names the epoch. Nobody expects it. */
    NOTE_DISTRUST,   /* the context's messages no longer correspond to their notes */
    NOTE_FLUSH,
};

struct call_note {
    enum note_kind kind;
    enum mpi_function function;
    uint64_t context, number;
    struct call_site caller;
    struct signature data;
    char label[32]; /* of the communicator or window */
    union {
        int destination; /* of a message, in its communicator */
        struct {
            int root;
            bool has_data;   /* all members' `data` must agree */
            char op[19];     /* its name */
            uint64_t counts; /* a hash of those of a reduce-scatter */
        } collective;
        struct {
            int64_t offset, size;
            int mode, origin, target;
            uint32_t start; /* which MPI_Win_start of the origin's at this target; 0 if none */
        } access;
    };
};

/* What the checker knows of a communicator. */
struct comm_record {
    bool has_notes; /* all its members are in this job, and so are being checked */
    bool is_distrusted;
    uint64_t collectives;
    /* The latest receive from MPI_ANY_SOURCE; see messages.c. */
    struct {
        const struct call_site *caller;
        int tag, source;
        uint64_t outgoing;
    } wildcard;
};

struct comm_record *comm_record_of(const struct comm *comm);
void comm_record_drop(const struct comm *comm);

struct call_note note_of(enum note_kind kind, const struct comm *comm, uint64_t number,
                         const struct call_site *caller);
/* Ranks are those of the communicator's remote group. */
void note_send(const struct comm *comm, int rank, const struct call_note *note);
void note_expect(const struct comm *comm, int rank, const struct call_note *own);
/* Ends the pairing of the communicator's messages here and at `rank`, which may be EVERY_RANK. */
void notes_distrust(const struct comm *comm, int rank);

int notes_init(void);
/* Returns once all notes that this rank has sent have arrived. */
void notes_flush(void);
/* Visits the notes that have found no partner. `is_own` tells an expected from an arrived one. */
void notes_visit_unpaired(void (*visit)(const struct call_note *note, bool is_own));
void notes_finalize(void);

/* uses.c */

/* A list of the buffers that an operation reads or writes. An empty one is NULL. */
struct tracked_buffer;

void uses_add(struct tracked_buffer **uses, struct buffer buffer, bool is_written);
/* The operation starts: reports overlaps, and remembers what the buffers that it reads hold. */
void uses_begin(struct tracked_buffer *uses, const struct call_site *caller);
/* The operation has filled its buffers already, so they must not change either. */
void uses_seal(struct tracked_buffer *uses);
/* It is over, in the current call. With `verify`, reports the buffers that have changed. */
void uses_end(struct tracked_buffer *uses, bool verify);
void uses_free(struct tracked_buffer **uses);
/* For a blocking operation: only reports overlaps, and frees the list. */
void uses_pass(struct tracked_buffer **uses);
/* Moves all of `more` into `uses`. */
void uses_join(struct tracked_buffer **uses, struct tracked_buffer *more);

/* operations.c */

struct operation {
    struct request proxy;    /* what the program holds, unless the operation is persistent */
    struct request *request; /* the core's */
    struct request *barrier; /* which a collective also waits for; may be NULL */
    const struct call_site *caller;
    struct list node;         /* among all */
    struct list posted;       /* among the receives that have not yet expected their note */
    uint64_t pattern;         /* a hash of what it matches, while it is among those */
    struct comm *comm;        /* of a send or receive, which the core's request keeps alive */
    struct leg send, receive; /* without a type if not used; the types are retained */
    struct tracked_buffer *uses;
    bool is_collective, is_partitioned, is_persistent;
    bool is_active, is_freed, was_started;
    const struct call_site *idle_wait; /* a wait for it before its first start */
};

/* After a call that has made a request. Its parts are for the caller to fill in. */
struct operation *operation_make(struct request *request, bool is_persistent);
/* Starts a nonblocking one, and gives the program its proxy; or files a persistent one. */
void operation_hand_out(struct operation *operation, struct request **request);
/* For the calls that take requests. */
void operations_before(const struct observed_call *call);
void operations_after(const struct observed_call *call);
void operations_report_unfinished(void);
void operations_finalize(void);

/* messages.c */

void messages_before(const struct observed_call *call);
/* `operation` is NULL for a blocking call, and for one that has failed. */
void messages_after(const struct observed_call *call, int code, struct operation *operation);
void messages_after_probe(const struct comm *comm, const struct status *status);
void message_announce(const struct comm *comm, const struct leg *send,
                      const struct call_site *caller);
void receive_post(struct operation *operation);
void receive_unpost(struct operation *operation);
/* The program has learnt of the receive's end. */
void receive_conclude(struct operation *operation);
/* Pairs the matched receives that are older than `end`, or with NULL all. */
void receives_pair_before(const struct operation *end);
/* This rank has done something that another may learn from. */
void messages_count_outgoing(void);
void messages_compare(const struct call_note *send, const struct call_note *receive);
void messages_report_unpaired(const struct call_note *note, bool is_own);

/* collectives.c */

void collectives_before(const struct observed_call *observed);
void collectives_after(const struct observed_call *observed, struct operation *operation);
/* For the calls that make a communicator, a window or a file from `comm`. */
void collectives_before_constructor(const struct observed_call *call, const struct comm *comm);
void collectives_compare(const struct call_note *theirs, const struct call_note *own);
void collectives_report_unpaired(const struct call_note *note, bool is_own);

/* windows.c. These two see every call. */

void windows_before(const struct observed_call *call);
void windows_after(const struct observed_call *call, int code);
void windows_take_note(const struct call_note *note);
void window_records_finalize(void);

/* objects.c */

void objects_before(const struct observed_call *call);
void objects_after(const struct observed_call *call);
void objects_report_leaks(void);
void object_records_finalize(void);

/* The call's first argument that is an input of this kind, or NULL. */
void *call_input(const struct observed_call *call, enum object_kind kind);
