/* `refused before|after`: rank 1 loses process_vm_readv() before or after a window is made, and
 * the window works all the same. If that was known from the start, so do absent targets. */
#include "windows.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { WORDS = 5000 };

static void refuse_reads(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
        return;
    puts("needs seccomp");
    MPI_Abort(MPI_COMM_WORLD, 77);
}

int main(int argc, char **argv) {
    static long seen[WORDS];
    test_begin();
    EXPECT_EQUAL(argc, 2);
    bool is_before = strcmp(argv[1], "before") == 0;
    if (world_rank == 1 && is_before) refuse_reads();
    struct test_window w = window_open(CREATED, sizeof seen);
    long *memory = w.memory;
    if (world_rank == 1 && !is_before) refuse_reads();
    memory[WORDS - 1] = 7;
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank != 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        MPI_Accumulate(&(long){1}, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, w.win);
        MPI_Win_flush(0, w.win);
        MPI_Get(seen, WORDS, MPI_LONG, 0, 0, WORDS, MPI_LONG, w.win);
        MPI_Win_flush(0, w.win);
        EXPECT(seen[0] == seen[1] + 1 && seen[WORDS - 1] == 7);
        MPI_Accumulate(&(long){1}, 1, MPI_LONG, 0, sizeof(long), 1, MPI_LONG, MPI_SUM, w.win);
        MPI_Win_unlock(0, w.win);
    }
    while (world_rank == 0 && is_before &&
           __atomic_load_n(&memory[1], __ATOMIC_ACQUIRE) < world_size - 1)
        usleep(1000);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) EXPECT_EQUAL(memory[0], world_size - 1);
    window_close(&w);
    return test_end();
}
