/* A long eager message is read straight into its receive, if that is posted, contiguous and large
 * enough. A seeded mix has every other case beside that one, and short messages in between. */
#include "p2p/messages.h"

enum { ROUNDS = 60, BATCH = 4, SHORTEST = 26000, LONGEST = 64 << 10, GUARD = 16 };
enum form { POSTED, LATE, STRIDED, CUT, ROOMY, SHORT, FORMS };

struct message {
    enum form form;
    int size, room, stride;
    char *data;
    MPI_Request request;
};

static struct message choose(uint64_t *seed) {
    struct message message = {.form = random_below(seed, FORMS), .request = MPI_REQUEST_NULL};
    message.size = SHORTEST + (int)random_below(seed, LONGEST - SHORTEST + 1);
    if (message.form == SHORT) message.size %= 100;
    message.room = message.size + (message.form == ROOMY) - (message.form == CUT);
    message.stride = message.form == STRIDED ? 2 : 1;
    return message;
}

static void post(struct message *message, int tag) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_BYTE, 0, message->stride, &type);
    MPI_Type_commit(&type);
    message->data = must_allocate(message->room * message->stride + GUARD, 1);
    MPI_Irecv(message->data, message->room, type, 0, tag, MPI_COMM_WORLD, &message->request);
    MPI_Type_free(&type);
}

static void check(struct message *message, int tag) {
    MPI_Status status;
    if (message->form == LATE) {
        MPI_Probe(0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        post(message, tag);
    }
    EXPECT_ERROR(MPI_Wait(&message->request, &status),
                 message->form == CUT ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    int kept = message->size - (message->form == CUT), stride = message->stride;
    EXPECT_STATUS(status, 0, tag, kept);
    for (int at = 0; at < message->room * stride + GUARD; at++) {
        bool is_data = at % stride == 0 && at / stride < kept;
        EXPECT_EQUAL(message->data[at], is_data ? pattern_byte(tag, at / stride) : 0);
    }
    free(message->data);
}

int main(void) {
    test_begin();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    uint64_t seed = test_seed();
    for (int round = 0; round < ROUNDS; round++) {
        struct message batch[BATCH];
        for (int i = 0; i < BATCH; i++) batch[i] = choose(&seed);
        if (world_rank == 0) {
            await_go(1);
            for (int i = 0; i < BATCH; i++) send_pattern(batch[i].size, 1, i, MPI_COMM_WORLD);
            continue;
        }
        for (int i = 0; i < BATCH; i++)
            if (batch[i].form != LATE) post(&batch[i], i);
        give_go(0);
        for (int i = 0; i < BATCH; i++) check(&batch[i], i);
    }
    return test_end();
}
