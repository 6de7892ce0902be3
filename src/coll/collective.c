#include "coll/collective.h"

#include "coll/hosts.h"

/* A tag holds the collective's number, kind and form. So members that call collectives in different
 * orders match none of each other's messages, and the stall detector reports them. A persistent
 * collective keeps its tag for every start. Blocking collectives are numbered apart from the rest,
 * because other libraries let ranks order the two sorts differently, and programs do. */
enum { TAG_KIND_SHIFT = 25 };
_Static_assert(COLL_KIND_COUNT <= 1 << (TAG_FORM_SHIFT - TAG_KIND_SHIFT), "kinds fit their bits");

static struct subgroup whole_team(struct schedule *schedule, struct team *team,
                                  enum collective_kind kind, enum collective_form form) {
    uint32_t number = collective_take_number(team, form) % (1U << TAG_KIND_SHIFT);
    int tag = (int)(number | kind << TAG_KIND_SHIFT | form << TAG_FORM_SHIFT);
    return (struct subgroup){schedule, team, tag, team->rank, .size = team->remote->size};
}

static void emit(const struct subgroup *subgroup, const struct collective *call,
                 enum collective_form form) {
    if (!team_is_inter(subgroup->team)) {
        hosts_emit(subgroup, call);
        return;
    }
    struct comm *comm = container_of(subgroup->team, struct comm, collectives);
    struct subgroup local = whole_team(subgroup->schedule, &comm->local, call->kind, form);
    inter_emit(subgroup, &local, call);
}

/* A predefined operation works on elements, so with a derived datatype the collective runs on
 * arrays of them. Ranks then choose the same algorithm, however each lays its items out. */
static void emit_on_elements(const struct subgroup *subgroup, const struct collective *call,
                             enum collective_form form) {
    struct schedule *schedule = subgroup->schedule;
    const struct team *team = subgroup->team;
    struct buffer in = collective_source(call)->each;
    struct buffer out = call->out.each;
    struct datatype *element = out.type->element;
    int64_t scale = out.type->size / element->size;
    struct collective plain = *call;
    if (call->kind == COLL_REDUCE_SCATTER) {
        struct pieces pieces = collective_pieces(schedule, call, team->size);
        in = pieces.whole;
        out.count = piece_at(&pieces, team->rank).count;
    }
    if (call->out.varied) {
        int64_t *counts = schedule_allocate(schedule, team->size * (int64_t)sizeof *counts);
        for (int i = 0; counts && i < team->size; i++) counts[i] = call->out.counts[i] * scale;
        plain.out.counts = counts;
    }
    bool gives = collective_gives(team, call), gets = collective_gets(team, call);
    struct buffer operand = schedule_scratch(schedule, gives ? in.count * scale : 0, element);
    struct buffer result = schedule_scratch(schedule, gets ? out.count * scale : 0, element);
    if (schedule->broken) return;
    plain.in.each = buffer_slice(operand, 0, call->out.each.count * scale);
    plain.out.each = buffer_like(result, plain.in.each);
    if (gives) schedule_copy(schedule, operand, in);
    emit(subgroup, &plain, form);
    if (gets) schedule_copy(schedule, out, result);
}

void collective_emit(struct schedule *schedule, struct team *team, const struct collective *call,
                     enum collective_form form) {
    struct subgroup subgroup = whole_team(schedule, team, call->kind, form);
    schedule->is_broadcast = call->kind == COLL_BCAST;
    schedule->exact = schedule->is_broadcast || call->op;
    if (call->op && !call->op->user.function)
        schedule->memory = collective_source(call)->each.memory;
    if (collective_needs_elements(call))
        emit_on_elements(&subgroup, call, form);
    else
        emit(&subgroup, call, form);
}
