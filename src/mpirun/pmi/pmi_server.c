/* A PMI server, in versions 1.1 and 2.0, for the ranks of this host.
 *
 * Each agent has a copy of the job's key-value space. What its ranks put is visible here at once,
 * and reaches the other hosts at the next barrier. Spawning and the name service are refused. */
#include "base/map.h"
#include "mpirun/pmi/pmi_wire.h"
#include "mpirun/pmi/service.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { VALUE_LIMIT = 1024 }; /* what Hydra announces, and clients have room for */

struct pmi_store {
    struct map entries; /* each a key and a value, with their final zeros, by the key's hash */
    struct bytes news;  /* the same pairs, of what has been put since the last barrier */
    int barrier_count;
};

struct pmi_client {
    struct control_link link;
    struct rank *rank;
    int version;
    bool is_in_barrier;
    char *awaited_key; /* of a node attribute, or NULL */
    char *thread;      /* the request's thrid, which the reply must repeat; or NULL */
};

/* Where the key is, or else the free place for it. */
static uint64_t place_of(const struct pmi_store *store, const char *key) {
    uint64_t place = hash_bytes(0, key, strlen(key));
    for (const char *entry; (entry = map_get(&store->entries, place)) && strcmp(entry, key) != 0;)
        place++;
    return place;
}

static void store_put(struct pmi_store *store, const char *key, const char *value) {
    uint64_t place = place_of(store, key);
    free(map_get(&store->entries, place));
    if (!map_put(&store->entries, place, text_format("%s%c%s", key, '\0', value))) allocated(NULL);
}

static const char *store_get(const struct pmi_store *store, const char *key) {
    const char *entry = map_get(&store->entries, place_of(store, key));
    return entry ? entry + strlen(entry) + 1 : NULL;
}

/* The shortest start of the ranks' hosts that gives them all when it is repeated. */
static int period_of(const struct rank_map *map) {
    int *border = allocate(map->size, sizeof *border); /* as in the Knuth-Morris-Pratt search */
    for (int i = 1, length = 0; i < map->size; border[i++] = length) {
        int host = rank_map_host(map, i);
        while (length && host != rank_map_host(map, length)) length = border[length - 1];
        length += host == rank_map_host(map, length);
    }
    int period = map->size - border[map->size - 1];
    free(border);
    return period;
}

/* Which ranks share a host, as blocks of (first host, hosts, ranks on each) that the client repeats
 * until all ranks are placed. If that is too long to give, MPICH compares host names instead. */
static void put_process_mapping(struct pmi_store *store, const struct job *job) {
    int size = period_of(&job->ordinals);
    if (size == 1) size = job->size;
    struct bytes text = {0};
    buffer_print(&text, "(vector");
    int first = 0, host_count = 0, width = 0;
    for (int rank = 0, run; rank < size; rank += run) {
        int host = rank_map_host(&job->ordinals, rank);
        for (run = 1; rank + run < size && rank_map_host(&job->ordinals, rank + run) == host;)
            run++;
        if (host_count && (run != width || host != first + host_count)) {
            buffer_print(&text, ",(%d,%d,%d)", first, host_count, width);
            host_count = 0;
        }
        if (host_count++ == 0) first = host;
        width = run;
    }
    buffer_print(&text, ",(%d,%d,%d))", first, host_count, width);
    if (text.size < VALUE_LIMIT) store_put(store, "PMI_process_mapping", text.data);
    buffer_free(&text);
}

static struct pmi_store *store_of(const struct pmi_client *client) {
    struct service *service = client->rank->share->service;
    if (service->pmi_store) return service->pmi_store;
    const struct job *job = service->share->job;
    service->pmi_store = allocate(1, sizeof *service->pmi_store);
    put_process_mapping(service->pmi_store, job);
    char *universe_size = text_format("%d", job->universe_size);
    store_put(service->pmi_store, "universeSize", universe_size);
    free(universe_size);
    return service->pmi_store;
}

void pmi_store_free(struct service *service) {
    struct pmi_store *store = service->pmi_store;
    if (!store) return;
    map_free_values(&store->entries);
    buffer_free(&store->news);
    free(store);
}

#define REPLY(client, name, status, ...)                                                           \
    send_reply(client,                                                                             \
               (struct pmi_field[]){                                                               \
                   {"cmd", name}, {"thrid", (client)->thread}, {"rc", status}, __VA_ARGS__, {0}})

