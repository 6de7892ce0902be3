/* Cartesian topologies. Ranks are in row-major order. */
#include "comm/topology.h"

#include "base/tolerate.h"
#include "comm/build.h"

static int check_grid(const struct comm *comm, int dimensions, const int *extents, int *size) {
    TRY(comm_require_intra(comm));
    if (dimensions < 0)
        return error_raise(MPI_ERR_DIMS, "ndims is %d, but must not be negative", dimensions);
    int64_t product = 1;
    for (int i = 0; i < dimensions; i++) {
        if (extents[i] < 0)
            return error_raise(MPI_ERR_DIMS, "dims[%d] is %d, but must be positive", i, extents[i]);
        product *= extents[i];
        if (product > comm->messages.size)
            return error_raise(MPI_ERR_ARG, "the grid needs more than the communicator's %d ranks",
                               comm->messages.size);
    }
    *size = (int)product;
    return MPI_SUCCESS;
}

/* The distance between the ranks of neighbours in a dimension. */
static int stride_of(const struct topology *grid, int dimension) {
    int stride = 1;
    for (int i = dimension + 1; i < grid->cart.dimensions; i++) stride *= grid->cart.extents[i];
    return stride;
}

static int coordinate_of(const struct topology *grid, int rank, int dimension) {
    return rank / stride_of(grid, dimension) % grid->cart.extents[dimension];
}

/* Brings a coordinate into the grid; -1 if it lies beyond an open edge. */
static int wrap(const struct topology *grid, int dimension, int64_t coordinate) {
    int extent = grid->cart.extents[dimension];
    if (grid->cart.periodic[dimension]) return (int)((coordinate % extent + extent) % extent);
    return coordinate >= 0 && coordinate < extent ? (int)coordinate : -1;
}

static int neighbor_of(const struct topology *grid, int rank, int dimension, int64_t distance) {
    int from = coordinate_of(grid, rank, dimension), to = wrap(grid, dimension, from + distance);
    return to < 0 ? MPI_PROC_NULL : rank + (to - from) * stride_of(grid, dimension);
}

/* Gives `comm` a grid of the dimensions that `keep` marks, or of all dimensions if that is NULL. */
static int attach_grid(struct comm *comm, int dimensions, const int *extents, const int *periodic,
                       const int *keep) {
    int kept = 0;
    for (int i = 0; i < dimensions; i++) kept += !keep || keep[i];
    TRY(topology_allocate(MPI_CART, 2 * kept, 2 * kept, 2 * kept, &comm->topology));
    struct topology *grid = comm->topology;
    grid->cart.extents = grid->storage;
    grid->cart.periodic = grid->storage + kept;
    for (int i = 0; i < dimensions; i++) {
        if (keep && !keep[i]) continue;
        grid->cart.extents[grid->cart.dimensions] = extents[i];
        grid->cart.periodic[grid->cart.dimensions++] = periodic[i] != 0;
    }
    for (int i = 0; i < 2 * kept; i++)
        grid->sources[i] = grid->destinations[i] =
            neighbor_of(grid, comm->messages.rank, i / 2, i % 2 ? 1 : -1);
    return MPI_SUCCESS;
}

int cart_create(struct comm *comm, int dimensions, const int *extents, const int *periodic,
                bool reorder, struct comm **made) {
    int size;
    TRY(check_grid(comm, dimensions, extents, &size));
    struct reorder_plan plan = {.dimensions = dimensions, .extents = extents, .periodic = periodic};
    TRY(topology_build_comm(comm, size, reorder ? &plan : NULL, made));
    if (!*made) return MPI_SUCCESS;
    return comm_give(*made, attach_grid(*made, dimensions, extents, periodic, NULL), made);
}

int cart_map(const struct comm *comm, int dimensions, const int *extents, const int *periodic,
             int *rank) {
    int size;
    TRY(check_grid(comm, dimensions, extents, &size));
    struct reorder_plan plan = {.dimensions = dimensions, .extents = extents, .periodic = periodic};
    return topology_map(comm, size, &plan, rank);
}

static int check_array(const struct topology *grid, const int *array, const char *name) {
    if (array || grid->cart.dimensions == 0) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG, "%s is NULL", name);
}

