#include "io/round.h"

#include "datatype/wire.h"

#include <stdlib.h>
#include <string.h>

/* These differ from the tags of shared.c, which shares the context. */
enum { WIRE_TAG = 16, DATA_TAG };

static int64_t domain_start(const struct two_phase_round *round, int64_t domain) {
    wide_int start = round->start + (wide_int)domain * round->width;
    return fits_int64(start) ? (int64_t)start : INT64_MAX;
}

static int cut_piece(struct two_phase_round *round, int rank, int64_t begin, int64_t end) {
    const struct io_access *access = round->access;
    struct round_member *member = &round->members[rank];
    struct buffer piece;
    int64_t size;
    TRY(buffer_cut(&access->memory, begin - access->range.begin, end - begin, &member->own_data));
    TRY(buffer_cut(&access->range.tiles, begin, end - begin, &piece));
    int error = datatype_serialize(piece.type, &member->own_wire, &size);
    object_release(&piece.type->object);
    if (!error) round->sizes_out[rank] = size;
    return error;
}

int round_cut(struct two_phase_round *round) {
    const struct file *file = round->access->file;
    struct view_range rest = round->access->range;
    rest.begin += round->access->moved;
    for (int64_t domain = 0; domain < file->hints.aggregator_count; domain++) {
        round->end = view_range_find(&rest, domain_start(round, domain + 1));
        int64_t turn = (round->first_aggregator + domain) % file->hints.aggregator_count;
        if (round->end > rest.begin)
            TRY(cut_piece(round, file->aggregators[turn], rest.begin, round->end));
        rest.begin = round->end;
    }
    return MPI_SUCCESS;
}

static void add_transfer(const struct two_phase_round *round, struct schedule *schedule,
                         bool sending, struct buffer data, int rank, int tag) {
    schedule_add(schedule, &(struct step){sending ? STEP_SEND : STEP_RECEIVE, data,
                                          .transfer = {round->team, rank, .tag = tag}});
}

int round_describe(struct two_phase_round *round, struct schedule *schedule) {
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < round->team->size; rank++) {
        struct round_member *member = &round->members[rank];
        int64_t size = round->sizes_in[rank];
        if (size > 0) {
            member->wire = malloc(size);
            if (!member->wire) error = error_no_memory("the views of a file's other ranks");
            add_transfer(round, schedule, false, buffer_of_bytes(member->wire, error ? 0 : size),
                         rank, WIRE_TAG);
        }
        if (round->sizes_out[rank] > 0)
            add_transfer(round, schedule, true,
                         buffer_of_bytes(member->own_wire, round->sizes_out[rank]), rank, WIRE_TAG);
    }
    return error;
}

static int rebuild_pieces(struct two_phase_round *round) {
    round->low = INT64_MAX;
    round->high = 0;
    for (int rank = 0; rank < round->team->size; rank++) {
        struct round_member *member = &round->members[rank];
        if (round->sizes_in[rank] == 0) continue;
        TRY(datatype_rebuild(member->wire, round->sizes_in[rank], &member->piece_type));
        const struct datatype *type = member->piece_type;
        round->low = min64(round->low, type->true_lb);
        round->high = max64(round->high, type->true_lb + type->true_extent);
    }
    if (round->high == 0 ||
        (round->low >= round->start && round->high - round->low <= round->width))
        return MPI_SUCCESS;
    return error_raise(MPI_ERR_INTERN, "a rank's piece of a collective access misses its domain");
}

/* The piece, laid over memory that holds the file from the lowest piece on. */
static struct buffer piece_over(const struct two_phase_round *round, int rank, const char *memory) {
    return buffer_displaced(buffer_of(memory, 1, round->members[rank].piece_type), -round->low);
}

static int open_domain(struct two_phase_round *round) {
    TRY(rebuild_pieces(round));
    if (round->high == 0) return MPI_SUCCESS;
    bool writing = round->access->writing;
    TRY(workspace_take(&round->domain, (writing ? 2 : 1) * round->width));
    if (writing) return MPI_SUCCESS;
    int64_t size = round->high - round->low, got;
    TRY(storage_revalidate(round->access->file));
    TRY(storage_move(round->access->file, false, round->low, round->domain.bytes, size, &got));
    /* The members stop at the end of the file, unless something has just shortened it. */
    memset(round->domain.bytes + got, 0, size - got);
    return MPI_SUCCESS;
}

int round_exchange(struct two_phase_round *round, struct schedule *schedule, int error) {
    bool writing = round->access->writing;
    if (!error) error = open_domain(round);
    /* Receives come first, and each member starts at its own rank, so that senders spread out. */
    for (int sending = 0; sending < 2; sending++) {
        for (int i = 1; i <= round->team->size; i++) {
            int rank = (round->team->rank + i) % round->team->size;
            if (sending == writing && round->sizes_out[rank] > 0)
                add_transfer(round, schedule, sending, round->members[rank].own_data, rank,
                             DATA_TAG);
            if (sending != writing && round->sizes_in[rank] > 0)
                add_transfer(round, schedule, sending,
                             error ? buffer_of_bytes(NULL, 0)
                                   : piece_over(round, rank, round->domain.bytes),
                             rank, DATA_TAG);
        }
    }
    return error;
}

/* Sets the bytes of `mask` that some piece covers. Adding the pieces' sizes would not show that the
 * domain is full, since they may overlap. */
static void mark_pieces(const struct two_phase_round *round, char *mask) {
    char ones[8192];
    memset(ones, 1, sizeof ones);
    memset(mask, 0, round->high - round->low);
    for (int rank = 0; rank < round->team->size; rank++) {
        if (round->sizes_in[rank] == 0) continue;
        struct buffer piece = piece_over(round, rank, mask);
        for (int64_t done = 0, size = buffer_size(&piece); done < size; done += sizeof ones)
            buffer_unpack(&piece, done, ones, min64(sizeof ones, size - done));
    }
}

/* Gaps are left alone; independent.c says why. */
int round_store(struct two_phase_round *round) {
    if (!round->access->writing || round->high == 0) return MPI_SUCCESS;
    char *mask = round->domain.bytes + round->width, *end = mask + (round->high - round->low);
    mark_pieces(round, mask);
    for (char *run = mask, *gap; run; run = memchr(gap, 1, end - gap)) {
        int64_t at = run - mask, moved;
        gap = memchr(run, 0, end - run);
        if (!gap) gap = end;
        TRY(storage_move(round->access->file, true, round->low + at, round->domain.bytes + at,
                         gap - run, &moved));
    }
    return MPI_SUCCESS;
}

void round_clear(struct two_phase_round *round) {
    for (int rank = 0; rank < round->team->size; rank++) {
        struct round_member *member = &round->members[rank];
        if (member->own_data.type) object_release(&member->own_data.type->object);
        if (member->piece_type) object_release(&member->piece_type->object);
        free(member->own_wire);
        free(member->wire);
        *member = (struct round_member){0};
        round->sizes_out[rank] = 0;
    }
    workspace_return(&round->domain);
}
