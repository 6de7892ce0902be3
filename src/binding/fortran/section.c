/* Both ways of using a section see it as a grid of equal items. */
#include "binding/fortran/section.h"

#include "datatype/layout.h"

struct grid {
    char *base;
    int64_t item_size, items;
    int rank;
    int64_t counts[MOST_DIMENSIONS + 1], steps[MOST_DIMENSIONS + 1]; /* the fastest first */
};

struct stage {
    struct stage *next;
    const struct array *array; /* valid during the call */
    struct grid grid;
    bool is_output;
    _Alignas(max_align_t) char copy[];
};

static int64_t length_of(const struct array *array, int dimension) {
    return array->dimensions[dimension].upper - array->dimensions[dimension].lower + 1;
}

static int64_t step_of(const struct array *array, int dimension) {
    return array->dimensions[dimension].stride *
           (array->span ? array->span : (ptrdiff_t)array->element_size);
}

static bool is_contiguous(const struct array *array) {
    bool contiguous = true;
    int64_t step = (int64_t)array->element_size;
    for (int i = 0; i < array->rank; i++) {
        int64_t length = length_of(array, i);
        if (length <= 0) return true; /* empty, or of assumed size */
        if (length > 1 && step_of(array, i) != step) contiguous = false;
        step *= length;
    }
    return contiguous || !step;
}

/* The program's own arrays come with lower bounds of one, and a temporary with zeros. */
static bool is_freed_too_soon(const struct sections *sections, const struct array *array) {
    if (!GFORTRAN_MARKS_TEMPORARIES || sections->use == USE_IN_CALL) return false;
    for (int i = 0; i < array->rank; i++)
        if (array->dimensions[i].lower != 0 || length_of(array, i) <= 0) return false;
    return array->rank > 0;
}

static bool is_usable_in_place(const struct sections *sections, const struct array *array) {
    return is_contiguous(array) && !is_freed_too_soon(sections, array);
}

/* `item_size` divides the size of an element. */
static struct grid grid_of(const struct array *array, int64_t item_size) {
    struct grid grid = {.base = array->base, .item_size = item_size, .rank = array->rank + 1};
    grid.items = grid.counts[0] = (int64_t)array->element_size / item_size;
    grid.steps[0] = item_size;
    for (int i = 0; i < array->rank; i++) {
        grid.counts[i + 1] = length_of(array, i);
        grid.steps[i + 1] = step_of(array, i);
        grid.items *= grid.counts[i + 1];
    }
    return grid;
}

static void refuse(struct sections *sections, int class, const char *sentence) {
    if (!sections->error) sections->error = sluice_fortran_fail(&sections->call, class, sentence);
}

static void *refuse_temporary(struct sections *sections) {
    refuse(
        sections, MPI_ERR_BUFFER,
        "gfortran passed a temporary copy of the buffer, as it does for p%x with an array p, and "
        "frees it before this operation ends; pass a plain array or a section of one, such as "
        "a(:)");
    return NULL;
}

void *section_contiguous(struct sections *sections, const struct array *array) {
    if (is_freed_too_soon(sections, array)) return refuse_temporary(sections);
    if (!is_contiguous(array))
        refuse(sections, MPI_ERR_BUFFER,
               "the buffer is an array section with gaps, which this call cannot use with these "
               "arguments; pass a contiguous array");
    return address_from_fortran(array->base);
}

static void stage_copy(struct stage *stage, bool back) {
    const struct grid *grid = &stage->grid;
    int64_t position[MOST_DIMENSIONS + 1] = {0};
    char *item = grid->base, *copy = stage->copy;
    copier *move = sluice_fortran_copier(item);
    for (int64_t done = 0; done < grid->items; done++, copy += grid->item_size) {
        move(back ? item : copy, back ? copy : item, grid->item_size);
        int i = 0;
        for (; i < grid->rank && ++position[i] == grid->counts[i]; i++) {
            item -= (position[i] - 1) * grid->steps[i];
            position[i] = 0;
        }
        if (i < grid->rank) item += grid->steps[i];
    }
}

void *section_staged(struct sections *sections, const struct array *array, bool is_output) {
    if (likely(is_usable_in_place(sections, array))) return address_from_fortran(array->base);
    if (is_freed_too_soon(sections, array) && (is_output || sections->use == USE_LATER))
        return refuse_temporary(sections);
    struct grid grid = grid_of(array, (int64_t)array->element_size);
    struct stage *stage = malloc(sizeof *stage + grid.items * grid.item_size);
    if (!stage) {
        refuse(sections, MPI_ERR_NO_MEM,
               "out of memory for a copy of an array section; give the job more memory");
        return NULL;
    }
    *stage = (struct stage){sections->stages, array, grid, is_output};
    sections->stages = stage;
    stage_copy(stage, false);
    return stage->copy;
}

