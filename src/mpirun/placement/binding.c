/* A rank's CPUs come from one of three sources: a list that names them, a round robin that flags
 * ask for, or else an even spread. The last two give it a place of some units, which are cores or
 * hardware threads, and --bind-to then widens the place to the objects that it lies in. */
#include "mpirun/placement/binding.h"

#include "config/parameters.h"
#include "mpirun/placement/gpus.h"
#include "mpirun/placement/round_robin.h"
#include "mpirun/placement/spread.h"
#include "mpirun/wire/tree.h"
#include "os/resources.h"

#include <stdlib.h>

struct binding_plan {
    const struct policy *policy;
    int rank_count, unit_level;
    int width; /* units for each rank, or 0 for its share of the host */
    bool spreads;
    cpu_set_t cpus;
};

/* Adds the units of `within` that the list names, and is false if it names others too. */
static bool add_listed(cpu_set_t *cpus, const char *list, int unit_level, const cpu_set_t *within) {
    struct parts units = parts_of(unit_level, within);
    bool is_good = parts_choose(&units, list);
    for (int i = 0; i < units.count; i++) CPU_OR(cpus, cpus, &units.sets[i]);
    free(units.sets);
    return is_good;
}

/* One list serves hosts of all sizes, so it may name more than this one has. */
static cpu_set_t usable_cpus(const struct job *job, int unit_level) {
    cpu_set_t all = topology_cpus(), cpus, excluded;
    CPU_ZERO(&cpus);
    add_listed(&cpus, job->cpu_list ? job->cpu_list : "*", unit_level, &all);
    cpus_read(&excluded, job->excluded_cpus ? job->excluded_cpus : "");
    cpus_remove(&cpus, &excluded);
    return cpus;
}

/* In 0:1,3,1:0-2 the last comma starts another socket's cores, as a semicolon would. */
static void split_slot(struct strings *items, const char *slot) {
    char *text = text_copy(slot), *comma = NULL;
    bool has_socket = false;
    for (char *c = text; *c; c++) {
        if (*c == ',' && has_socket) comma = c;
        if (*c == ':' && comma) *comma = ';';
        if (*c != ':' && *c != ';') continue;
        has_socket = *c == ':';
        comma = NULL;
    }
    strings_add_words(items, text, ";");
    free(text);
}

/* A slot is like 1:0-2 for cores of a socket, 4,6 for those of the host, or several of
 * these. With physical numbers it is a list of the kernel's CPUs. */
static bool read_slot(cpu_set_t *cpus, const char *slot, const struct binding_plan *plan) {
    if (plan->policy->numbers_are_physical && *slot)
        return cpus_read(cpus, slot) && cpus_include(&plan->cpus, cpus);
    struct strings items = {0};
    split_slot(&items, *slot ? slot : "*");
    bool is_good = items.count > 0;
    for (int i = 0; i < items.count; i++) {
        char *units = items.items[i];
        const char *sockets = strchr(units, ':') ? strsep(&units, ":") : NULL;
        struct parts domains = parts_of(sockets ? LEVEL_PACKAGE : LEVEL_NODE, &plan->cpus);
        if (sockets) is_good &= parts_choose(&domains, sockets);
        for (int j = 0; j < domains.count; j++)
            is_good &= add_listed(cpus, units, plan->unit_level, &domains.sets[j]);
        free(domains.sets);
    }
    strings_free(&items);
    return is_good;
}

static char *refuse_slot(const struct job *job, const struct binding_plan *plan, int rank,
                         const char *slot) {
    char *own =
        plan->policy->numbers_are_physical
            ? cpus_describe(&plan->cpus)
            : text_format("sockets 0-%d and %s 0-%d", parts_count(LEVEL_PACKAGE, &plan->cpus) - 1,
                          plan->unit_level == LEVEL_CORE ? "cores" : "threads",
                          parts_count(plan->unit_level, &plan->cpus) - 1);
    char *refusal =
        text_format("rank %d cannot have %s%.40s: on host %s, mpirun has %s; correct the %s", rank,
                    job->slots.count ? "slot=" : "CPU ", slot, this_host_name, own,
                    job->slots.count ? "rank file" : "list of CPUs");
    free(own);
    return refusal;
}

