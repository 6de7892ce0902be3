#include "io/storage.h"

#include "base/report.h"
#include "boot/peer.h"
#include "progress/call.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Evaluates a system call with no channel locked; errno survives taking the locks again. */
#define UNLOCKED(system_call)                                                                      \
    ({                                                                                             \
        struct call suspended = call_suspend();                                                    \
        long result = TEMP_FAILURE_RETRY(system_call);                                             \
        int saved_errno = errno;                                                                   \
        call_resume(suspended);                                                                    \
        errno = saved_errno;                                                                       \
        result;                                                                                    \
    })

static int class_of_errno(void) {
    switch (errno) {
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    case ENOSPC:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case ENAMETOOLONG:
    case ENOTDIR:
    case EISDIR:
    case ELOOP:
        return MPI_ERR_BAD_FILE;
    default:
        return MPI_ERR_IO;
    }
}

int storage_error(const char *verb, const char *name) {
    int class = class_of_errno();
    return error_raise_errno(class, "cannot %s \"%.256s\"", verb, name);
}

const char *storage_path(const char *name) {
    static const char PREFIXES[][8] = {"ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"};
    for (size_t i = 0; i < LENGTH_OF(PREFIXES); i++)
        if (strncasecmp(name, PREFIXES[i], strlen(PREFIXES[i])) == 0)
            return name + strlen(PREFIXES[i]);
    return name;
}

/* The file's own group does not settle this, because ranks may each open a file by themselves. */
static bool other_hosts_take_part(void) {
    return boot.host_count > 1 || boot.parent_port || peers_include_other_jobs();
}

static int cache_error(const struct file *file) {
    return storage_error("control the NFS cache of", file->name);
}

static int bypass_cache(struct file *file) {
    if (UNLOCKED(nfs_set_direct(file->fd, true))) return cache_error(file);
    file->nfs = NFS_DIRECT;
    return MPI_SUCCESS;
}

static int begin_on_nfs(struct file *file) {
    bool unique = file->mode & MPI_MODE_UNIQUE_OPEN, read_only = file->mode & MPI_MODE_RDONLY;
    if (!read_only && (!unique || file->host_count > 1)) return bypass_cache(file);
    if (!unique) file->nfs = NFS_UNCHANGED;
    return UNLOCKED(nfs_invalidate(file->fd, &file->cached_version)) ? cache_error(file)
                                                                     : MPI_SUCCESS;
}

int storage_open(struct file *file, int flags, int permissions) {
    const char *path = storage_path(file->name);
    bool shared = other_hosts_take_part();
    bool in_nfs_directory = shared && UNLOCKED(nfs_revalidate_path(path));
    struct stat facts;
    flags |= O_CLOEXEC | O_NOCTTY;
    bool just_created = file->mode & MPI_MODE_CREATE && !(flags & O_CREAT);
    file->fd = UNLOCKED(in_nfs_directory ? nfs_open(path, flags, permissions, just_created)
                                         : open(path, flags, permissions));
    if (file->fd < 0 || UNLOCKED(fstat(file->fd, &facts))) return storage_error("open", file->name);
    if (S_ISDIR(facts.st_mode)) {
        errno = EISDIR;
        return storage_error("open", file->name);
    }
    bool is_nfs = shared && S_ISREG(facts.st_mode) && UNLOCKED(nfs_holds(file->fd)) > 0;
    return is_nfs ? begin_on_nfs(file) : MPI_SUCCESS;
}

struct striping storage_striping(const struct file *file, const struct striping *wanted,
                                 int64_t first_server) {
    struct stat facts;
    if (UNLOCKED(fstat(file->fd, &facts)) || !S_ISREG(facts.st_mode)) return (struct striping){0};
    if (wanted && UNLOCKED(striping_set(file->fd, *wanted, first_server)))
        report_warning("striping",
                       "Lustre refuses the striping hints for \"%.256s\" (%s), so it has the "
                       "default layout; check them with lfs setstripe",
                       file->name, strerror(errno));
    struct call suspended = call_suspend();
    struct striping found = striping_get(file->fd, facts.st_blksize);
    call_resume(suspended);
    return found;
}

int storage_close(struct file *file) {
    int fd = file->fd;
    if (fd < 0) return MPI_SUCCESS;
    bool syncs =
        file->unsynced && file->hints.sync_on_close && !(file->mode & MPI_MODE_DELETE_ON_CLOSE);
    int error = syncs ? storage_sync(file) : MPI_SUCCESS;
    file->fd = -1;
    /* An interrupted close has closed the descriptor, so it must not be retried. */
    if (UNLOCKED(close(fd) && errno != EINTR) == 0 || error) return error;
    return storage_error("close", file->name);
}

int file_delete(const char *name) {
    const char *path = storage_path(name);
    if (other_hosts_take_part()) UNLOCKED(nfs_revalidate_path(path));
    return UNLOCKED(unlink(path)) ? storage_error("delete", name) : MPI_SUCCESS;
}

/* What the client has cached of an NFS file's size may be out of date, also under O_DIRECT. */
static int revalidate_size(const struct file *file) {
    struct nfs_version unused;
    if (file->nfs == NFS_PLAIN) return MPI_SUCCESS;
    return UNLOCKED(nfs_get_version(file->fd, &unused)) ? cache_error(file) : MPI_SUCCESS;
}

int storage_revalidate(struct file *file) {
    struct nfs_version now;
    if (file->nfs != NFS_UNCHANGED) return MPI_SUCCESS;
    if (UNLOCKED(nfs_get_version(file->fd, &now))) return cache_error(file);
    return memcmp(&now, &file->cached_version, sizeof now) != 0 ? bypass_cache(file) : MPI_SUCCESS;
}

