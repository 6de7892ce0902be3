/* Pages that a rank asks for lie on its NUMA node by every process's view of them. The test host
 * may have one node, so the test adds a second to the list of allowed ones; the kernel does the
 * rest. */
#include "expect.h"
#include "os/place.h"

#include <linux/mempolicy.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGES = 4, SKIP = 77 };

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names */
long __real_syscall(long number, ...);
long __wrap_syscall(long number, ...);

long __wrap_syscall(long number, ...) {
    long words[6] = {0};
    va_list arguments;
    va_start(arguments, number);
    int count = number == SYS_getcpu ? 3 : number == SYS_get_mempolicy ? 5 : 6;
    for (int i = 0; i < count; i++) words[i] = va_arg(arguments, long);
    va_end(arguments);
    long result =
        __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (number == SYS_get_mempolicy && words[4] == MPOL_F_MEMS_ALLOWED) *(long *)words[1] |= 3;
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int policy_at(char *address) {
    int policy = -1;
    syscall(SYS_get_mempolicy, &policy, NULL, 0L, address, address ? (long)MPOL_F_ADDR : 0L);
    return policy;
}

int main(void) {
    if (policy_at(NULL) != MPOL_DEFAULT) return SKIP;
    size_t page = getpagesize(), size = PAGES * page;
    int fd = memfd_create("pages", MFD_CLOEXEC);
    EXPECT(fd >= 0 && !ftruncate(fd, (off_t)size));
    char *own = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    char *other = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    EXPECT(own != MAP_FAILED && other != MAP_FAILED);

    /* The first and the last page are partly a neighbour's. */
    place_pages_here(own + 1, size - 2);
    for (int i = 0; i < PAGES; i++)
        EXPECT_EQUAL(policy_at(other + i * page),
                     i == 0 || i == PAGES - 1 ? MPOL_DEFAULT : MPOL_PREFERRED);

    EXPECT(!syscall(SYS_set_mempolicy, (long)MPOL_LOCAL, NULL, 0L, 0L, 0L, 0L));
    place_pages_here(own, size);
    EXPECT_EQUAL(policy_at(other), MPOL_DEFAULT);
    return 0;
}