static char *place_by_list(const struct job *job, const struct binding_plan *plan,
                           cpu_set_t *places) {
    int local_rank = 0;
    rank_map_for_each (rank, &job->map, this_host) {
        const char *slot = job->slots.count
                               ? job->slots.items[rank]
                               : job->local_slots.items[local_rank % job->local_slots.count];
        if (!read_slot(&places[local_rank++], slot, plan))
            return refuse_slot(job, plan, rank, slot);
    }
    return NULL;
}

static bool fits(const struct binding_plan *plan, const cpu_set_t *cpus) {
    return CPU_COUNT(cpus) > 0 &&
           plan->rank_count * max64(plan->width, 1) <= parts_count(plan->unit_level, cpus);
}

static void place_ranks(const struct binding_plan *plan, const cpu_set_t *cpus, cpu_set_t *places) {
    if (!plan->spreads) {
        round_robin_map(plan->policy, cpus, plan->unit_level, plan->rank_count, plan->width,
                        places);
        return;
    }
    /* A job goes at the pace of its slowest rank, so efficiency cores are used only if needed. */
    cpu_set_t fast = *cpus, slow = topology_efficiency_cpus();
    cpus_remove(&fast, &slow);
    spread_ranks(CPU_COUNT(&slow) && fits(plan, &fast) ? &fast : cpus, plan->unit_level,
                 plan->rank_count, plan->width, places);
}

/* Places the ranks again until they are on units that no other job has. A rank with a share of the
 * host claims only one unit of it, so that later jobs still find some. */
static bool place_on_free_units(struct binding *binding, const struct binding_plan *plan) {
    cpu_set_t available = plan->cpus, wanted;
    while (fits(plan, &available)) {
        place_ranks(plan, &available, binding->cpus);
        CPU_ZERO(&wanted);
        for (const cpu_set_t *place = binding->cpus; place < binding->cpus + plan->rank_count;
             place++) {
            if (plan->width) CPU_OR(&wanted, &wanted, place);
            CPU_SET(cpus_first(place), &wanted);
        }
        if (!claims_take(&binding->claims, plan->unit_level, &wanted, &available)) continue;
        claims_release(&binding->claims, &wanted);
        return true;
    }
    binding->host_cpus = (int)min64(binding->host_cpus, parts_count(plan->unit_level, &available));
    claims_release(&binding->claims, NULL);
    return false;
}

static void widen_places(const struct binding_plan *plan, cpu_set_t *places) {
    const struct policy *policy = plan->policy;
    int level = policy->bind_to, width = policy->bind_width;
    if (!level && !policy->cpus_per_rank && policy->map_by >= LEVEL_PACKAGE) {
        level = policy->map_by;
        width = policy->map_width;
    }
    if (!level) return;
    struct parts objects = parts_of(level, &plan->cpus);
    parts_merge(&objects, width);
    for (cpu_set_t *place = places; place < places + plan->rank_count; place++)
        for (const cpu_set_t *set = objects.sets; set < objects.sets + objects.count; set++)
            if (cpus_overlap(place, set)) CPU_OR(place, place, set);
    free(objects.sets);
}

/* The largest count that a variable gives to any rank of this host, or 0. */
static int largest_count(const struct job *job, const char *name) {
    int64_t largest = 0;
    for (int i = 0, rank = 0; i < job->app_count; i++) {
        const char *text = app_variable(&job->apps[i], name);
        int next = rank_map_next(&job->map, this_host, rank);
        rank += job->apps[i].count;
        if (text && next < rank) largest = max64(largest, strtol(text, NULL, 10));
    }
    return (int)min64(largest, CPU_SETSIZE);
}

