/* MPI_File_preallocate where signals interrupt every long call, as on tmpfs under a profiler, and
 * where the file system has no fallocate(2), as on NFS 3. */
#include "files.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static bool fail_fallocate(unsigned longer_than, unsigned error) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[3])),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, longer_than, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static void test_mode(int mode) {
    enum { WRITTEN = 5000, RESERVED = 20000 };
    static char bytes[RESERVED];
    MPI_File file;
    memset(bytes, 'x', WRITTEN);
    MPI_File_open(MPI_COMM_WORLD, path, mode | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_write(file, bytes, WRITTEN, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_preallocate(file, WRITTEN / 2);
    expect_file(bytes, WRITTEN);
    MPI_File_preallocate(file, RESERVED);
    expect_file(bytes, RESERVED);
    MPI_File_close(&file);
}

int main(void) {
    files_begin();
    if (!fail_fallocate(6000, EINTR)) {
        puts("skipped: needs seccomp");
        test_end();
        return 77;
    }
    test_mode(MPI_MODE_RDWR);
    EXPECT(fail_fallocate(0, EOPNOTSUPP));
    test_mode(MPI_MODE_RDWR);
    test_mode(MPI_MODE_WRONLY);
    return test_end();
}