/* Seeking, unlike fstat, also knows the size of a block device. */
int storage_size(const struct file *file, int64_t *size) {
    TRY(revalidate_size(file));
    *size = UNLOCKED(lseek(file->fd, 0, SEEK_END));
    return *size < 0 ? storage_error("find the size of", file->name) : MPI_SUCCESS;
}

int storage_resize(struct file *file, int64_t size) {
    /* An NFS client does nothing if it believes that the file has this size already. */
    TRY(revalidate_size(file));
    file->unsynced = true;
    return UNLOCKED(ftruncate(file->fd, size)) ? storage_error("resize", file->name) : MPI_SUCCESS;
}

/* A signal makes tmpfs undo the whole call, so under a profiler's timer only short ones end. */
static int reserve_in_steps(int fd, int64_t begin, int64_t end) {
    enum { SHORTEST_STEP = 4096 };
    for (int64_t step = end - begin; begin < end;) {
        errno = posix_fallocate(fd, begin, min64(step, end - begin));
        if (errno == EINTR)
            step = max64(step / 2, SHORTEST_STEP);
        else if (errno)
            return -1;
        else
            begin += min64(step, end - begin);
    }
    return 0;
}

static bool reserve_range(const struct file *file, int64_t begin, int64_t end) {
    return UNLOCKED(reserve_in_steps(file->fd, begin, end)) == 0;
}

static int reserve(const struct file *file, int64_t size) {
    if (reserve_range(file, 0, size)) return MPI_SUCCESS;
    /* Where the file system cannot reserve, the C library writes to each block, and first reads
     * those that exist. It cannot read a write-only file, whose holes therefore stay. */
    if (errno == EBADF) {
        int64_t old_size;
        TRY(storage_size(file, &old_size));
        if (reserve_range(file, old_size, size)) return MPI_SUCCESS;
    }
    return storage_error("reserve space for", file->name);
}

/* Before NFS 4.2 the C library writes a byte to each block, which under O_DIRECT would wait for the
 * server's disk every time. No other rank writes during this call, so a fresh cache is safe. */
static int reserve_through_cache(struct file *file, int64_t size) {
    if (UNLOCKED(nfs_invalidate(file->fd, &file->cached_version) ||
                 nfs_set_direct(file->fd, false)))
        return cache_error(file);
    int error = reserve(file, size);
    if (!error) error = storage_sync(file);
    int bypass_error = bypass_cache(file);
    return error ? error : bypass_error;
}

int storage_reserve(struct file *file, int64_t size) {
    file->unsynced = true;
    return file->nfs == NFS_DIRECT ? reserve_through_cache(file, size) : reserve(file, size);
}

int storage_sync(struct file *file) {
    /* A reader syncs because it expects a change, which a coarse clock at the server could hide. */
    if (file->nfs == NFS_UNCHANGED) return bypass_cache(file);
    if (file->mode & MPI_MODE_RDONLY) return MPI_SUCCESS;
    file->unsynced = false;
    /* A device with nothing to flush, such as /dev/null, gives EINVAL. */
    if (UNLOCKED(fdatasync(file->fd)) == 0 || errno == EINVAL) return MPI_SUCCESS;
    return storage_error("flush", file->name);
}

int storage_move(struct file *file, bool writing, int64_t at, char *bytes, int64_t size,
                 int64_t *moved) {
    for (*moved = 0; *moved < size;) {
        int64_t done = *moved;
        long count = UNLOCKED(writing ? pwrite(file->fd, bytes + done, size - done, at + done)
                                      : pread(file->fd, bytes + done, size - done, at + done));
        if (count == 0 && !writing) break;
        if (count == 0) errno = ENOSPC;
        if (count <= 0) return storage_error(writing ? "write to" : "read from", file->name);
        *moved += count;
        /* This comes after the write, because another thread may sync during it. */
        if (writing) file->unsynced = true;
    }
    return MPI_SUCCESS;
}

/* A sieved read into scattered memory needs two at once. The mutex guards them. */
static struct workspace spares[2];
static pthread_mutex_t spares_mutex = PTHREAD_MUTEX_INITIALIZER;

int workspace_take(struct workspace *space, int64_t size) {
    if (space->size >= size) return MPI_SUCCESS;
    workspace_return(space);
    pthread_mutex_lock(&spares_mutex);
    for (size_t i = 0; i < LENGTH_OF(spares) && !space->bytes; i++) {
        if (spares[i].size < size) continue;
        *space = spares[i];
        spares[i] = (struct workspace){0};
    }
    pthread_mutex_unlock(&spares_mutex);
    if (space->bytes) return MPI_SUCCESS;
    space->bytes = aligned_alloc(CACHE_LINE, round_up(size, CACHE_LINE));
    if (!space->bytes) return error_no_memory("a file's buffer, whose size is cb_buffer_size");
    space->size = size;
    return MPI_SUCCESS;
}

void workspace_return(struct workspace *space) {
    if (!space->bytes) return;
    pthread_mutex_lock(&spares_mutex);
    struct workspace *smaller = &spares[spares[1].size < spares[0].size];
    if (space->size > smaller->size) {
        free(smaller->bytes);
        *smaller = *space;
    } else {
        free(space->bytes);
    }
    pthread_mutex_unlock(&spares_mutex);
    *space = (struct workspace){0};
}

void workspace_trim(void) {
    for (size_t i = 0; i < LENGTH_OF(spares); i++) {
        free(spares[i].bytes);
        spares[i] = (struct workspace){0};
    }
}
