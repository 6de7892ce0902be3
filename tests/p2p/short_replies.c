/* A short blocking receive obeys the rules of matching also when its message comes while it looks.
 * Each case is repeated, since only a prompt answer comes at that moment. */
#include "messages.h"

enum { REPEATS = 300, WANTED = 1, OTHER = 2 };

struct message {
    MPI_Comm comm;
    int tag, count;
};

static MPI_Comm first, second;

/* The words of the first message are 10, 11 and so on, and those of the next 20, 21. */
static void answer(struct message one, struct message next) {
    int words[2][3] = {{10, 11, 12}, {20, 21, 22}};
    MPI_Request requests[2];
    await_go(0);
    MPI_Isend(words[0], one.count, MPI_INT, 0, one.tag, one.comm, &requests[0]);
    MPI_Isend(words[1], next.count, MPI_INT, 0, next.tag, next.comm, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static int receive_word(int tag, MPI_Comm comm) {
    int word = 0;
    EXPECT_ERROR(MPI_Recv(&word, 1, MPI_INT, 1, tag, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
    return word;
}

static void passes_over_another_tag(void) {
    give_go(1);
    EXPECT_EQUAL(receive_word(WANTED, first), 20);
    EXPECT_EQUAL(receive_word(OTHER, first), 10);
}

static void passes_over_another_communicator(void) {
    give_go(1);
    EXPECT_EQUAL(receive_word(WANTED, first), 20);
    EXPECT_EQUAL(receive_word(WANTED, second), 10);
}

static void comes_after_an_older_receive(void) {
    int word = 0;
    MPI_Request older;
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, WANTED, first, &older);
    give_go(1);
    EXPECT_EQUAL(receive_word(WANTED, first), 20);
    MPI_Wait(&older, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(word, 10);
}

static void takes_an_older_message_first(void) {
    give_go(1);
    MPI_Probe(1, WANTED, first, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(receive_word(WANTED, first), 10);
    EXPECT_EQUAL(receive_word(WANTED, first), 20);
}

static void tells_the_tag_and_the_size(void) {
    int words[3] = {0};
    MPI_Status status;
    give_go(1);
    MPI_Recv(words, 3, MPI_INT, 1, MPI_ANY_TAG, first, &status);
    EXPECT_STATUS(status, 1, OTHER, 2 * (int)sizeof(int));
    EXPECT(words[0] == 10 && words[1] == 11 && words[2] == 0);
    EXPECT_EQUAL(receive_word(WANTED, first), 20);
}

static void cuts_a_longer_message(void) {
    int words[2] = {0};
    give_go(1);
    EXPECT_ERROR(MPI_Recv(words, 1, MPI_INT, 1, OTHER, first, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT_EQUAL(words[1], 0);
    EXPECT_EQUAL(receive_word(WANTED, first), 20);
}

static void leaves_gaps_alone(void) {
    int words[3] = {0};
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    give_go(1);
    MPI_Recv(words, 1, ends, 1, OTHER, first, MPI_STATUS_IGNORE);
    EXPECT(words[0] == 10 && words[1] == 0 && words[2] == 11);
    EXPECT_EQUAL(receive_word(WANTED, first), 20);
    MPI_Type_free(&ends);
}

/* Rank 1 answers with `one`, and then with a word of the wanted tag. */
static void repeat(void (*receiver)(void), struct message one) {
    for (int i = 0; i < REPEATS; i++) {
        if (world_rank == 0)
            receiver();
        else
            answer(one, (struct message){first, WANTED, 1});
    }
}

int main(void) {
    test_begin();
    MPI_Comm_dup(MPI_COMM_WORLD, &first);
    MPI_Comm_dup(MPI_COMM_WORLD, &second);
    MPI_Comm_set_errhandler(first, MPI_ERRORS_RETURN);
    repeat(passes_over_another_tag, (struct message){first, OTHER, 1});
    repeat(passes_over_another_communicator, (struct message){second, WANTED, 1});
    repeat(comes_after_an_older_receive, (struct message){first, WANTED, 1});
    repeat(takes_an_older_message_first, (struct message){first, WANTED, 1});
    repeat(tells_the_tag_and_the_size, (struct message){first, OTHER, 2});
    repeat(cuts_a_longer_message, (struct message){first, OTHER, 2});
    repeat(leaves_gaps_alone, (struct message){first, OTHER, 2});
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
    return test_end();
}
