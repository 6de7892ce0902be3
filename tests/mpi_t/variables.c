/* MPI_T's control and performance variables and categories, before, during and after MPI. */
#include "p2p/messages.h"

enum { NAME_SIZE = 128, MEMBER_LIMIT = 1024 };

static MPI_T_cvar_handle open_cvar(const char *name, MPI_Datatype expected, MPI_T_enum *items) {
    int index, count;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    EXPECT_EQUAL(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, items, NULL, NULL, NULL, NULL);
    EXPECT_EQUAL(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    EXPECT(type == expected && (count == 1) == (type != MPI_CHAR));
    return handle;
}

static void names_lead_back_to_their_index(void) {
    int count, found, class, size;
    char name[NAME_SIZE];
    MPI_T_cvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        size = sizeof name;
        MPI_T_cvar_get_info(i, name, &size, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
        EXPECT(MPI_T_cvar_get_index(name, &found) == MPI_SUCCESS && found == i);
        EXPECT_EQUAL(size, strlen(name) + 1);
    }
    EXPECT_EQUAL(MPI_T_cvar_get_info(count, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
                 MPI_T_ERR_INVALID_INDEX);
    MPI_T_pvar_get_num(&count);
    for (int i = 0; i < count; i++) {
        size = sizeof name;
        MPI_T_pvar_get_info(i, name, &size, NULL, &class, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                            NULL);
        EXPECT(MPI_T_pvar_get_index(name, class, &found) == MPI_SUCCESS && found == i);
    }
    EXPECT_EQUAL(MPI_T_cvar_get_index("colour", &found), MPI_T_ERR_INVALID_NAME);
    size = 4;
    MPI_T_category_get_info(0, name, &size, NULL, NULL, NULL, NULL, NULL);
    EXPECT(MPI_T_category_get_index("Sluice", &found) == MPI_SUCCESS && found == 0);
    EXPECT_EQUAL(MPI_T_category_get_index("colour", &found), MPI_T_ERR_INVALID_NAME);
    EXPECT(strcmp(name, "Slu") == 0 && size == sizeof "Sluice");
}

static void each_is_in_one_category(int (*count_all)(int *), int (*list)(int, int, int[]),
                                    int homeless) {
    int categories, count, homes[MEMBER_LIMIT] = {0};
    MPI_T_category_get_num(&categories);
    count_all(&count);
    for (int category = 0; category < categories; category++) {
        int members[MEMBER_LIMIT];
        memset(members, -1, sizeof members);
        EXPECT_EQUAL(list(category, MEMBER_LIMIT, members), MPI_SUCCESS);
        for (int i = 0; members[i] >= 0; i++) homes[members[i]]++;
    }
    EXPECT(count > homeless);
    for (int i = 0; i < count; i++) EXPECT_EQUAL(homes[i], i >= homeless);
}

static void write_a_choice_and_a_text(void) {
    MPI_T_enum items;
    MPI_T_cvar_handle handle = open_cvar("btl_sm_single_copy_mechanism", MPI_INT, &items);
    char name[NAME_SIZE], text[1024];
    int count, value, read = -1, size = sizeof name;
    MPI_T_enum_get_info(items, &count, NULL, NULL);
    MPI_T_enum_get_item(items, count - 1, &value, name, &size);
    EXPECT(count == 3 && strcmp(name, "none") == 0);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, &count), MPI_T_ERR_INVALID);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, &value), MPI_SUCCESS);
    EXPECT(MPI_T_cvar_read(handle, &read) == MPI_SUCCESS && read == value);
    EXPECT(MPI_T_cvar_handle_free(&handle) == MPI_SUCCESS && handle == MPI_T_CVAR_HANDLE_NULL);

    handle = open_cvar("btl", MPI_CHAR, NULL);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, "pigeon"), MPI_T_ERR_INVALID);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, "self,vader"), MPI_SUCCESS);
    EXPECT(MPI_T_cvar_read(handle, text) == MPI_SUCCESS && strcmp(text, "self,vader") == 0);
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle open_pvar(const char *name, int class) {
    int index, count;
    MPI_T_pvar_handle handle;
    EXPECT_EQUAL(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle) {
    unsigned long long value;
    EXPECT_EQUAL(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

static void transfer_large(int count) {
    for (int i = 0; i < count; i++)
        (world_rank ? receive_pattern : send_pattern)(LARGE, 1 - world_rank, 1, MPI_COMM_WORLD);
}

/* The parameter written before MPI_Init rules out the direct copy. */
static void counters_run_for_each_handle(void) {
    MPI_T_pvar_handle early = open_pvar("sm_pipelined_transfers", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle late = open_pvar("sm_pipelined_transfers", MPI_T_PVAR_CLASS_COUNTER);
    unsigned long long value = 100;
    MPI_T_pvar_start(session, early);
    transfer_large(2);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    transfer_large(3);
    MPI_T_pvar_stop(session, late);
    transfer_large(1);
    EXPECT_EQUAL(value_of(early), 6 * world_rank);
    EXPECT_EQUAL(value_of(late), 3 * world_rank);
    MPI_T_pvar_write(session, early, &value);
    transfer_large(1);
    MPI_T_pvar_readreset(session, early, &value);
    EXPECT(value == 100U + world_rank && value_of(early) == 0);
    EXPECT(MPI_T_pvar_handle_free(session, &late) == MPI_SUCCESS && late == MPI_T_PVAR_HANDLE_NULL);
    EXPECT_EQUAL(MPI_T_pvar_start(session, late), MPI_T_ERR_INVALID_HANDLE);
}

static void pools_show_early_messages(void) {
    MPI_T_pvar_handle level = open_pvar("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle peak = open_pvar("unexpected_messages", MPI_T_PVAR_CLASS_HIGHWATERMARK);
    char data[1000] = {0};
    MPI_Request request;
    MPI_Isend(data, sizeof data, MPI_BYTE, 0, 2, MPI_COMM_SELF, &request);
    MPI_Probe(0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    EXPECT(value_of(level) >= sizeof data && value_of(peak) >= value_of(level));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Recv(data, sizeof data, MPI_BYTE, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    EXPECT(value_of(level) < sizeof data && value_of(peak) >= sizeof data);
    EXPECT_EQUAL(MPI_T_pvar_stop(session, level), MPI_T_ERR_PVAR_NO_STARTSTOP);
    EXPECT_EQUAL(MPI_T_pvar_reset(session, peak), MPI_T_ERR_PVAR_NO_WRITE);
}

int main(void) {
    int provided, count;
    unsigned long long limit = 3 << 20;
    EXPECT_EQUAL(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    for (int i = 0; i < 2; i++) MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided);
    EXPECT(provided == MPI_THREAD_MULTIPLE && MPI_T_finalize() == MPI_SUCCESS);
    names_lead_back_to_their_index();
    each_is_in_one_category(MPI_T_cvar_get_num, MPI_T_category_get_cvars, 0);
    each_is_in_one_category(MPI_T_pvar_get_num, MPI_T_category_get_pvars, 0);
    each_is_in_one_category(MPI_T_event_get_num, MPI_T_category_get_events, 0);
    each_is_in_one_category(MPI_T_category_get_num, MPI_T_category_get_categories, 1);
    write_a_choice_and_a_text();
    MPI_T_cvar_handle handle = open_cvar("pml_unexpected_limit", MPI_UNSIGNED_LONG_LONG, NULL);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, &limit), MPI_SUCCESS);

    test_begin();
    EXPECT_EQUAL(MPI_T_cvar_write(handle, &limit), MPI_T_ERR_CVAR_SET_NOT_NOW);
    MPI_T_pvar_session_create(&session);
    pools_show_early_messages();
    counters_run_for_each_handle();
    EXPECT(MPI_T_pvar_session_free(&session) == MPI_SUCCESS && session == MPI_T_PVAR_SESSION_NULL);
    EXPECT_EQUAL(MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES), MPI_T_ERR_INVALID_SESSION);
    test_end();

    limit = 0;
    EXPECT(MPI_T_cvar_read(handle, &limit) == MPI_SUCCESS && limit == 3 << 20);
    EXPECT_EQUAL(MPI_T_finalize(), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
