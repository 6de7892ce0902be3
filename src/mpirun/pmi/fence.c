/* A fence is an allgather among agents. Each sends its part to the head, which repeats it to all,
 * and each counts the parts as they come. The head keeps nothing. Since every agent hears the parts
 * in the head's order, those of one fence all come before any of the next that has the same name.
 *
 * JOB_FENCE has the number of hosts as its value, and the name and the bytes as its payload. */
#include "mpirun/pmi/service.h"

#include <stdlib.h>

struct fence {
    struct list node;
    char *name;
    int part_count;
    struct bytes data;
    fence_handler *done; /* NULL if this host has not entered */
    void *context;
};

static struct fence *fence_named(struct service *service, const char *name) {
    list_for_each_item (struct fence, fence, &service->fences)
        if (strcmp(fence->name, name) == 0) return fence;
    struct fence *fence = allocate(1, sizeof *fence);
    fence->name = text_copy(name);
    list_append(&service->fences, &fence->node);
    return fence;
}

static void fence_free(struct fence *fence) {
    buffer_free(&fence->data);
    free(fence->name);
    free(fence);
}

void fence_enter(struct service *service, const char *name, int host_count, struct reader data,
                 fence_handler *done, void *context) {
    struct fence *fence = fence_named(service, name);
    fence->done = done;
    fence->context = context;
    struct bytes payload = {0};
    put_text(&payload, name);
    buffer_add(&payload, data.data, data.size);
    send_up((struct control_message){.type = JOB_FENCE,
                                     .job = service->share->job->number,
                                     .value = host_count},
            payload.data, payload.size);
    buffer_free(&payload);
}

void fence_receive(struct share *share, const struct control_message *message,
                   struct reader payload) {
    if (!share->service) return;
    struct fence *fence = fence_named(share->service, take_text(&payload));
    buffer_add(&fence->data, payload.data, payload.size);
    if (++fence->part_count < message->value) return;
    list_remove(&fence->node);
    if (fence->done)
        fence->done(share->service, (struct reader){fence->data.data, fence->data.size},
                    fence->context);
    fence_free(fence);
}

void fences_free(struct service *service) {
    list_for_each_item (struct fence, fence, &service->fences) fence_free(fence);
}

int job_count_hosts(const struct job *job, const int *ranks, int rank_count) {
    if (!ranks) return rank_map_host_limit(&job->ordinals);
    bool *is_counted = allocate(HOST_LIMIT + 1, sizeof *is_counted);
    int count = 0;
    for (int i = 0; i < rank_count; i++) {
        int host = rank_map_host(&job->map, ranks[i]);
        count += !is_counted[host];
        is_counted[host] = true;
    }
    free(is_counted);
    return count;
}
