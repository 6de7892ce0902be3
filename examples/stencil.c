/* A heat equation that outlives the death of a rank, and ends with the bits of an undisturbed run.
 *
 *   mpirun --with-ft ulfm -n 4 stencil           kill a rank while it runs, or
 *   mpirun --with-ft ulfm -n 4 stencil 2 45      have rank 2 kill itself in step 45
 *
 * Every few steps each rank keeps a checkpoint, and gives a copy to the next rank. After a death
 * the others spawn a replacement, which takes the dead rank's number and gets that copy, and all go
 * back to the checkpoint. The run is lost if a rank and the next one die between two checkpoints,
 * or if a rank dies during the repair. */
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 1000, STEPS = 200, STEPS_PER_CHECKPOINT = 20 };

struct state {
    int step;
    double cells[CELLS + 2]; /* with one of each neighbour's at the ends */
};

static MPI_Comm world;
static int rank, size, next, previous;
static struct state now, saved, saved_for_previous;

static int shift(const void *out, int to, void *in, int from, int bytes) {
    return MPI_Sendrecv(out, bytes, MPI_BYTE, to, 0, in, bytes, MPI_BYTE, from, 0, world,
                        MPI_STATUS_IGNORE);
}

static int take_step(void) {
    double *cells = now.cells;
    int error = shift(&cells[CELLS], next, &cells[0], previous, sizeof *cells);
    if (!error) error = shift(&cells[1], previous, &cells[CELLS + 1], next, sizeof *cells);
    double left = cells[0];
    for (int i = 1; i <= CELLS; i++) {
        double old = cells[i];
        cells[i] += (left - 2 * old + cells[i + 1]) / 4;
        left = old;
    }
    now.step++;
    return error;
}

/* A rank that has met an error revokes the communicator, which frees those that wait for it. The
 * new checkpoint counts only if all agree that they have it, so all always have the same one. */
static int checkpoint(int error) {
    struct state theirs;
    if (!error) error = shift(&now, next, &theirs, previous, sizeof now);
    if (error) MPIX_Comm_revoke(world);
    int all_is_well = !error;
    if (MPIX_Comm_agree(world, &all_is_well) != MPI_SUCCESS || !all_is_well) return 0;
    saved = now;
    saved_for_previous = theirs;
    return 1;
}

static void use_world(MPI_Comm comm) {
    world = comm;
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
}

/* The survivors and the replacements make a new world. `old_rank` is -1 in a replacement. */
static void rejoin(MPI_Comm bridge, int old_rank) {
    MPI_Comm merged, ordered;
    int own, count, is_new = old_rank < 0, previous_is_new, next_is_new;
    MPI_Intercomm_merge(bridge, is_new, &merged);
    MPI_Comm_set_errhandler(merged, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(merged, &own);
    MPI_Comm_size(merged, &count);

    /* The replacements come last, and take the vacant numbers in order. */
    int *is_taken = calloc(count, sizeof *is_taken);
    if (!is_new) is_taken[old_rank] = 1;
    MPI_Allreduce(MPI_IN_PLACE, is_taken, count, MPI_INT, MPI_MAX, merged);
    for (int number = count - 1, taker = count - 1; number >= 0; number--)
        if (!is_taken[number] && taker-- == own) old_rank = number;
    MPI_Comm_split(merged, 0, old_rank, &ordered);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&bridge);
    use_world(ordered);
    previous_is_new = !is_taken[previous];
    next_is_new = !is_taken[next];
    free(is_taken);

    if (is_new && next_is_new) {
        fprintf(stderr, "ranks %d and %d have both died, with the checkpoint\n", rank, next);
        MPI_Abort(world, 1);
    }
    shift(&saved_for_previous, previous_is_new ? previous : MPI_PROC_NULL, &saved,
          is_new ? next : MPI_PROC_NULL, sizeof saved);
    shift(&saved, next, &saved_for_previous, previous, sizeof saved);
    now = saved;
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
}

static void replace_the_dead(char *program) {
    MPI_Comm survivors, bridge;
    int survivor_count;
    MPIX_Comm_shrink(world, &survivors);
    MPI_Comm_free(&world);
    MPI_Comm_set_errhandler(survivors, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_size(survivors, &survivor_count);
    MPI_Comm_spawn(program, MPI_ARGV_NULL, size - survivor_count, MPI_INFO_NULL, 0, survivors,
                   &bridge, MPI_ERRCODES_IGNORE);
    MPI_Comm_free(&survivors);
    rejoin(bridge, rank);
}

static void start_afresh(void) {
    MPI_Comm own;
    MPI_Comm_dup(MPI_COMM_WORLD, &own);
    use_world(own);
    for (int i = 1; i <= CELLS; i++) now.cells[i] = (rank * CELLS + i) % 97;
    checkpoint(0);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL)
        start_afresh();
    else
        rejoin(parent, -1);
    long last_step =
        argc == 3 && strtol(argv[1], NULL, 10) == rank ? strtol(argv[2], NULL, 10) : -1;

    while (saved.step < STEPS) {
        int error = 0;
        for (int i = 0; i < STEPS_PER_CHECKPOINT && !error; i++) {
            if (now.step == last_step) raise(SIGKILL);
            error = take_step();
        }
        if (!checkpoint(error)) replace_the_dead(argv[0]);
    }

    double energy = 0;
    for (int i = 1; i <= CELLS; i++) energy += now.cells[i] * now.cells[i];
    printf("rank %d: %a\n", rank, energy);
    MPI_Comm_free(&world);
    return MPI_Finalize();
}
