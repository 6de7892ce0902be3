/* A rank is nearest to a GPU that hangs on its own CPUs, and next to one on the same socket. Among
 * equally near ones it takes the one with the fewest ranks. The nearest pairs are made first, so
 * that a rank with no GPU of its own does not take that of its neighbour.
 *
 * CUDA numbers only the GPUs that a process may open, so under a scheduler's cgroup its 0 may be
 * the host's third. The list here is made in the same way, without loading the driver's library. */
#include "mpirun/placement/gpus.h"

#include "base/words.h"
#include "mpirun/wire/tree.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DRIVER_FOLDER "/proc/driver/nvidia/gpus"

enum gpu_distance { AT_OWN_CPUS, ON_SAME_SOCKET, ON_SAME_HOST };

struct host_gpu {
    struct pci_device device;
    char uuid[64];
};

struct gpu_choice {
    struct host_gpu *gpus; /* in the order of their addresses */
    int count;
    struct parts sockets;
    const struct strings *taken; /* for each rank, or "" */
};

/* Reads the GPU's name, and is false if the driver does not offer it to this process. */
static bool ask_driver(struct host_gpu *gpu) {
    if (!topology_is_real() || access(DRIVER_FOLDER, F_OK) != 0) return true;
    char *path = text_format(DRIVER_FOLDER "/%s/information", gpu->device.address), line[256];
    FILE *file = fopen(path, "re");
    free(path);
    if (!file) return false;
    char minor[8] = "";
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "GPU UUID: %63s", gpu->uuid) != 1)
            sscanf(line, "Device Minor: %7[0-9]", minor);
    fclose(file);
    /* This obeys the cgroup as open() does, but does not wake the GPU. A device that is missing may
     * yet be made by the first program that uses CUDA. */
    snprintf(line, sizeof line, "/dev/nvidia%s", minor);
    return access(line, R_OK | W_OK) == 0 ||
           (errno == ENOENT && access("/dev/nvidiactl", F_OK) != 0);
}

static void list_gpus(struct gpu_choice *choice) {
    int count;
    struct pci_device *devices = topology_nvidia_gpus(&count);
    choice->gpus = allocate(count, sizeof *choice->gpus);
    for (int i = 0; i < count; i++) {
        choice->gpus[choice->count] = (struct host_gpu){.device = devices[i]};
        choice->count += ask_driver(&choice->gpus[choice->count]);
    }
    free(devices);
}

/* `name` is a number or the start of a UUID. The place of any other, such as a MIG instance, is not
 * known, and all of those are equally near. */
static enum gpu_distance distance_to(const struct gpu_choice *choice, const char *name,
                                     const cpu_set_t *cpus) {
    int index = 0;
    if (!text_to_number(name, 0, INT32_MAX, &index))
        while (index < choice->count && !text_starts_with(choice->gpus[index].uuid, name)) index++;
    if (index >= choice->count) return ON_SAME_HOST;
    const cpu_set_t *near = &choice->gpus[index].device.cpus;
    if (cpus_overlap(cpus, near)) return AT_OWN_CPUS;
    for (int i = 0; i < choice->sockets.count; i++)
        if (cpus_overlap(&choice->sockets.sets[i], cpus) &&
            cpus_overlap(&choice->sockets.sets[i], near))
            return ON_SAME_SOCKET;
    return ON_SAME_HOST;
}

/* As for CUDA, a list ends at a negative number or a word that names nothing. */
static void list_allowed(const struct gpu_choice *choice, const char *list, struct strings *names) {
    char name[100];
    for (int i = 0; !list && i < choice->count; i++) strings_print(names, "%d", i);
    for (struct word word; list && word_next(&list, ", ", &word);) {
        snprintf(name, sizeof name, "%.*s", word.length, word.start);
        if (!text_to_number(name, 0, INT32_MAX, &(int){0}) && !text_starts_with(name, "GPU-") &&
            !text_starts_with(name, "MIG-"))
            break;
        strings_add(names, name);
    }
}

/* The least used of the allowed GPUs within that distance, malloc'ed, or NULL. */
static char *choose_one(const struct gpu_choice *choice, const char *list, const cpu_set_t *cpus,
                        enum gpu_distance limit) {
    struct strings names = {0};
    list_allowed(choice, list, &names);
    int best = -1, least = INT32_MAX;
    for (int i = 0; i < names.count; i++) {
        int load = 0;
        for (int rank = 0; rank < choice->taken->count; rank++)
            load += strcmp(choice->taken->items[rank], names.items[i]) == 0;
        if (load >= least || distance_to(choice, names.items[i], cpus) > limit) continue;
        best = i;
        least = load;
    }
    char *name = best < 0 ? NULL : text_copy(names.items[best]);
    strings_free(&names);
    return name;
}

char *gpus_choose(struct binding *binding, const struct job *job, int rank_count) {
    struct gpu_choice choice = {.taken = &binding->gpus};
    list_gpus(&choice);
    cpu_set_t own = topology_cpus(), all;
    memset(&all, 0xff, sizeof all);
    choice.sockets = parts_of(LEVEL_PACKAGE, &all);
    for (int i = 0; i < rank_count; i++) strings_add(&binding->gpus, "");
    char *refusal = NULL;
    for (enum gpu_distance limit = AT_OWN_CPUS; limit <= ON_SAME_HOST; limit++) {
        for (int i = 0, rank = -1; i < rank_count && !refusal; i++) {
            rank = rank_map_next(&job->map, this_host, rank + 1);
            if (*binding->gpus.items[i]) continue;
            const char *list =
                app_variable(&job->apps[job_app_of(job, rank)], "CUDA_VISIBLE_DEVICES");
            char *name = choose_one(&choice, list, binding->cpus ? &binding->cpus[i] : &own, limit);
            if (name) {
                free(binding->gpus.items[i]);
                binding->gpus.items[i] = name;
            } else if (limit == ON_SAME_HOST) {
                refusal = text_format("rank %d has no GPU on host %s: %s; ask the scheduler for "
                                      "GPUs, or leave out --gpu-bind",
                                      rank, this_host_name,
                                      list ? "CUDA_VISIBLE_DEVICES allows none"
                                           : "there is no NVIDIA GPU that mpirun may use");
            }
        }
    }
    free(choice.sockets.sets);
    free(choice.gpus);
    return refusal;
}
