#include "rma/atomic.h"

#include "base/tolerate.h"
#include "rma/access.h"

/* A derived type that is one predefined item under another name becomes that item's type. */
static int check_single(struct datatype **type, bool has_buffers) {
    struct datatype *given = *type;
    if (!given->predefined) {
        if (!given->element || given->size != given->element->size || given->true_lb != 0 ||
            given->true_extent != given->element->true_extent)
            return error_raise(MPI_ERR_TYPE, "this call takes one item of a predefined datatype");
        tolerate("this call takes a predefined datatype, and was given a derived one");
        *type = given->element;
    }
    return has_buffers ? MPI_SUCCESS : error_raise(MPI_ERR_BUFFER, "a buffer is NULL");
}

NOINLINE int window_fetch_and_op_slowly(struct window *window, struct buffer origin,
                                        struct buffer result, int rank, int64_t displacement,
                                        const struct op *op) {
    bool has_buffers =
        !buffer_is_bottom(&result) && (!buffer_is_bottom(&origin) || op == op_named(HANDLE_NO_OP));
    TRY(check_single(&result.type, has_buffers || rank == MPI_PROC_NULL));
    origin.type = result.type;
    return window_get_accumulate(window, origin, result,
                                 place_of(rank, displacement, 1, result.type), op, NULL);
}

NOINLINE int window_compare_and_swap_slowly(struct window *window, struct buffer origin,
                                            struct buffer compare, struct buffer result, int rank,
                                            int64_t displacement) {
    struct datatype *type = result.type;
    bool has_buffers =
        !buffer_is_bottom(&origin) && !buffer_is_bottom(&compare) && !buffer_is_bottom(&result);
    TRY(check_single(&type, has_buffers || rank == MPI_PROC_NULL));
    if (type->family == FAMILY_REAL && type->size <= (int64_t)sizeof(double))
        tolerate("MPI_Compare_and_swap is not defined on reals, and compares their bits");
    else if (type->family != FAMILY_INTEGER && type->family != FAMILY_LOGICAL &&
             type->family != FAMILY_BYTE)
        return error_raise(MPI_ERR_TYPE,
                           "%s cannot be compared; give an integer, logical or byte type",
                           datatype_describe(type));
    origin.type = compare.type = result.type = type;
    struct rma_access access = {
        .kind = COMMAND_SWAP, .origin = &origin, .result = &result, .expected = &compare};
    return access_issue(window, &access, &(struct place){rank, displacement, 1, type}, NULL);
}
