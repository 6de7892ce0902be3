/* Ranks stay together for as long as their stacks agree, so the tree's size follows the number of
 * places that ranks are in, and not the number of ranks:
 *
 *   ranks 0-63
 *     main at heat.c:80
 *     rank 0
 *       step at heat.c:42
 *     ranks 1-63
 *       step at heat.c:45
 *       MPI_Allreduce
 */
#include "mpirun/report/stack_tree.h"

#include <stdlib.h>
#include <string.h>

enum { RANGES_SHOWN = 8 };

struct stack_rest {
    const char *lines; /* those that are yet to be printed */
    int rank;
};

static int compare_next_lines(const struct stack_rest *a, const struct stack_rest *b) {
    return strncmp(a->lines, b->lines, strcspn(a->lines, "\n") + 1);
}

static int by_next_line_and_rank(const void *a, const void *b) {
    const struct stack_rest *one = a, *other = b;
    int order = compare_next_lines(one, other);
    return order ? order : one->rank - other->rank;
}

/* How many stacks go on as the first does. */
static int branch_size(const struct stack_rest *stacks, int count) {
    int size = 1;
    while (size < count && compare_next_lines(stacks, &stacks[size]) == 0) size++;
    return size;
}

static void print_ranks(struct bytes *out, const struct stack_rest *stacks, int count, int indent) {
    buffer_print(out, "%*srank%s ", indent, "", plural(count));
    int at = 0;
    for (int ranges = 0; at < count && ranges < RANGES_SHOWN; at++, ranges++) {
        int first = stacks[at].rank;
        while (at + 1 < count && stacks[at + 1].rank == stacks[at].rank + 1) at++;
        buffer_print(out, "%s%d", ranges ? "," : "", first);
        if (stacks[at].rank > first) buffer_print(out, "-%d", stacks[at].rank);
    }
    if (at < count) buffer_print(out, " and %d more", count - at);
    buffer_print(out, "\n");
}

static void print_branches(struct bytes *out, struct stack_rest *stacks, int count, int indent) {
    qsort(stacks, count, sizeof *stacks, by_next_line_and_rank);
    for (int size; count > 0; stacks += size, count -= size) {
        size = branch_size(stacks, count);
        if (!*stacks->lines) continue;
        print_ranks(out, stacks, size, indent);
        while (*stacks->lines && branch_size(stacks, size) == size) {
            int length = (int)strcspn(stacks->lines, "\n");
            buffer_print(out, "%*s%.*s\n", indent + 2, "", length, stacks->lines);
            length += stacks->lines[length] == '\n';
            for (int i = 0; i < size; i++) stacks[i].lines += length;
        }
        print_branches(out, stacks, size, indent + 2);
    }
}

void stack_tree_print(struct bytes *out, const char *const *stacks, int rank_count) {
    struct stack_rest *rests = allocate(rank_count, sizeof *rests);
    for (int rank = 0; rank < rank_count; rank++)
        rests[rank] = (struct stack_rest){stacks[rank], rank};
    print_branches(out, rests, rank_count, 2);
    free(rests);
}
