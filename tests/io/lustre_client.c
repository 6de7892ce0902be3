/* A stand-in for Lustre's client, to preload into a rank. It follows lustre_user.h and llite:
 *
 * - A file gets the default layout when it is first opened for writing, unless the flags have both
 *   O_NOCTTY and FASYNC. Then LL_IOC_LOV_SETSTRIPE must give it one before it is written.
 * - A layout is set once. Its stripe is a multiple of 64 KiB, and it starts on a server that
 * exists.
 * - The attribute lustre.lov has the layout, with a record for each server.
 *
 * The mount is the file named "data". Its layout is kept in data.lov, where a test may also put
 * one, and each write is logged in data.writes. With BLOCK_SIZE set it is no Lustre, but a file
 * system with blocks of that size, as GPFS is. */
#include "expect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { SERVERS = 6, LOV_MIN_STRIPE_SIZE = 1 << 16, DEFAULT_STRIPE_SIZE = 1 << 20 };

struct __attribute__((packed)) lov_user_md_v1 {
    uint32_t lmm_magic, lmm_pattern;
    uint64_t lmm_oi[2];
    uint32_t lmm_stripe_size;
    uint16_t lmm_stripe_count, lmm_stripe_offset;
};

static int data_fd = -1;

static bool is_lustre(int fd) {
    return fd == data_fd && !getenv("BLOCK_SIZE");
}

static int fail(int error) {
    errno = error;
    return -1;
}

static int set_layout(struct lov_user_md_v1 layout) {
    if (layout.lmm_magic != 0x0BD10BD0 || layout.lmm_pattern > 1 ||
        layout.lmm_stripe_size % LOV_MIN_STRIPE_SIZE ||
        (layout.lmm_stripe_offset >= SERVERS && layout.lmm_stripe_offset != 0xffff))
        return fail(EINVAL);
    if (!layout.lmm_stripe_size) layout.lmm_stripe_size = DEFAULT_STRIPE_SIZE;
    if (!layout.lmm_stripe_count) layout.lmm_stripe_count = 1;
    if (layout.lmm_stripe_count > SERVERS) layout.lmm_stripe_count = SERVERS;
    FILE *file = fopen("data.lov", "wx");
    if (!file) return fail(EEXIST);
    static const char object[24];
    fwrite(&layout, sizeof layout, 1, file);
    for (int i = 0; i < layout.lmm_stripe_count; i++) fwrite(object, sizeof object, 1, file);
    return fclose(file);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (fd < 0 || strcmp(path, "data") != 0) return fd;
    data_fd = fd;
    bool delays = (flags & (O_NOCTTY | FASYNC)) == (O_NOCTTY | FASYNC);
    if (is_lustre(fd) && !delays && (flags & O_ACCMODE) != O_RDONLY)
        set_layout((struct lov_user_md_v1){.lmm_magic = 0x0BD10BD0});
    return fd;
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (!is_lustre(fd) || request != _IOW('f', 154, long))
        return (int)syscall(SYS_ioctl, fd, request, argument);
    return set_layout(*(struct lov_user_md_v1 *)argument);
}

int fstatfs(int fd, struct statfs *facts) {
    int result = (int)syscall(SYS_fstatfs, fd, facts);
    if (fd == data_fd) facts->f_type = is_lustre(fd) ? 0x0BD00BD0 : 0x47504653;
    return result;
}

int fstat(int fd, struct stat *facts) {
    int result = fstatat(fd, "", facts, AT_EMPTY_PATH);
    const char *size = getenv("BLOCK_SIZE");
    if (fd == data_fd) facts->st_blksize = size ? (blksize_t)strtol(size, NULL, 10) : 4 << 20;
    return result;
}

ssize_t fgetxattr(int fd, const char *name, void *value, size_t room) {
    if (!is_lustre(fd) || strcmp(name, "lustre.lov") != 0) return fail(EOPNOTSUPP);
    FILE *file = fopen("data.lov", "r");
    if (!file) return fail(ENODATA);
    size_t size = fread(value, 1, room, file);
    bool fits = fgetc(file) == EOF;
    fclose(file);
    return fits ? (ssize_t)size : fail(ERANGE);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset) {
    if (fd == data_fd) {
        EXPECT(!is_lustre(fd) || access("data.lov", F_OK) == 0);
        FILE *log = fopen("data.writes", "a");
        EXPECT(log);
        fprintf(log, "%s %lld %zu\n", getenv("PMI_RANK"), (long long)offset, size);
        fclose(log);
    }
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
