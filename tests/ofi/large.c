/* Each even rank exchanges large messages with the next, of sizes that do not divide evenly. */
#include "p2p/messages.h"
#include "pools.h"

enum { SIZE = 1 << 20 };

/* `large ROUNDS [striped]`: with the word, the rounds count only once a message has been striped.
 */
int main(int argc, char **argv) {
    test_begin();
    int other = world_rank ^ 1;
    char *out = pattern_new(2 * SIZE, world_rank), *in = must_allocate(2 * SIZE, 1);
    for (int round = 0, size = SIZE; round < atoi(argv[1]); size = SIZE + 4099 * round + 1) {
        struct counting striped = counting_start("ofi_striped_transfers");
        MPI_Sendrecv(out, size, MPI_BYTE, other, 0, in, 2 * SIZE, MPI_BYTE, other, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT((round > 3 || has_pattern(in, size, other)) && in[size - 1] && !in[size]);
        memset(in, 0, size);
        int counts = counting_end(striped) || argc < 3, counts_there;
        MPI_Sendrecv(&counts, 1, MPI_INT, other, 1, &counts_there, 1, MPI_INT, other, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        round += counts && counts_there;
    }
    free(out);
    free(in);
    return test_end();
}
