/* Open MPI's predefined objects, and its Fortran handles. */
#include "binding/convert.h"

/* An executable holds its own copy of each object that it names, so the sizes are part of the ABI.
 */
enum {
    SIZE_OF_GROUP = 256,
    SIZE_OF_INFO = 256,
    SIZE_OF_MESSAGE = 256,
    SIZE_OF_REQUEST = 256,
    SIZE_OF_COMM = 512,
    SIZE_OF_DATATYPE = 512,
    SIZE_OF_SESSION = 512,
    SIZE_OF_WINDOW = 512,
    SIZE_OF_ERRHANDLER = 1024,
    SIZE_OF_FILE = 1536,
    SIZE_OF_OP = 2048,
};

#define OBJECT(kind, symbol) EXPORT uint32_t symbol[SIZE_OF_##kind / sizeof(uint32_t)]
#define PREDEFINED(kind, symbol, index, fortran) OBJECT(kind, symbol) = {index};
#define LACKING(kind, symbol) OBJECT(kind, symbol);
#include "predefined.def"

/* Programs built with Open MPI 4's C++ header import it. */
OBJECT(ERRHANDLER, ompi_mpi_errors_throw_exceptions);

const void *const predefined_objects[HANDLE_PREDEFINED_LIMIT] = {
#define PREDEFINED(kind, symbol, index, fortran) [index] = (symbol),
#define LACKING(kind, symbol)
#include "predefined.def"
};

/* In Fortran each kind numbers its predefined handles from 0. Any other handle is its index, moved
 * out of their way. */
enum { FORTRAN_FIRST_OTHER = 128 };

int handle_to_int(intptr_t handle, enum object_kind kind) {
    static const uint8_t integer_plus_one[HANDLE_PREDEFINED_LIMIT] = {
#define PREDEFINED(kind, symbol, index, fortran) [index] = (fortran) + 1,
#define LACKING(kind, symbol)
#include "predefined.def"
    };
    uint64_t index = handle_to_index(handle, kind);
    if (index < HANDLE_PREDEFINED_LIMIT && integer_plus_one[index])
        return integer_plus_one[index] - 1;
    return index && index < HANDLE_LIMIT ? (int)index + FORTRAN_FIRST_OTHER : -1;
}

intptr_t handle_from_int(int value, enum object_kind kind) {
    static const uint16_t indexes[OBJECT_WINDOW + 1][FORTRAN_FIRST_OTHER] = {
#define PREDEFINED(kind, symbol, index, fortran) [OBJECT_##kind][fortran] = (index),
#define LACKING(kind, symbol)
#include "predefined.def"
    };
    if (value < 0) return 0;
    return handle_from_index(
        value < FORTRAN_FIRST_OTHER ? indexes[kind][value] : value - FORTRAN_FIRST_OTHER, kind);
}