static void send_reply(struct pmi_client *client, const struct pmi_field *fields) {
    struct bytes bytes = {0};
    pmi_put_reply(&bytes, client->version, fields);
    link_write(&client->link, bytes.data, bytes.size);
    buffer_free(&bytes);
}

struct number_text {
    char text[12];
};

static struct number_text decimal(int number) {
    struct number_text result;
    snprintf(result.text, sizeof result.text, "%d", number);
    return result;
}

typedef void command_handler(struct pmi_client *client, const struct pmi_request *request,
                             const char *reply);
#define COMMAND(name)                                                                              \
    static void name(struct pmi_client *client,                                                    \
                     __attribute__((unused)) const struct pmi_request *request,                    \
                     __attribute__((unused)) const char *reply)

COMMAND(init) {
    bool wants_2 = strcmp(pmi_field(request, "pmi_version"), "2") == 0;
    rank_note_join(client->rank, JOINED_BY_PMI);
    REPLY(client, reply, "0", {"pmi_version", wants_2 ? "2" : "1"},
          {"pmi_subversion", wants_2 ? "0" : "1"});
    client->version = wants_2 ? 2 : 1;
}

/* One reply serves all the requests that ask about the job, since a client takes what it needs. */
COMMAND(describe_job) {
    const struct rank *rank = client->rank;
    const struct job *job = rank->share->job;
    const char *name = rank->share->service->name;
    struct number_text number = decimal(rank->number), size = decimal(job->size),
                       universe = decimal(job->universe_size), limit = decimal(VALUE_LIMIT),
                       app = decimal(job_app_of(job, rank->number));
    if (client->version == 1)
        REPLY(client, reply, "0", {"kvsname_max", "256"}, {"keylen_max", "64"},
              {"vallen_max", limit.text}, {"size", universe.text}, {"appnum", app.text},
              {"kvsname", name});
    else
        REPLY(client, reply, "0", {"pmi-version", "2"}, {"pmi-subversion", "0"},
              {"rank", number.text}, {"size", size.text}, {"appnum", app.text},
              {"debugged", "FALSE"}, {"pmiverbose", "FALSE"}, {"jobid", name});
}

COMMAND(put) {
    struct pmi_store *store = store_of(client);
    const char *key = pmi_field(request, "key"), *value = pmi_field(request, "value");
    store_put(store, key, value);
    put_text(&store->news, key);
    put_text(&store->news, value);
    REPLY(client, reply, "0", {0});
}

static void send_value(struct pmi_client *client, const char *reply, const char *value) {
    if (client->version == 2)
        REPLY(client, reply, "0", {"found", value ? "TRUE" : "FALSE"}, {"value", value});
    else
        REPLY(client, reply, value ? "0" : "-1", {"msg", value ? "success" : "key_not_found"},
              {"value", value ? value : "unknown"});
}

COMMAND(get) {
    send_value(client, reply, store_get(store_of(client), pmi_field(request, "key")));
}

/* A node attribute is kept under a key with a prefix of its own, and never leaves this host. */
static char *node_key(const struct pmi_request *request) {
    return text_format("node attribute %s", pmi_field(request, "key"));
}

static void answer_if_known(struct pmi_client *client, bool may_wait) {
    const char *value = store_get(store_of(client), client->awaited_key);
    if (!value && may_wait) return;
    send_value(client, "info-getnodeattr-response", value);
    free(client->awaited_key);
    client->awaited_key = NULL;
}

COMMAND(get_node_attribute) {
    free(client->awaited_key);
    client->awaited_key = node_key(request);
    answer_if_known(client, strcasecmp(pmi_field(request, "wait"), "true") == 0);
}

COMMAND(put_node_attribute) {
    const struct share *share = client->rank->share;
    char *key = node_key(request);
    store_put(store_of(client), key, pmi_field(request, "value"));
    free(key);
    REPLY(client, reply, "0", {0});
    for (const struct rank *rank = share->ranks; rank < share->ranks + share->count; rank++)
        if (rank->pmi && rank->pmi->awaited_key) answer_if_known(rank->pmi, true);
}

static void leave_barrier(struct service *service, struct reader news, void *context) {
    struct pmi_store *store = context;
    while (news.size) {
        const char *key = take_text(&news);
        store_put(store, key, take_text(&news));
    }
    store->barrier_count = 0;
    for (int i = 0; i < service->share->count; i++) {
        struct pmi_client *client = service->share->ranks[i].pmi;
        if (!client) continue;
        client->is_in_barrier = false;
        REPLY(client, client->version == 1 ? "barrier_out" : "kvs-fence-response", "0", {0});
    }
}

