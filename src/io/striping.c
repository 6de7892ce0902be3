#include "io/striping.h"

#include "base/compiler.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The numbers and structures of Lustre's lustre_user.h. */
#define LUSTRE_SET_STRIPE _IOW('f', 154, long)

enum {
    LUSTRE_MAGIC = 0x0bd00bd0,
    PLAIN_LAYOUT = 0x0bd10bd0,
    POOL_LAYOUT = 0x0bd30bd0, /* which starts as a plain one does */
    COMPOSITE_LAYOUT = 0x0bd60bd0,
    ROUND_ROBIN = 1,
    MOST_STRIPES = 2000,
    ANY = UINT16_MAX, /* all servers, or any first one */
};

struct lustre_layout {
    uint32_t magic, pattern;
    uint64_t object[2];
    uint32_t stripe_size;
    uint16_t stripe_count, first_server;
};

/* A progressive layout has another plain one for each range of the file. */
struct lustre_composite {
    uint32_t magic, size, generation;
    uint16_t flags, component_count;
    uint64_t unused[2];
};

struct lustre_component {
    uint32_t id, flags;
    uint64_t start, end;
    uint32_t offset, size; /* of its layout, from the start of the composite */
    uint32_t unused[4];
};

int striping_set(int fd, struct striping wanted, int64_t first_server) {
    struct statfs facts;
    if (TEMP_FAILURE_RETRY(fstatfs(fd, &facts)) || facts.f_type != LUSTRE_MAGIC) return 0;
    struct lustre_layout layout = {
        PLAIN_LAYOUT, ROUND_ROBIN,
        .stripe_size = (uint32_t)round_up(min64(wanted.unit, 1LL << 31), LARGEST_PAGE),
        .stripe_count = wanted.factor < 0 ? ANY : (uint16_t)min64(wanted.factor, MOST_STRIPES),
        .first_server = first_server < 0 ? ANY : (uint16_t)min64(first_server, ANY)};
    if (TEMP_FAILURE_RETRY(ioctl(fd, LUSTRE_SET_STRIPE, &layout)) == 0 || errno == EEXIST ||
        errno == EALREADY)
        return 0;
    int refusal = errno;
    layout = (struct lustre_layout){PLAIN_LAYOUT, ROUND_ROBIN, .first_server = ANY};
    TEMP_FAILURE_RETRY(ioctl(fd, LUSTRE_SET_STRIPE, &layout));
    errno = refusal;
    return -1;
}

static bool read_at(void *part, size_t part_size, const char *bytes, size_t size, size_t offset) {
    bool fits = offset <= size && part_size <= size - offset;
    if (fits) memcpy(part, bytes + offset, part_size);
    return fits;
}

static struct striping parse_plain(const char *bytes, size_t size, size_t offset) {
    struct lustre_layout layout;
    if (!read_at(&layout, sizeof layout, bytes, size, offset) ||
        (layout.magic != PLAIN_LAYOUT && layout.magic != POOL_LAYOUT))
        return (struct striping){0};
    return (struct striping){layout.stripe_size,
                             layout.stripe_count <= MOST_STRIPES ? layout.stripe_count : 0};
}

/* Most of a large file lies in its last component, and the widest stripe holds whole narrow ones.
 */
struct striping striping_parse(const void *layout, size_t size) {
    struct lustre_composite composite;
    if (!read_at(&composite, sizeof composite, layout, size, 0) ||
        composite.magic != COMPOSITE_LAYOUT)
        return parse_plain(layout, size, 0);
    struct striping whole = {0};
    struct lustre_component component;
    for (size_t i = 0;
         i < composite.component_count && read_at(&component, sizeof component, layout, size,
                                                  sizeof composite + i * sizeof component);
         i++) {
        struct striping part = parse_plain(layout, size, component.offset);
        if (part.unit > 0)
            whole = (struct striping){max64(whole.unit, part.unit),
                                      part.unit >= whole.unit ? part.factor : 0};
    }
    return whole;
}

/* statfs() would tell Lustre from the others, but asks all of its servers. */
struct striping striping_get(int fd, int64_t block_size) {
    char *layout = malloc(XATTR_SIZE_MAX);
    ssize_t size =
        layout ? TEMP_FAILURE_RETRY(fgetxattr(fd, "lustre.lov", layout, XATTR_SIZE_MAX)) : -1;
    struct striping found = size > 0 ? striping_parse(layout, (size_t)size) : (struct striping){0};
    free(layout);
    if (found.unit == 0 && block_size > LARGEST_PAGE) found.unit = block_size;
    return found;
}
