/* Handles that the program never frees. Info objects and error handlers may outlive MPI_Finalize,
 * and are left out. */
#include "base/report.h"
#include "check/checker.h"

struct object_record {
    const struct call_site *caller; /* that gave the latest handle */
    enum object_kind kind;
    int64_t handles; /* a group or datatype may be handed out several times */
};

static const struct {
    const char *problem, *remedy;
} LEAKS[OBJECT_WINDOW + 1] = {
    [OBJECT_COMM] = {"a communicator is never freed", "Free it with MPI_Comm_free."},
    [OBJECT_DATATYPE] = {"a datatype is never freed", "Free it with MPI_Type_free."},
    [OBJECT_FILE] = {"a file is never closed", "Close it with MPI_File_close."},
    [OBJECT_GROUP] = {"a group is never freed", "Free it with MPI_Group_free."},
    [OBJECT_OP] = {"an operation is never freed", "Free it with MPI_Op_free."},
    [OBJECT_WINDOW] = {"a window is never freed", "Free it with MPI_Win_free."},
};

static struct map records; /* by object */

static bool frees_handle(enum mpi_function function) {
    return function == FUNCTION_Comm_free || function == FUNCTION_Comm_disconnect ||
           function == FUNCTION_Type_free || function == FUNCTION_File_close ||
           function == FUNCTION_Group_free || function == FUNCTION_Op_free ||
           function == FUNCTION_Win_free;
}

static struct object *output_at(const struct observed_call *call, int index) {
    struct object *const *handle = call->arguments[index].pointer;
    return handle ? *handle : NULL;
}

void objects_before(const struct observed_call *call) {
    if (!frees_handle(call->function)) return;
    struct object *object = output_at(call, 0);
    if (object && object->kind == OBJECT_COMM && !object->is_predefined)
        comm_record_drop((struct comm *)object);
    struct object_record *record = map_get(&records, (uintptr_t)object);
    if (!record || --record->handles > 0) return;
    map_remove(&records, (uintptr_t)object);
    tracking_free(record, sizeof *record);
}

static void add_handle(const struct object *object) {
    if (!object || object->is_predefined ||
        (object->kind == OBJECT_DATATYPE && ((const struct datatype *)object)->predefined))
        return;
    struct object_record *record = map_get(&records, (uintptr_t)object);
    if (!record && !(record = tracking_allocate(sizeof *record))) return;
    *record = (struct object_record){caller_current(), object->kind, record->handles + 1};
    if (!map_put(&records, (uintptr_t)object, record)) report_no_memory("the checker");
}

void objects_after(const struct observed_call *call) {
    if (frees_handle(call->function) || call->function == FUNCTION_Comm_get_parent) return;
    for (int i = 0; i < call->argument_count; i++) {
        const struct call_parameter *parameter = &call->parameters[i];
        if (parameter->is_output && !parameter->is_array && LEAKS[parameter->object_kind].problem)
            add_handle(output_at(call, i));
    }
}

void objects_report_leaks(void) {
    map_for_each (const struct object_record, record, &records)
        finding_report(MISTAKE_LEAK, LEAKS[record->kind].problem,
                       side_of(record->caller, "makes it"), NO_SIDE, LEAKS[record->kind].remedy);
}

void object_records_finalize(void) {
    map_for_each (struct object_record, record, &records) tracking_free(record, sizeof *record);
    map_clear(&records);
}