/* What the program and the scheduler say of each rank's need for CPUs. */
struct needs {
    int threads, scheduled_cpus;
};

/* The scheduler counts either cores or hardware threads, as the site and the job chose. */
static void choose_width(struct binding_plan *plan, struct needs needs) {
    int units = parts_count(plan->unit_level, &plan->cpus), share = units / plan->rank_count;
    int threads_per_unit = CPU_COUNT(&plan->cpus) / units;
    plan->width = needs.threads;
    if (needs.threads > needs.scheduled_cpus && needs.threads <= share) return;
    if (needs.scheduled_cpus && needs.scheduled_cpus <= share * threads_per_unit) {
        plan->width = (int)min64(needs.scheduled_cpus, share);
    } else if (needs.scheduled_cpus &&
               (int64_t)needs.scheduled_cpus * plan->rank_count <= CPU_COUNT(&plan->cpus)) {
        plan->unit_level = LEVEL_THREAD;
        plan->width = needs.scheduled_cpus;
    }
}

/* A job of two ranks that start no threads is fastest on cores that share their caches. */
static void keep_a_pair_together(struct binding_plan *plan) {
    cpu_set_t fast = plan->cpus, slow = topology_efficiency_cpus();
    cpus_remove(&fast, &slow);
    plan->spreads = false;
    plan->width = 1;
    if (CPU_COUNT(&slow) && fits(plan, &fast)) plan->cpus = fast;
}

static bool is_cache(int level) {
    return level >= LEVEL_L3 && level <= LEVEL_L1;
}

static bool is_asked_for(const struct job *job) {
    const struct policy *policy = &job->policy;
    return policy->bind_to > LEVEL_NONE || policy->cpus_per_rank || policy->spreads ||
           job->cpu_list || job->slots.count || job->local_slots.count;
}

/* False if the ranks are best left unbound. */
static bool place_by_policy(struct binding *binding, const struct job *job,
                            const struct binding_plan *plan) {
    const struct policy *policy = plan->policy;
    /* Flags that name sockets, caches or cores mean those, whatever other jobs do. */
    bool names_objects =
        job->cpu_list || (policy->map_by >= LEVEL_PACKAGE && policy->map_by != plan->unit_level);
    bool has_room = fits(plan, &plan->cpus);
    if (!has_room || names_objects || !place_on_free_units(binding, plan)) {
        if (!is_asked_for(job) && !(has_room && names_objects)) return false;
        if (has_room)
            place_ranks(plan, &plan->cpus, binding->cpus);
        else if (!plan->width)
            for (int i = 0; i < plan->rank_count; i++) binding->cpus[i] = plan->cpus;
        else
            round_robin_map(policy, &plan->cpus, plan->unit_level, plan->rank_count, plan->width,
                            binding->cpus);
    }
    if (policy->rank_by >= LEVEL_PACKAGE)
        round_robin_rank(&plan->cpus, policy->rank_by, plan->rank_count, binding->cpus);
    widen_places(plan, binding->cpus);
    return true;
}

static char *bind_ranks(struct binding *binding, const struct job *job,
                        const struct binding_plan *plan) {
    int units = parts_count(plan->unit_level, &plan->cpus);
    if (job->policy.cpus_per_rank > units && !job->policy.is_pinned)
        return text_format("each rank is to get %d cores, but mpirun has %d on host %s; lower PE",
                           job->policy.cpus_per_rank, units, this_host_name);
    binding->cpus = allocate(plan->rank_count, sizeof *binding->cpus);
    if (job->slots.count || job->local_slots.count) {
        char *refusal = place_by_list(job, plan, binding->cpus);
        if (refusal) return refusal;
    } else if (!place_by_policy(binding, job, plan)) {
        free(binding->cpus);
        binding->cpus = NULL;
        return NULL;
    }
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int i = 0; i < plan->rank_count; i++) CPU_OR(&all, &all, &binding->cpus[i]);
    binding->host_cpus = (int)min64(binding->host_cpus, CPU_COUNT(&all));
    return NULL;
}

