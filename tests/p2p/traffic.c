/* Shared memory's buffers pass from rank to rank with the messages. Whichever way the traffic
 * flows, and across restarts of the library, no two messages get the same buffer. */
#include "messages.h"
#include "world/session.h"

enum { SESSIONS = 3, PHASES = 40, LONGEST_BURST = 24, SIZE_BITS = 16 };
enum flow { ONE_WAY, TO_ONE, FROM_ONE, AROUND, BOTH_WAYS, FLOWS };

struct phase {
    enum flow flow;
    int hub, burst, size, key;
};

static bool sends_to(const struct phase *phase, int from, int to) {
    bool is_next = to == (from + 1) % world_size;
    if (from == to) return false;
    if (phase->flow == ONE_WAY) return from == phase->hub && is_next;
    if (phase->flow == TO_ONE) return to == phase->hub;
    if (phase->flow == FROM_ONE) return from == phase->hub;
    return phase->flow == BOTH_WAYS || is_next;
}

static int key_of(const struct phase *phase, int from, int turn) {
    return phase->key + from * LONGEST_BURST + turn;
}

static void run(const struct phase *phase, MPI_Comm comm) {
    int size = phase->size, count = 0;
    char *data = must_allocate(phase->burst, size);
    MPI_Request *sends = must_allocate((size_t)world_size * phase->burst, sizeof(MPI_Request));
    for (int turn = 0; turn < phase->burst; turn++) {
        char *message = data + (size_t)turn * size;
        int key = key_of(phase, world_rank, turn);
        pattern_fill(message, size, key);
        for (int to = 0; to < world_size; to++)
            if (sends_to(phase, world_rank, to))
                MPI_Isend(message, size, MPI_BYTE, to, key, comm, &sends[count++]);
    }
    for (int from = 0; from < world_size; from++)
        for (int turn = 0; turn < phase->burst && sends_to(phase, from, world_rank); turn++)
            receive_pattern(size, from, key_of(phase, from, turn), comm);
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    free(sends);
    free(data);
}

int main(void) {
    uint64_t seed = test_seed();
    for (int i = 0; i < SESSIONS; i++) {
        MPI_Session session = session_begin(MPI_INFO_NULL);
        MPI_Comm comm = session_world(session);
        for (int key = 0; key < PHASES; key++) {
            struct phase phase = {.flow = random_below(&seed, FLOWS), .key = key};
            phase.hub = random_below(&seed, world_size);
            phase.burst = 1 + random_below(&seed, LONGEST_BURST);
            phase.size = 1 + random_below(&seed, 2 << random_below(&seed, SIZE_BITS));
            run(&phase, comm);
        }
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
    return 0;
}
