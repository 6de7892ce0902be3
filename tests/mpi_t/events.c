/* MPI_T's events reach their callbacks in order, with their data, or are counted as dropped. */
#include "p2p/messages.h"

struct listener {
    MPI_T_event_registration registration;
    MPI_Count heard, dropped, last_time;
    int frees;
    bool leaves_at_once;
};

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data) {
    struct listener *listener = data;
    EXPECT(registration == listener->registration && safety == MPI_T_CB_REQUIRE_NONE);
    listener->frees++;
}

static void on_event(MPI_T_event_instance event, MPI_T_event_registration registration,
                     MPI_T_cb_safety safety, void *data) {
    struct listener *listener = data;
    MPI_Count values[3], tag, time;
    int source;
    EXPECT(registration == listener->registration && safety == MPI_T_CB_REQUIRE_NONE);
    EXPECT(!MPI_T_event_copy(event, values) && !MPI_T_event_read(event, 1, &tag));
    EXPECT(values[0] == 0 && values[1] == tag && values[2] == tag % 9);
    EXPECT(listener->dropped > 0 || tag == listener->heard);
    EXPECT(!MPI_T_event_get_timestamp(event, &time) && time >= listener->last_time);
    EXPECT(!MPI_T_event_get_source(event, &source) && source == 0);
    EXPECT_EQUAL(MPI_T_event_read(event, 3, &tag), MPI_T_ERR_INVALID_INDEX);
    listener->last_time = time;
    listener->heard++;
    if (listener->leaves_at_once) MPI_T_event_handle_free(registration, listener, on_free);
}

static void on_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                       MPI_T_cb_safety safety, void *data) {
    (void)registration, (void)source, (void)safety;
    ((struct listener *)data)->dropped += count;
}

static void start_listening(struct listener *listener, int index) {
    MPI_T_source_get_timestamp(0, &listener->last_time);
    EXPECT(!MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &listener->registration));
    MPI_T_event_register_callback(listener->registration, MPI_T_CB_REQUIRE_THREAD_SAFE,
                                  MPI_INFO_NULL, listener, on_event);
    MPI_T_event_set_dropped_handler(listener->registration, on_dropped);
    MPI_Info hints;
    int count = -1;
    EXPECT(!MPI_T_event_handle_get_info(listener->registration, &hints));
    EXPECT(!MPI_Info_get_nkeys(hints, &count) && count == 0 && !MPI_Info_free(&hints));
}

static void send_early(int count) {
    MPI_Request *requests = must_allocate(count, sizeof(MPI_Request));
    char *data = pattern_new(9, 0), in[9];
    for (int tag = 0; tag < count; tag++)
        MPI_Isend(data, tag % 9, MPI_BYTE, 0, tag, MPI_COMM_SELF, &requests[tag]);
    MPI_Probe(0, count - 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int tag = 0; tag < count; tag++)
        MPI_Recv(in, 9, MPI_BYTE, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    free(requests);
    free(data);
}

static void describes_itself(int index) {
    MPI_Datatype types[4] = {0};
    MPI_Aint displacements[4];
    MPI_T_enum names;
    MPI_Info info;
    char name[32];
    int count = 4, size = sizeof name;
    EXPECT(!MPI_T_event_get_info(index, NULL, NULL, NULL, types, displacements, &count, &names,
                                 &info, NULL, NULL, NULL));
    EXPECT(count == 3 && types[2] == MPI_COUNT && displacements[2] == 2 * sizeof(MPI_Count));
    EXPECT(!MPI_T_enum_get_item(names, 1, NULL, name, &size) && strcmp(name, "tag") == 0);
    MPI_Info_free(&info);
    EXPECT(!MPI_T_event_get_info(index, NULL, NULL, NULL, NULL, NULL, &count, NULL, NULL, NULL,
                                 NULL, NULL));

    EXPECT(!MPI_T_source_get_num(&count) && count == 1);
    MPI_T_source_order order;
    MPI_Count per_second;
    EXPECT(!MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, &order, &per_second, NULL, NULL));
    EXPECT(order == MPI_T_SOURCE_ORDERED && per_second == 1000000000);
}

int main(void) {
    int provided, index;
    test_begin_threads(MPI_THREAD_MULTIPLE);
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided);
    EXPECT_EQUAL(MPI_T_event_get_index("message_early", &index), MPI_SUCCESS);
    describes_itself(index);

    for (int count = 10; count <= 10000; count *= 1000) {
        struct listener steady = {0}, brief = {.leaves_at_once = true};
        start_listening(&brief, index);
        start_listening(&steady, index);
        send_early(count);
        EXPECT(!MPI_T_event_handle_free(steady.registration, &steady, on_free));
        send_early(3);
        EXPECT_EQUAL(steady.heard + steady.dropped, count);
        EXPECT(steady.heard >= 10 && steady.frees == 1 && brief.heard == 1 && brief.frees == 1);
        EXPECT_EQUAL(MPI_T_event_handle_free(brief.registration, NULL, NULL),
                     MPI_T_ERR_INVALID_HANDLE);
    }
    MPI_T_finalize();
    return test_end();
}
