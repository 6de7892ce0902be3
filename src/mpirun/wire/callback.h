/* An agent's link over TCP, where its launcher does not carry the standard streams. One end listens
 * on a port until the other has called, and a word tells the caller the port, the addresses and how
 * to find a key that is good for one call. Each end proves the key together with the address that
 * was called, so a proof that went to the wrong host is of no use at the right one.
 *
 * With the tools of PBS, and `kubectl exec` without -i, the agent calls back, and the word is on
 * its command line. Others may read that, so under PBS the key also depends on the job's cookie,
 * which only its tasks have. In a step of Slurm the parent calls; see step.h. */
#pragma once

#include "mpirun/wire/loop.h"
#include "os/address.h"
#include "os/auth.h"

enum { CALLER_LIMIT = 8 };

/* Starts zeroed. */
struct agent_callback {
    struct source listener;
    struct callback_caller {
        struct source source;
        struct agent_callback *callback;
    } callers[CALLER_LIMIT]; /* that have yet to prove the key; a new one displaces the oldest */
    unsigned call_count;
    uint8_t key[AUTH_KEY_SIZE];
    void (*connected)(struct agent_callback *callback, int fd);
};

/* Returns the word for the caller, malloc'ed. Given the caller's public key as hexadecimal text,
 * the word holds no secret. With NULL it holds the key. */
char *callback_listen(struct agent_callback *callback, const char *public_key,
                      void (*connected)(struct agent_callback *, int fd));
void callback_close(struct agent_callback *callback);

/* The calling end. Starts zeroed. */
struct agent_call {
    struct address_list addresses;
    struct call_attempt {
        struct source source;
        struct agent_call *call;
    } attempts[ADDRESS_LIMIT];
    int port, started;
    struct alarm next;
    uint8_t key[AUTH_KEY_SIZE];
    void (*done)(struct agent_call *call, int fd); /* -1 if no address has led to the listener */
};

/* `private_key` is NULL if the word holds the key. */
void callback_call(struct agent_call *call, const char *word, const uint8_t *private_key,
                   void (*done)(struct agent_call *, int fd));
void callback_hang_up(struct agent_call *call);

/* For an agent: calls back, and takes the connection as its streams, or exits. */
void callback_connect(const char *word);
/* Makes the connection the standard input and output. */
void callback_take_streams(int fd);
