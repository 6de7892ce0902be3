/* Only a nonblocking call makes the progress thread, and only if it is wanted. The argument is 1 if
 * it is. */
#include "check.h"

#include <glob.h>
#include <string.h>

static int count_progress_threads(void) {
    glob_t threads;
    int count = 0;
    EXPECT_EQUAL(glob("/proc/self/task/*/comm", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char name[32];
        FILE *file = fopen(threads.gl_pathv[i], "r");
        count += file && fgets(name, sizeof name, file) && !strcmp(name, "sluice-progress\n");
        if (file) fclose(file);
    }
    globfree(&threads);
    return count;
}

int main(int argc, char **argv) {
    EXPECT_EQUAL(argc, 2);
    test_begin();
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQUAL(count_progress_threads(), 0);
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(count_progress_threads(), !strcmp(argv[1], "1"));
    return test_end();
}
