/* Splitting a large communicator. Lists go up a tree, one for each color, with the ranks and keys
 * of a subtree's members. Rank 0 orders each list by its keys, and a subtree gets back only the
 * colors that it has. The lists are series, so a regular split sends a few words for each color.
 *
 *   up     color, ranks, keys; color, ranks, keys; ...
 *   down   context; ranks; ranks; ...                     in the order of the message that went up
 *
 * The new communicators have no member in common, so one context serves them all. */
#include "comm/build.h"

#include "base/map.h"
#include "boot/peer.h"
#include "coll/algorithms/tree.h"
#include "comm/byte_string.h"

#include <stdlib.h>

struct color_list {
    struct series ranks, keys;
};

struct tree_split {
    struct team *team;
    struct tree_position position;
    struct map lists; /* by color */
    /* For each child, the colors that it has sent. */
    struct byte_string asked[LENGTH_OF(((struct tree_position){0}).children)];
    struct byte_string message;
    uint64_t context;
};

static int add_members(struct tree_split *split, uint64_t color, const struct color_list *more) {
    if (more->ranks.count != more->keys.count || more->ranks.count > split->team->size)
        return error_malformed();
    struct color_list *list = map_get(&split->lists, color);
    if (!list && (!(list = calloc(1, sizeof *list)) || !map_put(&split->lists, color, list))) {
        free(list);
        return error_no_memory("splitting a communicator");
    }
    for (int i = 0; i < more->ranks.count; i++) {
        series_append(&list->ranks, series_at(&more->ranks, i));
        series_append(&list->keys, series_at(&more->keys, i));
    }
    return MPI_SUCCESS;
}

static int receive_lists(struct tree_split *split, int child) {
    struct byte_string *message = &split->message;
    TRY(byte_string_exchange(split->team, NULL, MPI_PROC_NULL, message,
                             split->position.children[child].rank));
    int error = MPI_SUCCESS;
    for (size_t offset = 0; offset < message->size && !error;) {
        struct color_list more = {0};
        uint64_t color;
        TRY(byte_string_take(message, &offset, &color, sizeof color));
        TRY(byte_string_append(&split->asked[child], &color, sizeof color));
        error = byte_string_take_series(message, &offset, &more.ranks);
        if (!error) error = byte_string_take_series(message, &offset, &more.keys);
        if (!error) error = add_members(split, color, &more);
        series_free(&more.ranks);
        series_free(&more.keys);
    }
    return error;
}

/* Sends this subtree's lists up, and replaces their ranks with the answer. */
static int ask_parent(struct tree_split *split) {
    struct byte_string *message = &split->message;
    const struct map *lists = &split->lists;
    message->size = 0;
    for (size_t i = 0; i < lists->capacity; i++) {
        const struct color_list *list = lists->slots[i].value;
        if (!list) continue;
        TRY(byte_string_append(message, &lists->slots[i].key, sizeof lists->slots[i].key));
        TRY(byte_string_put_series(message, &list->ranks));
        TRY(byte_string_put_series(message, &list->keys));
    }
    TRY(byte_string_exchange(split->team, message, split->position.parent, NULL, MPI_PROC_NULL));
    TRY(byte_string_exchange(split->team, NULL, MPI_PROC_NULL, message, split->position.parent));
    size_t offset = 0;
    TRY(byte_string_take(message, &offset, &split->context, sizeof split->context));
    map_for_each (struct color_list, list, lists) {
        series_free(&list->ranks);
        TRY(byte_string_take_series(message, &offset, &list->ranks));
    }
    return MPI_SUCCESS;
}

/* The ranks are in rising order, so a tie goes to the lower index. */
static int compare_by_key(const void *left, const void *right, void *keys) {
    int i = *(const int *)left, j = *(const int *)right;
    int a = series_at(keys, i), b = series_at(keys, j);
    return a != b ? (a > b) - (a < b) : i - j;
}

static int order_by_key(struct color_list *list) {
    if (list->ranks.has_failed || list->keys.has_failed)
        return error_no_memory("splitting a communicator");
    int count = list->ranks.count, in_order = 1;
    while (in_order < count &&
           series_at(&list->keys, in_order - 1) <= series_at(&list->keys, in_order))
        in_order++;
    if (in_order >= count) return MPI_SUCCESS;
    int *indices = malloc(count * sizeof *indices);
    if (!indices) return error_no_memory("splitting a communicator");
    for (int i = 0; i < count; i++) indices[i] = i;
    qsort_r(indices, count, sizeof *indices, compare_by_key, &list->keys);
    struct series ordered = {0};
    for (int i = 0; i < count; i++) series_append(&ordered, series_at(&list->ranks, indices[i]));
    free(indices);
    series_free(&list->ranks);
    list->ranks = ordered;
    return MPI_SUCCESS;
}

static int answer_child(struct tree_split *split, int child) {
    struct byte_string *message = &split->message;
    message->size = 0;
    TRY(byte_string_append(message, &split->context, sizeof split->context));
    const uint64_t *colors = (const uint64_t *)split->asked[child].bytes;
    for (size_t i = 0; i < split->asked[child].size / sizeof *colors; i++) {
        const struct color_list *list = map_get(&split->lists, colors[i]);
        TRY(byte_string_put_series(message, &list->ranks));
    }
    return byte_string_exchange(split->team, message, split->position.children[child].rank, NULL,
                                MPI_PROC_NULL);
}

/* The last child has the ranks just after this one, so the lists grow in the order of rank. */
static int go_up_and_down(struct tree_split *split) {
    for (int child = split->position.child_count - 1; child >= 0; child--)
        TRY(receive_lists(split, child));
    if (split->team->rank > 0) {
        TRY(ask_parent(split));
    } else {
        split->context = context_mint();
        map_for_each (struct color_list, list, &split->lists) TRY(order_by_key(list));
    }
    for (int child = 0; child < split->position.child_count; child++)
        TRY(answer_child(split, child));
    return MPI_SUCCESS;
}

static void tree_split_free(struct tree_split *split) {
    map_for_each (struct color_list, list, &split->lists) {
        series_free(&list->ranks);
        series_free(&list->keys);
        free(list);
    }
    map_clear(&split->lists);
    for (int child = 0; child < split->position.child_count; child++)
        free(split->asked[child].bytes);
    free(split->message.bytes);
}

int split_by_tree(struct team *team, int color, int key, bool by_host, struct group **made,
                  uint64_t *context) {
    struct tree_split split = {.team = team};
    tree_find_position(team->size, team->rank, 0, 2, &split.position);
    /* A host's id is random, so the colors of two hosts are as unlikely to meet as two jobs' ids.
     */
    uint64_t own_color = (by_host ? hash_mix(peer_host(boot.rank)) : 0) + (uint64_t)color;
    struct color_list own = {series_range(team->rank, 1, 1), series_range(key, 0, 1)};
    int error = color == MPI_UNDEFINED ? MPI_SUCCESS : add_members(&split, own_color, &own);
    if (!error) error = go_up_and_down(&split);
    const struct color_list none = {0};
    const struct color_list *list =
        color == MPI_UNDEFINED ? &none : map_get(&split.lists, own_color);
    if (!error && list->ranks.has_failed) error = error_no_memory("splitting a communicator");
    if (!error) error = comm_select_members(team->group, &list->ranks, made);
    *context = split.context;
    tree_split_free(&split);
    return error;
}