COMMAND(enter_barrier) {
    struct share *share = client->rank->share;
    struct pmi_store *store = store_of(client);
    if (client->is_in_barrier) return;
    client->is_in_barrier = true;
    if (++store->barrier_count < share->count) return;
    fence_enter(share->service, "pmi", job_count_hosts(share->job, NULL, 0),
                (struct reader){store->news.data, store->news.size}, leave_barrier, store);
    buffer_free(&store->news);
}

/* A wrapper may run another program on the same socket, which starts in version 1 again. */
COMMAND(finalize) {
    rank_note_finalize(client->rank, JOINED_BY_PMI);
    REPLY(client, reply, "0", {0});
    client->version = 1;
}

COMMAND(abort_job) {
    int status = 1;
    text_to_number(pmi_field(request, "exitcode"), INT32_MIN, INT32_MAX, &status);
    service_abort(client->rank, status, pmi_field(request, "msg"));
}

COMMAND(refuse) {
    REPLY(client, reply, "-1",
          {client->version == 1 ? "msg" : "errmsg", "not_offered_by_this_mpirun"});
}

static const struct command_row {
    const char *name, *reply; /* version 2 has no name of its own for a reply */
    command_handler *handle;
} commands[] = {
    {"init", "response_to_init", init},
    {"get_maxes", "maxes", describe_job},
    {"get_universe_size", "universe_size", describe_job},
    {"get_appnum", "appnum", describe_job},
    {"get_my_kvsname", "my_kvsname", describe_job},
    {"put", "put_result", put},
    {"get", "get_result", get},
    {"barrier_in", "", enter_barrier},
    {"finalize", "finalize_ack", finalize},
    {"abort", "", abort_job},
    {"publish_name", "publish_result", refuse},
    {"unpublish_name", "unpublish_result", refuse},
    {"lookup_name", "lookup_result", refuse},
    {"fullinit", "", describe_job},
    {"job-getid", "", describe_job},
    {"kvs-put", "", put},
    {"kvs-get", "", get},
    {"info-getjobattr", "", get},
    {"info-putnodeattr", "", put_node_attribute},
    {"info-getnodeattr", "", get_node_attribute},
    {"kvs-fence", "", enter_barrier},
};

static void dispatch(struct pmi_client *client, const struct pmi_request *request) {
    /* In version 1, a request to spawn takes several lines, from mcmd=spawn to endcmd. */
    if (*pmi_field(request, "mcmd")) {
        rank_report(client->rank, JOB_FAILED, 1,
                    "tried to spawn, which mpirun offers only to programs that run on Sluice");
        link_close(&client->link);
        return;
    }
    const char *name = pmi_field(request, "cmd"), *thread = pmi_field(request, "thrid");
    free(client->thread);
    client->thread = *thread ? text_copy(thread) : NULL;
    struct command_row row = {name, "error", refuse};
    for (size_t i = 0; i < LENGTH_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0) row = commands[i];
    char *response = text_format("%s-response", name);
    row.handle(client, request, client->version == 1 ? row.reply : response);
    free(response);
}

static void on_bytes(struct control_link *link) {
    struct pmi_client *client = container_of(link, struct pmi_client, link);
    struct pmi_request request;
    enum pmi_parse outcome;
    while ((outcome = pmi_take_request(&link->input, client->version, &request)) == PMI_IS_WHOLE) {
        dispatch(client, &request);
        free(request.text);
    }
    if (outcome == PMI_IS_PARTIAL) return;
    rank_report(client->rank, JOB_FAILED, 1,
                "wrote something that is not PMI to the descriptor PMI_FD");
    link_close(link);
}

void pmi_serve(struct rank *rank, int fd) {
    struct pmi_client *client = rank->pmi = allocate(1, sizeof *client);
    *client = (struct pmi_client){{.receive_bytes = on_bytes}, rank, .version = 1};
    link_open(&client->link, fd, fd);
}

void pmi_drain(struct rank *rank) {
    if (rank->pmi) link_drain(&rank->pmi->link);
}

void pmi_close(struct rank *rank) {
    if (!rank->pmi) return;
    link_close(&rank->pmi->link);
    free(rank->pmi->awaited_key);
    free(rank->pmi->thread);
    free(rank->pmi);
    rank->pmi = NULL;
}
