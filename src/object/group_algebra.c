/* The MPI calls that compare groups, and make new ones from old. */
#include "object/group.h"

#include "base/tolerate.h"

#include <stdlib.h>

static bool have_same_order(const struct group *first, const struct group *second) {
    for (int rank = 0; first != second && rank < first->size; rank++)
        if (group_peer(first, rank) != group_peer(second, rank)) return false;
    return true;
}

int group_compare(struct group *first, struct group *second, int *result) {
    if (first->size != second->size)
        *result = MPI_UNEQUAL;
    else if (have_same_order(first, second))
        *result = MPI_IDENT;
    else
        *result = group_overlap(first, second) == first->size ? MPI_SIMILAR : MPI_UNEQUAL;
    return MPI_SUCCESS;
}

static int check_rank(const struct group *group, int rank, const char *array, int at) {
    if (rank >= 0 && rank < group->size) return MPI_SUCCESS;
    return error_raise(MPI_ERR_RANK, "%s[%d] names rank %d, but the group has %d members", array,
                       at, rank, group->size);
}

static int check_count(int count) {
    if (count >= 0) return MPI_SUCCESS;
    return error_raise(MPI_ERR_ARG, "n is %d, but must not be negative", count);
}

int group_translate_ranks(struct group *from, int count, const int *ranks, struct group *to,
                          int *translated) {
    TRY(check_count(count));
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL) TRY(check_rank(from, ranks[i], "ranks1", i));
    for (int i = 0; i < count; i++)
        translated[i] = ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL
                                                  : group_rank_of(to, group_peer(from, ranks[i]));
    return MPI_SUCCESS;
}

/* Makes a group whose one reference goes to the program. */
static int give(struct series *peers, struct session *session, struct group **made) {
    TRY(group_make(peers, session, made));
    (*made)->handles++;
    return MPI_SUCCESS;
}

/* A group of the members of `start`, and then those of `from` that are in `filter`, or those that
 * are not. */
static int combine(const struct group *start, const struct group *from, struct group *filter,
                   bool inside, struct group **made) {
    if (from->size && filter->size && from->session != filter->session)
        return error_raise(MPI_ERR_GROUP, "the groups come from different sessions, or one from "
                                          "the world model; derive both from the same one");
    struct series peers = {0};
    for (int rank = 0; rank < start->size; rank++) series_append(&peers, group_peer(start, rank));
    for (int rank = 0; rank < from->size; rank++) {
        int peer = group_peer(from, rank);
        if ((group_rank_of(filter, peer) != MPI_UNDEFINED) == inside) series_append(&peers, peer);
    }
    return give(&peers, from->size ? from->session : filter->session, made);
}

int group_union(struct group *first, struct group *second, struct group **made) {
    return combine(first, second, first, false, made);
}

int group_intersection(struct group *first, struct group *second, struct group **made) {
    return combine(&group_empty, first, second, true, made);
}

int group_difference(struct group *first, struct group *second, struct group **made) {
    return combine(&group_empty, first, second, false, made);
}

/* Distinct ranks of a group that the program lists, to include them or to exclude them. */
struct selection {
    const struct group *group;
    bool includes;
    uint8_t *chosen;     /* a bit for each rank of the group */
    struct series peers; /* of the new group */
};

static bool is_chosen(const struct selection *selection, int rank) {
    return rank >= 0 && rank < selection->group->size &&
           selection->chosen[rank / 8] >> rank % 8 & 1;
}

static int select_rank(struct selection *selection, int rank, const char *array, int at) {
    TRY(check_rank(selection->group, rank, array, at));
    if (is_chosen(selection, rank))
        return error_raise(MPI_ERR_RANK, "%s[%d] names rank %d a second time", array, at, rank);
    selection->chosen[rank / 8] |= 1U << rank % 8;
    if (selection->includes) series_append(&selection->peers, group_peer(selection->group, rank));
    return MPI_SUCCESS;
}

static int select_range(struct selection *selection, const int range[3], int at) {
    int first = range[0], last = range[1], stride = range[2];
    TRY(check_rank(selection->group, first, "ranges", at));
    if (stride == 0 || (stride > 0 ? last < first : last > first))
        return error_raise(MPI_ERR_ARG, "ranges[%d] never gets from %d to %d in steps of %d", at,
                           first, last, stride);
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
        TRY(select_rank(selection, (int)rank, "ranges", at));
    return MPI_SUCCESS;
}

/* Takes `count` of either `ranks` or `ranges`. */
static int subset(const struct group *group, int count, const int *ranks, int ranges[][3],
                  bool include, struct group **made) {
    TRY(check_count(count));
    if (count > 0 && !ranks && !ranges) return error_raise(MPI_ERR_ARG, "the array is NULL");
    struct selection selection = {group, include, .chosen = calloc((size_t)group->size / 8 + 1, 1)};
    if (!selection.chosen) return error_no_memory("a group");
    int error = MPI_SUCCESS;
    for (int i = 0; i < count && !error; i++) {
        if (!ranks)
            error = select_range(&selection, ranges[i], i);
        else if (!include && is_chosen(&selection, ranks[i]))
            tolerate("a rank is excluded from the group twice");
        else
            error = select_rank(&selection, ranks[i], "ranks", i);
    }
    for (int rank = 0; !error && !include && rank < group->size; rank++)
        if (!is_chosen(&selection, rank)) series_append(&selection.peers, group_peer(group, rank));
    free(selection.chosen);
    if (error) series_free(&selection.peers);
    return error ? error : give(&selection.peers, group->session, made);
}

int group_incl(struct group *group, int count, const int *ranks, struct group **made) {
    return subset(group, count, ranks, NULL, true, made);
}

int group_excl(struct group *group, int count, const int *ranks, struct group **made) {
    return subset(group, count, ranks, NULL, false, made);
}

int group_range_incl(struct group *group, int count, int ranges[][3], struct group **made) {
    return subset(group, count, NULL, ranges, true, made);
}

int group_range_excl(struct group *group, int count, int ranges[][3], struct group **made) {
    return subset(group, count, NULL, ranges, false, made);
}