static bool binds_gpus(void) {
    return strcmp(parameters.hwloc_base_gpu_binding, "closest") == 0;
}

static char *choose_cpus(struct binding *binding, const struct job *job, int rank_count) {
    const struct policy *policy = &job->policy;
    bool is_default = !is_asked_for(job) && policy->map_by < LEVEL_PACKAGE;
    int allowed = cpus_allowed(), quota = cpus_quota();
    binding->host_cpus = (int)min64(allowed, quota);
    if (policy->bind_to == LEVEL_NONE && !job->cpu_list) return NULL;
    /* Under a quota the CPUs are shared with other containers, whose claims cannot be seen. */
    if (is_default && (job->size == 1 || quota < allowed)) return NULL;
    if (topology_is_described()) allowed = CPU_SETSIZE;
    struct needs needs = {largest_count(job, "OMP_NUM_THREADS"),
                          largest_count(job, "SLURM_CPUS_PER_TASK")};
    int64_t need = max64(needs.threads, needs.scheduled_cpus);
    if (is_default && (rank_count > allowed || (rank_count == 1 && !need))) return NULL;

    bool is_pair = is_default && job->size == 2 && rank_count == 2 && need <= 1 && !binds_gpus();
    bool by_threads = policy->threads_are_cpus || policy->map_by == LEVEL_THREAD ||
                      policy->bind_to == LEVEL_THREAD;
    struct binding_plan plan = {policy, rank_count, by_threads ? LEVEL_THREAD : LEVEL_CORE,
                                policy->cpus_per_rank, .spreads = is_default || policy->spreads};
    /* Caches take long to read, and only a rank with several cores can lie across two of them. */
    bool may_straddle = plan.spreads && !is_pair && need != 1 && allowed > 2 * rank_count;
    topology_load(may_straddle || is_cache(policy->map_by) || is_cache(policy->rank_by) ||
                  is_cache(policy->bind_to));
    plan.cpus = usable_cpus(job, plan.unit_level);
    /* A cpu_set_t ends at CPU 1023, and ranks that nobody asked to bind must not lose the rest. */
    if (is_default && topology_is_real() && CPU_COUNT(&plan.cpus) < cpus_allowed()) return NULL;
    if (CPU_COUNT(&plan.cpus) == 0)
        return text_format("%s leaves none of the cores that mpirun has on host %s",
                           job->cpu_list ? "--cpu-set" : "the list of excluded CPUs",
                           this_host_name);
    if (is_default) choose_width(&plan, needs);
    if (policy->is_pinned)
        plan.width = (int)min64(plan.width, parts_count(plan.unit_level, &plan.cpus));
    if (is_pair) keep_a_pair_together(&plan);
    if (!plan.spreads) plan.width = (int)max64(plan.width, 1);
    return bind_ranks(binding, job, &plan);
}

char *binding_choose(struct binding *binding, const struct job *job, int rank_count) {
    char *refusal = choose_cpus(binding, job, rank_count);
    return refusal || !binds_gpus() ? refusal : gpus_choose(binding, job, rank_count);
}

char *binding_describe(const struct binding *binding, int local_rank) {
    char *cpus = binding->cpus ? cpus_describe(&binding->cpus[local_rank]) : NULL;
    struct bytes text = {0};
    buffer_print(&text, "%s%s", cpus ? "is bound to " : "is not bound", cpus ? cpus : "");
    if (binding->gpus.count)
        buffer_print(&text, " and has GPU %s", binding->gpus.items[local_rank]);
    free(cpus);
    return text.storage;
}

void binding_release(struct binding *binding) {
    claims_release(&binding->claims, NULL);
    free(binding->cpus);
    strings_free(&binding->gpus);
    *binding = (struct binding){0};
}
