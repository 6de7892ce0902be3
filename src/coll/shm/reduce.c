/* The barrier, and the reductions of vectors that are small enough to travel whole. Each leader in
 * the tree (levels.h) reduces its children's operands where they published them. */
#include "coll/shm/small.h"
#include "coll/shm/task.h"

NOINLINE int shm_small_conclude(struct shm_group *shm, const char *in, char *out, int64_t size,
                                kernel *combine) {
    struct shm_round round = shm_current(shm, combine ? COLL_ALLREDUCE : COLL_BARRIER);
    const char **operand = shm->operands;
    int odd = NO_MEMBER;
    for (int member = 0; member < shm->size; member++) {
        const struct shm_slot *slot = shm_slot_of(shm, round, member);
        operand[member] = member == shm->rank ? in : slot->payload;
        if (member == shm->rank) continue;
        if (!shm_flag_is_set(slot, round.flag)) TRY(shm_await_flag(shm, member, slot, round.flag));
        if (unlikely(slot->total != size)) odd = member;
    }
    int error = MPI_SUCCESS;
    if (unlikely(odd != NO_MEMBER))
        error = shm_mismatch(shm, odd, shm_slot_of(shm, round, odd)->total, size);
    else if (combine)
        reduction_combine_small(combine, operand, shm->all_merges, shm->size, out, size);
    shm_finish(shm, round);
    return error;
}

/* Three or more members that disagreed on the number of parts could not get back in step, so they
 * take a cell at a time, and unless the tree is forced they need only one. A user's operation gets
 * a whole vector where it would with messages. */
static int64_t part_size(const struct shm_task *task, int64_t total) {
    enum { NEVER_CUT = 8 << 10 };
    const struct reduction *whole = &task->reduction;
    if (total <= NEVER_CUT) return NEVER_CUT;
    bool overlaps = task->shm->size == 2 && !whole->op->user.function;
    int64_t size = overlaps ? shm_part_size(task->shm, total) : SHM_CELL_SIZE;
    return size - size % whole->item;
}

/* Reduces the operands that shm_await_operands() has found. */
static ALWAYS_INLINE void combine_into(const struct shm_task *task, struct reduction part,
                                       const struct shm_operands *list, char *out) {
    part.out = out;
    if (shm_sizes_agree(task))
        reduction_combine(&part, task->shm->operands, list->merges, list->count);
}

/* A member waits only for its children. */
int shm_reduce_by_tree(struct shm_task *task) {
    struct shm_group *shm = task->shm;
    const struct shm_route *route = shm_route(shm, task->tree, task->call->root);
    int64_t total = task->total, step = part_size(task, total);
    do {
        struct shm_round round = shm_task_round(task);
        struct reduction part = reduction_part(task->reduction, shm_rounds_done(task) * step, step);
        TRY(shm_await_operands(task, round, &route->children, part.size, part.in));
        char *sum = part.out;
        if (route->parent != NO_MEMBER) TRY(shm_send_begin(shm, round, part.size, &sum));
        combine_into(task, part, &route->children, sum);
        if (route->parent != NO_MEMBER)
            TRY(shm_send(shm, round, shm_announced_total(task), &route->parent, 1));
        shm_finish_receiving(shm, round);
        /* The root of two skips the other's parts, however many, and so stays in step. */
        if (!shm_sizes_agree(task) && shm->size == 2)
            step = part_size(task, total = task->odd_size);
    } while (shm_rounds_done(task) * step < total);
    return MPI_SUCCESS;
}

/* The first round of an allreduce. The leaders at the top all read each other, which spares the
 * result a second trip across the widest boundary. */
static int reduce_to_the_top(struct shm_task *task, const struct shm_route *route,
                             struct reduction part) {
    struct shm_group *shm = task->shm;
    const struct shm_operands *top = &task->tree->top;
    struct shm_round round = shm_task_round(task);
    char *sum = shm_payload(shm, round, shm->rank, part.size);
    bool is_top = route->parent == NO_MEMBER;
    if (!shm_has_published(shm, round)) {
        TRY(shm_claim(shm, round, part.size));
        TRY(shm_await_operands(task, round, &route->children, part.size, part.in));
        combine_into(task, part, &route->children, sum);
        shm_publish(shm, round, shm_announced_total(task), is_top ? top->members : &route->parent,
                    is_top ? top->count : 1);
    }
    if (is_top) {
        TRY(shm_await_operands(task, round, top, part.size,
                               route->children.count > 1 ? sum : part.in));
        combine_into(task, part, top, part.out);
    }
    shm_finish(shm, round);
    return MPI_SUCCESS;
}

