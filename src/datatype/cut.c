/* Cuts a range of bytes out of a layout. In general that is the end of one item, some whole items,
 * and the start of another. The cost follows from the layout's form, not from the number of runs in
 * the range. */
#include "datatype/recipe.h"

static int cut_loop(struct loop_list *list, const struct loop *loop, int64_t base, int64_t begin,
                    int64_t end);

/* Bytes `begin` to `end` of the one item at `base`. */
static int cut_item(struct loop_list *list, const struct sequence *body, int64_t base,
                    int64_t begin, int64_t end) {
    if (!body) return loop_list_add(list, loop_of_run(base + begin, end - begin));
    for (int64_t i = sequence_find(body, begin); sequence_start(body, i) < end; i++) {
        int64_t start = sequence_start(body, i);
        int64_t from = max64(begin - start, 0);
        int64_t to = min64(end - start, sequence_entry_size(body, i));
        TRY(body->loops ? cut_loop(list, &body->loops[i], base, from, to)
                        : cut_item(list, NULL, base + body->displacements[i], from, to));
    }
    return MPI_SUCCESS;
}

static int cut_loop(struct loop_list *list, const struct loop *loop, int64_t base, int64_t begin,
                    int64_t end) {
    while (begin < end) {
        int64_t item = begin / loop->size, skip = begin % loop->size;
        int64_t at = base + loop->displacement + item * loop->stride;
        int64_t whole = skip ? 0 : (end - begin) / loop->size;
        int64_t size = whole ? whole * loop->size : min64(loop->size - skip, end - begin);
        if (whole) {
            struct loop items = loop_share(loop);
            items.displacement = at;
            items.count = whole;
            TRY(loop_list_add(list, items));
        } else {
            TRY(cut_item(list, loop->body, at, skip, skip + size));
        }
        begin += size;
    }
    return MPI_SUCCESS;
}

int buffer_cut(const struct buffer *whole, int64_t offset, int64_t size, struct buffer *part) {
    struct datatype *type;
    TRY(datatype_allocate(&type));
    struct loop all = loop_share(&whole->type->layout);
    struct loop_list list = {0};
    int error = loop_repeat(&all, (intptr_t)whole->raw_address, whole->count, whole->type->extent);
    if (!error) error = cut_loop(&list, &all, 0, offset, offset + size);
    error = loop_list_finish(&list, error, &type->layout);
    loop_release(&all);
    if (error) {
        object_release(&type->object);
        return error;
    }
    int64_t end;
    loop_bounds(&type->layout, &type->lb, &end);
    type->extent = end - type->lb;
    type->committed = true;
    datatype_measure(type);
    *part = (struct buffer){NULL, 1, type, whole->memory};
    return MPI_SUCCESS;
}
