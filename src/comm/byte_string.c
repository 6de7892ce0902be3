#include "comm/byte_string.h"

#include "base/error.h"
#include "coll/coll.h"
#include "os/auth.h"
#include "p2p/p2p.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE_LIMIT = 1 << 30 };

int error_malformed(void) {
    return error_raise(MPI_ERR_OTHER, "the other group's description is malformed; "
                                      "use the same version of Sluice on both sides");
}

int byte_string_allocate(struct byte_string *string, uint64_t size) {
    if (size > SIZE_LIMIT) return error_malformed();
    free(string->bytes);
    *string = (struct byte_string){malloc(size + 1), size};
    if (string->bytes) return MPI_SUCCESS;
    string->size = 0;
    return error_no_memory("the description of a group");
}

static int make_room(struct byte_string *string, size_t size) {
    uint8_t *grown = realloc(string->bytes, string->size + size);
    if (!grown) return error_no_memory("the description of a group");
    string->bytes = grown;
    return MPI_SUCCESS;
}

int byte_string_append(struct byte_string *string, const void *bytes, size_t size) {
    if (size == 0) return MPI_SUCCESS;
    TRY(make_room(string, size));
    memcpy(string->bytes + string->size, bytes, size);
    string->size += size;
    return MPI_SUCCESS;
}

int byte_string_put_series(struct byte_string *string, const struct series *series) {
    if (series->has_failed) return error_no_memory("the description of a group");
    TRY(make_room(string, series_pack(series, NULL)));
    string->size += series_pack(series, string->bytes + string->size);
    return MPI_SUCCESS;
}

int byte_string_take(const struct byte_string *string, size_t *offset, void *bytes, size_t size) {
    if (size > string->size - *offset) return error_malformed();
    memcpy(bytes, string->bytes + *offset, size);
    *offset += size;
    return MPI_SUCCESS;
}

int byte_string_take_series(const struct byte_string *string, size_t *offset,
                            struct series *series) {
    size_t size = series_unpack(series, string->bytes + *offset, string->size - *offset);
    *offset += size;
    if (series->has_failed) return error_no_memory("the description of a group");
    return size ? MPI_SUCCESS : error_malformed();
}

static int sendrecv(struct team *team, struct buffer out, int to, struct buffer in, int from) {
    struct request *send;
    TRY(p2p_isend(team, out, to, 0, SEND_STANDARD, &send));
    int error = p2p_recv(team, in, from, 0, NULL);
    int send_error = request_wait(&send, NULL);
    return error ? error : send_error;
}

static struct buffer contents(const struct byte_string *string) {
    return string ? buffer_of_bytes(string->bytes, (int64_t)string->size)
                  : buffer_of_bytes(NULL, 0);
}

int byte_string_exchange(struct team *team, const struct byte_string *out, int to,
                         struct byte_string *in, int from) {
    uint64_t own = out ? out->size : 0, other = 0;
    TRY(sendrecv(team, buffer_of_bytes(&own, sizeof own), to, buffer_of_bytes(&other, sizeof other),
                 from));
    if (in) TRY(byte_string_allocate(in, other));
    return sendrecv(team, contents(out), own ? to : MPI_PROC_NULL, contents(in),
                    other ? from : MPI_PROC_NULL);
}

int byte_string_share(struct team *team, int root, struct byte_string *string) {
    uint64_t size = string->size;
    TRY(coll_bcast(team, buffer_of_bytes(&size, sizeof size), root));
    if (team->rank != root) TRY(byte_string_allocate(string, size));
    return coll_bcast(team, contents(string), root);
}

int byte_string_seal(struct byte_string *sealed, const uint8_t *key, const void *bytes,
                     size_t size) {
    TRY(byte_string_allocate(sealed, size + AUTH_SEAL_OVERHEAD));
    return auth_seal(sealed->bytes, key, bytes, size);
}

int byte_string_unseal(struct byte_string *plain, const uint8_t *key,
                       const struct byte_string *sealed) {
    if (sealed->size < AUTH_SEAL_OVERHEAD) return error_malformed();
    TRY(byte_string_allocate(plain, sealed->size - AUTH_SEAL_OVERHEAD));
    return auth_unseal(plain->bytes, key, sealed->bytes, sealed->size) ? MPI_SUCCESS
                                                                       : error_malformed();
}