static void watch_stages(void *stages, enum watch_event event) {
    for (struct stage *stage = stages, *next; stage; stage = next) {
        next = stage->next;
        if (event == WATCH_FREE)
            free(stage);
        else if (event == WATCH_START)
            stage_copy(stage, false);
        else if (stage->is_output)
            stage_copy(stage, true);
    }
}

/* The first `count` items of the grid: whole slices of the slowest dimension, then whole slices of
 * the next one within the slice that remains, and so on. */
static int make_type(const struct grid *grid, int64_t count, MPI_Datatype item,
                     MPI_Datatype *made) {
    MPI_Datatype slices[MOST_DIMENSIONS + 1] = {item}, parts[MOST_DIMENSIONS + 1];
    MPI_Count ones[MOST_DIMENSIONS + 1], offsets[MOST_DIMENSIONS + 1];
    int slice_count = 1, part_count = 0, code = MPI_SUCCESS;
    for (int i = 0; i + 1 < grid->rank && !code; i++) {
        code = PMPI_Type_create_hvector_c(grid->counts[i], 1, grid->steps[i], slices[i],
                                          &slices[i + 1]);
        slice_count += !code;
    }
    int64_t slice_items = grid->items, offset = 0;
    for (int i = grid->rank - 1; i >= 0 && count && !code; i--) {
        slice_items /= grid->counts[i];
        int64_t whole = count / slice_items;
        ones[part_count] = 1;
        offsets[part_count] = offset;
        code = PMPI_Type_create_hvector_c(whole, 1, grid->steps[i], slices[i], &parts[part_count]);
        part_count += !code;
        offset += whole * grid->steps[i];
        count %= slice_items;
    }
    if (!code) code = PMPI_Type_create_struct_c(part_count, ones, offsets, parts, made);
    if (!code) code = PMPI_Type_commit(made);
    while (part_count) PMPI_Type_free(&parts[--part_count]);
    while (slice_count > 1) PMPI_Type_free(&slices[--slice_count]);
    return code;
}

struct bounds {
    MPI_Aint extent, true_lb, true_extent;
};

static struct bounds bounds_of(struct sections *sections, MPI_Datatype type) {
    struct bounds bounds = {0};
    MPI_Aint lb;
    if (!sections->error) sections->error = PMPI_Type_get_extent(type, &lb, &bounds.extent);
    if (!sections->error)
        sections->error = PMPI_Type_get_true_extent(type, &bounds.true_lb, &bounds.true_extent);
    return bounds;
}

/* The items start `start` bytes into the array's elements in a row, and must lie within them. */
static void require_room(struct sections *sections, const struct array *array, int64_t count,
                         struct bounds bounds, wide_int start) {
    wide_int last = (wide_int)(count - 1) * bounds.extent, low = start + bounds.true_lb;
    if (bounds.true_extent == 0 ||
        (low + (last < 0 ? last : 0) >= 0 &&
         low + (last > 0 ? last : 0) + bounds.true_extent <= grid_of(array, 1).items))
        return;
    refuse(sections, MPI_ERR_COUNT,
           "a count or displacement reaches outside the array section; lower it, or pass more of "
           "the array");
}

void section_check(struct sections *sections, const struct array *array, MPI_Count count,
                   MPI_Datatype type, MPI_Aint displacement, bool in_bytes) {
    const struct stage *stage = sections->stages;
    while (stage && stage->array != array) stage = stage->next;
    if (!stage || count <= 0) return;
    struct bounds bounds = bounds_of(sections, type);
    require_room(sections, array, count, bounds,
                 (wide_int)displacement * (in_bytes ? 1 : bounds.extent));
}

void *section_typed(struct sections *sections, const struct array *array, bool is_output,
                    bool can_stage, MPI_Count *count, MPI_Datatype *type) {
    if (likely(is_usable_in_place(sections, array)) || *count <= 0)
        return address_from_fortran(array->base);
    struct bounds bounds = bounds_of(sections, *type);
    MPI_Aint extent = bounds.extent;
    bool tiles = extent > 0 && (MPI_Aint)array->element_size % extent == 0 && bounds.true_lb >= 0 &&
                 bounds.true_lb + bounds.true_extent <= extent && bounds.true_extent > 0 &&
                 !is_freed_too_soon(sections, array);
    if (!tiles && !can_stage) return section_contiguous(sections, array);
    require_room(sections, array, *count, bounds, 0);
    if (sections->error) return NULL;
    if (!tiles) return section_staged(sections, array, is_output);
    struct grid grid = grid_of(array, extent);
    sections->error = make_type(&grid, *count, *type, type);
    if (!sections->error) sections->types[sections->type_count++] = *type;
    *count = 1;
    return array->base;
}

int sections_release(struct sections *sections, int code, MPI_Request *request) {
    while (sections->type_count) PMPI_Type_free(&sections->types[--sections->type_count]);
    if (!sections->stages) return code;
    if (request && !code) return sluice_fortran_watch(request, watch_stages, sections->stages);
    if (!request) watch_stages(sections->stages, WATCH_COMPLETE);
    watch_stages(sections->stages, WATCH_FREE);
    return code;
}
