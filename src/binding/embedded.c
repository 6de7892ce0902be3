/* Finds the constants inside data that the core has filled in, and converts them in place. */
#include "binding/embedded.h"

#include "datatype/constructors.h"

void attribute_out(int keyval, intptr_t *value, enum attribute_form form) {
    /* C gets a pointer, so each converted value needs a place that stays. */
    static int host, io, last_code, flavors[4], models[2];
    if (ABI_IS_STANDARD) return;
    int (*convert)(int) = keyval == MPI_HOST || keyval == MPI_IO ? rank_out
                          : keyval == MPI_LASTUSEDCODE           ? error_out
                          : keyval == MPI_WIN_CREATE_FLAVOR      ? flavor_out
                          : keyval == MPI_WIN_MODEL              ? model_out
                                                                 : NULL;
    if (!convert) return;
    if (form != ATTRIBUTE_POINTER) {
        *value = convert((int)*value);
        return;
    }
    int core;
    memcpy(&core, *(void **)value, sizeof core);
    int *place = keyval == MPI_WIN_CREATE_FLAVOR ? &flavors[core - MPI_WIN_FLAVOR_CREATE]
                 : keyval == MPI_WIN_MODEL       ? &models[core - MPI_WIN_UNIFIED]
                 : keyval == MPI_HOST            ? &host
                 : keyval == MPI_IO              ? &io
                                                 : &last_code;
    /* Another thread may be reading it. */
    if (*place != convert(core)) *place = convert(core);
    *value = (intptr_t)place;
}

void contents_out(struct datatype *type, int *integers) {
    int64_t count, others;
    int combiner;
    if (ABI_IS_STANDARD ||
        datatype_get_envelope(type, &count, &others, &others, &others, &combiner))
        return;
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) return;
    int *order = &integers[count - 1];
    *order = order_out(*order);
    if (combiner == MPI_COMBINER_SUBARRAY) return;
    /* size, rank, ndims, perhaps gsizes, then distribs, dargs, psizes and order */
    int dimensions = integers[2];
    int *distributions = order - 3 * dimensions, *arguments = order - 2 * dimensions;
    for (int i = 0; i < dimensions; i++) {
        distributions[i] = distribution_out(distributions[i]);
        arguments[i] = darg_out(arguments[i]);
    }
}