/* The ranks that differ from `rank` only in the dimensions that remain, in rising order. */
static void list_subgrid(const struct topology *grid, int rank, const int *remain,
                         struct series *ranks) {
    for (int i = 0; i < grid->cart.dimensions; i++)
        if (remain[i]) rank -= coordinate_of(grid, rank, i) * stride_of(grid, i);
    for (int i = 0; i >= 0;) {
        series_append(ranks, rank);
        i = grid->cart.dimensions - 1;
        for (int stride = 1; i >= 0; stride *= grid->cart.extents[i--]) {
            if (!remain[i]) continue;
            int last = grid->cart.extents[i] - 1;
            bool carries = rank / stride % (last + 1) == last;
            rank += carries ? -last * stride : stride;
            if (!carries) break;
        }
    }
}

int cart_sub(struct comm *comm, const int *remain, struct comm **made) {
    TRY(topology_require(comm, MPI_CART));
    const struct topology *grid = comm->topology;
    TRY(check_array(grid, remain, "remain_dims"));
    struct series ranks = {0};
    list_subgrid(grid, comm->messages.rank, remain, &ranks);
    if (!series_finish(&ranks)) return error_no_memory("a topology");
    int error = topology_build_selection(comm, &ranks, made);
    series_free(&ranks);
    if (error) return error;
    error =
        attach_grid(*made, grid->cart.dimensions, grid->cart.extents, grid->cart.periodic, remain);
    return comm_give(*made, error, made);
}

int cart_dimensions(const struct comm *comm, int *dimensions) {
    TRY(topology_require(comm, MPI_CART));
    *dimensions = comm->topology->cart.dimensions;
    return MPI_SUCCESS;
}

int cart_coordinates(const struct comm *comm, int rank, int capacity, int *coordinates) {
    TRY(topology_require(comm, MPI_CART));
    const struct topology *grid = comm->topology;
    if (rank < 0 || rank >= comm->messages.size)
        return error_raise(MPI_ERR_RANK, "rank is %d, but the grid has ranks 0 to %d", rank,
                           comm->messages.size - 1);
    int count = (int)min64(capacity, grid->cart.dimensions);
    if (count < grid->cart.dimensions) tolerate("maxdims is less than the grid's dimensions");
    if (count > 0) TRY(check_array(grid, coordinates, "coords"));
    for (int i = 0; i < count; i++) coordinates[i] = coordinate_of(grid, rank, i);
    return MPI_SUCCESS;
}

int cart_get(const struct comm *comm, int capacity, int *extents, int *periodic, int *coordinates) {
    TRY(cart_coordinates(comm, comm->messages.rank, capacity, coordinates));
    const struct topology *grid = comm->topology;
    TRY(ints_give(extents, capacity, grid->cart.extents, grid->cart.dimensions));
    return ints_give(periodic, capacity, grid->cart.periodic, grid->cart.dimensions);
}

int cart_rank(const struct comm *comm, const int *coordinates, int *rank) {
    TRY(topology_require(comm, MPI_CART));
    const struct topology *grid = comm->topology;
    TRY(check_array(grid, coordinates, "coords"));
    int result = 0;
    for (int i = 0; i < grid->cart.dimensions; i++) {
        int coordinate = wrap(grid, i, coordinates[i]);
        if (coordinate < 0)
            return error_raise(
                MPI_ERR_ARG, "coords[%d] is %d, but that dimension has 0 to %d and is not periodic",
                i, coordinates[i], grid->cart.extents[i] - 1);
        result = result * grid->cart.extents[i] + coordinate;
    }
    *rank = result;
    return MPI_SUCCESS;
}

int cart_shift(const struct comm *comm, int direction, int distance, int *source,
               int *destination) {
    TRY(topology_require(comm, MPI_CART));
    const struct topology *grid = comm->topology;
    if (direction < 0 || direction >= grid->cart.dimensions)
        return error_raise(MPI_ERR_ARG, "direction is %d, but the grid has %d dimensions",
                           direction, grid->cart.dimensions);
    *source = neighbor_of(grid, comm->messages.rank, direction, -(int64_t)distance);
    *destination = neighbor_of(grid, comm->messages.rank, direction, distance);
    return MPI_SUCCESS;
}
