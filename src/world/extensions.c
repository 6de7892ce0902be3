#include "world/extensions.h"

#include "config/parameters.h"
#include "world/world.h"

#include <stdio.h>

bool extension_supports_cuda(void) {
    return !world_is_active() || parameters.gpu_support;
}

int extension_set_hex(struct info *info, const char *key, const void *value, int size) {
    char text[MPI_MAX_INFO_VAL] = "";
    if (size >= MPI_MAX_INFO_VAL / 2)
        return error_raise(MPI_ERR_INFO_VALUE, "value_size is %d, but a value holds %d bytes", size,
                           MPI_MAX_INFO_VAL / 2 - 1);
    if (size > 0 && !value) return error_raise(MPI_ERR_ARG, "value is NULL; pass an address");
    for (ptrdiff_t i = 0; i < size; i++) sprintf(text + 2 * i, "%02x", ((const uint8_t *)value)[i]);
    return info_set(info, key, text);
}

bool extension_is_complete(const struct request *request) {
    call_enter("MPIX_Request_is_complete", NULL, request_scope(request));
    bool is_complete = !request || request->state != REQUEST_PENDING;
    call_leave();
    return is_complete;
}
