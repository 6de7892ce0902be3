/* The record of an open file, and the MPI calls on files.
 *
 * Every file is on channel 0, and these calls hold the whole process. What goes on between calls is
 * done by tasks, of `process_engine` or of io/worker.h; completion callbacks only schedule those.
 */
#pragma once

#include "datatype/datatype.h"
#include "io/nfs.h"
#include "io/striping.h"
#include "object/comm.h"
#include "object/info.h"
#include "request/request.h"

struct file_view {
    int64_t displacement;
    struct datatype *etype, *filetype; /* as the program gave them */
    struct datatype *tile;             /* the filetype as it lies in the file */
    int64_t unit;                      /* bytes of an etype in the file */
    const struct representation *representation;
};

enum hint_choice { CHOICE_AUTOMATIC, CHOICE_ENABLE, CHOICE_DISABLE };

/* All members hold the same values. */
struct file_hints {
    int64_t buffer_size, aggregator_count;
    int64_t aggregate_reads, aggregate_writes, sieve_reads; /* each an enum hint_choice */
    int64_t serve_in_background, sync_on_close;
    struct striping striping; /* `buffer_size` is a multiple of its unit, if it has one */
};

struct file {
    union {
        struct object object;
        struct scope scope;
    };
    struct comm *comm; /* private */
    char *name;
    char *delete_path; /* at rank 0, for MPI_MODE_DELETE_ON_CLOSE */
    int fd, mode;
    /* An access holds no lock while it moves data, so the two fields that it sets are atomic. */
    _Atomic enum nfs_access nfs;
    atomic_bool unsynced;              /* this rank has changed the file since it last synced */
    struct nfs_version cached_version; /* for NFS_UNCHANGED */
    bool atomic;
    struct file_hints hints;
    struct file_view view;
    int64_t position; /* the individual pointer, in bytes of the view */
    struct file_shared_state *shared;
    int *aggregators; /* every rank, in the order in which they are chosen */
    int host_count;
    struct list operations;   /* collective accesses, oldest first; only the oldest runs */
    struct list independents; /* nonblocking accesses that need no other rank */
    int split_flags;          /* the flags of the split collective that has begun, or 0 */
    struct request *split_request;
    struct list node; /* among the open files */
};

static inline struct team *file_team(const struct file *file) {
    return &file->comm->collectives;
}

int file_open(struct comm *comm, const char *name, int mode, const struct info *info,
              struct file **result);
int file_close(struct file **handle);
int file_delete(const char *name);
int file_set_size(struct file *file, int64_t size);
int file_preallocate(struct file *file, int64_t size);
int file_get_size(struct file *file, int64_t *size);
int file_sync(struct file *file);
int file_set_atomicity(struct file *file, bool atomic);
int file_set_info(struct file *file, const struct info *info);
int file_get_info(const struct file *file, struct info **info);

int file_set_view(struct file *file, int64_t displacement, struct datatype *etype,
                  struct datatype *filetype, const char *representation, const struct info *info);
int file_get_view(const struct file *file, int64_t *displacement, struct datatype **etype,
                  struct datatype **filetype, char *representation);
int file_get_type_extent(const struct file *file, struct datatype *type, int64_t *extent);
int file_get_byte_offset(const struct file *file, int64_t offset, int64_t *displacement);
int representation_register(const char *name, struct callback read, struct callback write,
                            struct callback extent);

int file_seek(struct file *file, int64_t offset, int whence);
int file_seek_shared(struct file *file, int64_t offset, int whence);
int file_get_position(const struct file *file, int64_t *offset);
int file_get_position_shared(struct file *file, int64_t *offset);

/* The thirty calls that move data differ in these bits. With neither IO_AT nor IO_SHARED a call
 * uses the individual pointer, and IO_SHARED | IO_ALL is an ordered one. */
enum access_flag { IO_READ = 1, IO_WRITE = 2, IO_AT = 4, IO_SHARED = 8, IO_ALL = 16 };

/* `offset` counts etypes, and matters only with IO_AT. */
int file_access(struct file *file, int flags, int64_t offset, struct buffer data,
                struct status *status);
int file_access_start(struct file *file, int flags, int64_t offset, struct buffer data,
                      struct request **request);
int file_access_begin(struct file *file, int flags, int64_t offset, struct buffer data);
int file_access_end(struct file *file, int flags, struct status *status);

/* Closes the files that the program did not. Local; call it before communicators and p2p end. */
void files_finalize(void);