static int spread_from_the_top(struct shm_task *task, const struct shm_route *route,
                               struct reduction part) {
    struct shm_group *shm = task->shm;
    struct shm_round round = shm_task_round(task);
    const char *result = part.out;
    bool relays = route->children.count > 1;
    if (relays) TRY(shm_claim(shm, round, part.size));
    if (route->parent != NO_MEMBER)
        TRY(shm_await_payload(task, round, route->parent, part.size, &result));
    int64_t size = shm_sizes_agree(task) ? part.size : 0;
    if (relays) {
        if (size) reduction_copy(&part, shm_payload(shm, round, shm->rank, size), result, size);
        shm_publish(shm, round, shm_announced_total(task), route->children.members,
                    route->children.count);
    }
    if (size && result != part.out) reduction_copy(&part, part.out, result, size);
    shm_finish(shm, round);
    return MPI_SUCCESS;
}

int shm_allreduce_by_tree(struct shm_task *task) {
    struct shm_group *shm = task->shm;
    const struct shm_route *route = shm_route(shm, task->tree, NO_MEMBER);
    int64_t step = part_size(task, task->total), offset;
    bool has_two_rounds = task->tree->height > 1;
    do {
        offset = (shm_rounds_done(task) >> has_two_rounds) * step;
        struct reduction part = reduction_part(task->reduction, offset, step);
        if (!(shm_rounds_done(task) & has_two_rounds)) TRY(reduce_to_the_top(task, route, part));
        if (has_two_rounds) TRY(spread_from_the_top(task, route, part));
    } while (offset + step < task->total && shm_sizes_agree(task));
    shm_note_all_have_entered(task);
    return MPI_SUCCESS;
}

/* Lists up to `radix` members that lie `stride` apart, from `first` upwards. */
static void list_scan_readers(struct shm_group *shm, int first, int stride, int radix) {
    struct shm_operands *list = &shm->list;
    for (list->count = 0; list->count < radix && first < shm->size; first += stride)
        list->members[list->count++] = first;
}

/* Each step of recursive doubling joins a full power of two on the right to whatever there is on
 * the left. */
void shm_list_scan_operands(struct shm_group *shm, int last, int stride, int radix) {
    struct shm_operands *list = &shm->list;
    list->count = last < 0 ? 0 : (int)min64(last / stride + 1, radix);
    for (int i = 0; i < list->count; i++) {
        int from_right = list->count - 1 - i, merges = 0;
        while (!(from_right >> merges & 1) && from_right + (1 << merges) < list->count) merges++;
        list->members[i] = last - from_right * stride;
        list->merges[i] = (uint8_t)merges;
    }
}

/* Recursive doubling, with several of its steps in each round if the vector is small. After a round
 * a member's result covers `radix` times as many members as before. In the last round of an
 * exclusive scan, each member does the work of the one before it. */
int shm_scan(struct shm_task *task) {
    enum { FEW = 8 }; /* members, who read no more in one round than they would in several */
    struct shm_group *shm = task->shm;
    const struct reduction *whole = &task->reduction;
    int radix = shm->is_flat ? SHM_MEMBER_LIMIT : shm->radix, stride = 1;
    if (shm->size > FEW && whole->size * min64(radix, shm->size) > SHM_ALL_READ_ALL) radix = 2;
    for (int64_t i = 0; i < shm_rounds_done(task); i++) stride *= radix;
    for (; stride < shm->size; stride *= radix) {
        struct shm_round round = shm_task_round(task);
        int shift = task->call->kind == COLL_EXSCAN && stride * radix >= shm->size;
        const char *own = stride == 1 || shm->rank == 0 ? whole->in : whole->out;
        list_scan_readers(shm, shm->rank + shift, stride, radix);
        if (!shm_has_published(shm, round) && shm->list.count > !shift) {
            char *payload;
            TRY(shm_send_begin(shm, round, whole->size, &payload));
            reduction_copy(whole, payload, own, whole->size);
            TRY(shm_send(shm, round, shm_announced_total(task), shm->list.members,
                         shm->list.count));
        }
        shm_list_scan_operands(shm, shm->rank - shift, stride, radix);
        TRY(shm_await_operands(task, round, &shm->list, whole->size, own));
        if (task->result.count) combine_into(task, *whole, &shm->list, whole->out);
        shm_finish_receiving(shm, round);
    }
    return MPI_SUCCESS;
}
