/* A PMI server's replies, one on each line, to rank 0 of 2 as it joins and asks for a contact. */
#include "base/error.h"
#include "base/report.h"
#include "boot/launcher.h"
#include "fuzz.h"

#include <sys/socket.h>

enum { REPLY_LIMIT = 48 }; /* so that the socket also holds the requests, which nobody reads */

static int server_with_replies(const uint8_t *data, size_t size) {
    int ends[2];
    EXPECT_EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    for (int i = 0; i < REPLY_LIMIT && size > 0; i++) {
        const uint8_t *end = memchr(data, '\n', size);
        size_t length = end ? (size_t)(end + 1 - data) : size;
        send(ends[1], data, length, MSG_DONTWAIT);
        data += length;
        size -= length;
    }
    shutdown(ends[1], SHUT_WR);
    char number[16];
    snprintf(number, sizeof number, "%d", ends[0]);
    setenv("PMI_FD", number, 1);
    return ends[1];
}

static void check_contact(int rank, const void *contact, size_t size) {
    EXPECT(rank == 1 && contact && size <= CONTACT_LIMIT);
}

/* Asking needs a join that has once got past the greeting. */
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    setenv("PMI_RANK", "0", 1);
    setenv("PMI_SIZE", "2", 1);
    boot_on_contact(check_contact);
    return LLVMFuzzerTestOneInput((const uint8_t *)"\n\n\n\n\n", 5);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int server = server_with_replies(data, size), error = launcher_pmi.join();
    EXPECT(boot.size == 2 && (!error || *error_sentence(error)));

    error = launcher_pmi.ask_contact(1);
    EXPECT(!error || *error_sentence(error));
    launcher_pmi.leave();
    close(server);
    report_configure(-1, NULL);
    boot_finalize();
    return 0;
}
