/* Memory and contexts come and go under the library's caches, and other threads use them. */
#include "gpu/gpu.h"

#include <pthread.h>

enum { SIZE = 100000, THREADS = 3 };

static void swap(MPI_Comm comm, void *out, void *in, int seed) {
    MPI_Datatype every_other;
    MPI_Type_vector(SIZE / 16, 8, 16, MPI_BYTE, &every_other);
    MPI_Type_commit(&every_other);
    int partner = 1 - world_rank;
    MPI_Sendrecv(out, SIZE, MPI_BYTE, partner, 0, in, SIZE, MPI_BYTE, partner, 0, comm,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 1, every_other, partner, 0, in, 1, every_other, partner, 0, comm,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&every_other);
    CUcontext current;
    CUDA(cuCtxGetCurrent, &current);
    if (seed < 0)
        EXPECT(!current);
    else
        EXPECT(current && gpu_holds_pattern(in, SIZE, seed + partner));
}

static void swap_new_memory(int seed) {
    void *out = gpu_allocate(DEVICE, SIZE), *in = gpu_allocate(DEVICE, SIZE);
    gpu_fill(out, SIZE, seed + world_rank);
    swap(MPI_COMM_WORLD, out, in, seed);
    gpu_free(in);
    gpu_free(out);
}

struct job {
    pthread_t thread;
    MPI_Comm comm;
    void *out, *in;
};

static void *swap_with_no_context(void *argument) {
    struct job *job = argument;
    for (int i = 0; i < 5; i++) swap(job->comm, job->out, job->in, -1);
    return NULL;
}

static void swap_from_threads(void) {
    struct job jobs[THREADS];
    for (int i = 0; i < THREADS; i++) {
        jobs[i].out = gpu_allocate(i ? DEVICE : POOLED, SIZE);
        jobs[i].in = gpu_allocate(DEVICE, SIZE);
        gpu_fill(jobs[i].out, SIZE, 10 * i + world_rank);
        MPI_Comm_dup(MPI_COMM_WORLD, &jobs[i].comm);
        EXPECT(!pthread_create(&jobs[i].thread, NULL, swap_with_no_context, &jobs[i]));
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(jobs[i].thread, NULL);
        EXPECT(gpu_holds_pattern(jobs[i].in, SIZE, 10 * i + 1 - world_rank));
        MPI_Comm_free(&jobs[i].comm);
    }
}

int main(void) {
    gpu_test_begin(MPI_THREAD_MULTIPLE);
    for (int seed = 0; seed < 8; seed += 2) swap_new_memory(seed);
    swap_from_threads();

    for (int seed = 10; seed < 14; seed += 2) {
        CUcontext second;
        void *in_first = gpu_allocate(DEVICE, SIZE);
        CUDA(cuCtxCreate_v2, &second, 0, cuda.device);
        swap_new_memory(seed);
        void *in_second = gpu_allocate(DEVICE, SIZE);
        gpu_fill(in_second, SIZE, seed + world_rank);
        swap(MPI_COMM_WORLD, in_second, in_first, seed);
        CUDA(cuCtxDestroy_v2, second);
    }

    CUDA(cuDevicePrimaryCtxReset_v2, cuda.device);
    gpu_choose(world_rank);
    swap_new_memory(20);

    for (int device = 0, is_active; device < cuda.device_count; device++) {
        CUDA(cuDevicePrimaryCtxGetState, device, &(unsigned){0}, &is_active);
        EXPECT_EQUAL(is_active, device == cuda.device);
    }
    /* Programs commonly end so. */
    CUDA(cuDevicePrimaryCtxReset_v2, cuda.device);
    return test_end();
}
