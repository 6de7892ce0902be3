#include "mpirun/wire/setup.h"

#include "base/error.h"
#include "boot/protocol.h"
#include "config/parameters.h"
#include "mpirun/placement/hosts.h"
#include "mpirun/schedulers/remote.h"
#include "mpirun/schedulers/scheduler.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define GREETING "sluice-agent "

uint8_t run_key[AUTH_KEY_SIZE];

static uint8_t public_key[crypto_box_PUBLICKEYBYTES], private_key[crypto_box_SECRETKEYBYTES];

/* The run's key and mpirun's environment. An agent passes on what it got, so that the variables of
 * its own login do not reach the hosts below. */
static struct bytes secrets;

void setup_greet(int fd) {
    char hex[2 * sizeof public_key + 1];
    if (sodium_init() < 0) die("cannot get random numbers");
    crypto_box_keypair(public_key, private_key);
    sodium_bin2hex(hex, sizeof hex, public_key, sizeof public_key);
    dprintf(fd, "\n" GREETING PROTOCOL_VERSION " %s\n", hex);
}

bool setup_is_greeting(const char *line) {
    return text_starts_with(line, GREETING);
}

static void gather_secrets(void) {
    buffer_add(&secrets, run_key, sizeof run_key);
    put_number(&secrets, own_host);
    for (char **variable = environ; *variable; variable++)
        if (remote_sends_variable(*variable)) put_text(&secrets, *variable);
}

char *setup_put(struct bytes *payload, const char *greeting) {
    char version[32] = "", hex[2 * sizeof public_key + 1] = "";
    sscanf(greeting, GREETING "%31s %64s", version, hex);
    if (strcmp(version, PROTOCOL_VERSION) != 0)
        return text_format("it has Sluice %s, but mpirun is %s; install the same on every host",
                           version, PROTOCOL_VERSION);
    if (!secrets.size) gather_secrets();

    uint8_t key[sizeof public_key] = {0};
    size_t size = secrets.size + crypto_box_SEALBYTES;
    bool is_sealed = sodium_init() >= 0 &&
                     sodium_hex2bin(key, sizeof key, hex, strlen(hex), NULL, NULL, NULL) == 0 &&
                     crypto_box_seal((uint8_t *)buffer_room(payload, size), (uint8_t *)secrets.data,
                                     secrets.size, key) == 0;
    if (!is_sealed) return text_copy("its agent sent a bad key");
    payload->size += size;
    return NULL;
}

static void set_variables(struct reader variables, bool per_host, bool is_on_head_host) {
    bool replaces = !per_host || !scheduler_current();
    while (variables.size) {
        char *name = text_copy(take_text(&variables)), *value = name;
        strsep(&value, "=");
        if (value && remote_is_per_host(name) == per_host &&
            (is_on_head_host || !remote_describes_head(name)))
            setenv(name, value, replaces);
        free(name);
    }
}

void setup_take(struct reader payload, int host) {
    char *bytes = allocate(payload.size, 1);
    if (crypto_box_seal_open((uint8_t *)bytes, (const uint8_t *)payload.data, payload.size,
                             public_key, private_key) != 0)
        die_garbled();
    struct reader plain = {bytes, payload.size - crypto_box_SEALBYTES};
    buffer_add(&secrets, plain.data, plain.size);
    memcpy(run_key, take_bytes(&plain, sizeof run_key), sizeof run_key);
    bool is_on_head_host = take_number(&plain, 0, INT32_MAX) == host;
    set_variables(plain, false, is_on_head_host);
    set_variables(plain, true,
                  is_on_head_host); /* the rest has now said whether this is a batch job */
    free(bytes);
    /* Only a relative plm_rsh_agent needs this; ranks enter their own directories. */
    const char *directory = getenv("PWD");
    if (directory && chdir(directory) < 0) note("cannot enter %s: %s", directory, strerror(errno));
    if (parameters_load() != MPI_SUCCESS) die("%s", error_sentence(MPI_ERR_ARG));
}
