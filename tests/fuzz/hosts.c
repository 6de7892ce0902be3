/* Host files, -H lists, rank files and Slurm's lists. The input is read as each in turn; for Slurm,
 * its first line has the nodes and its second their tasks. */
#include "mpirun/placement/hosts.h"

#include "config/parameters.h"
#include "fuzz.h"
#include "mpirun/wire/tree.h"

static void check(struct host_pool *pool, char *error) {
    EXPECT(error ? *error : pool->count > 0);
    for (int i = 0; i < pool->count && !error; i++) {
        const struct offer *offer = &pool->offers[i];
        EXPECT(offer->host >= 0 && offer->host < host_count);
        EXPECT(offer->slots >= 0 && offer->slots <= RANK_LIMIT);
        /* The name goes on a command line. */
        const char *name = hosts[offer->host].name;
        EXPECT(*name && *name != '-' && !strpbrk(name, " \t\r\n'\"$`;&|<>\\"));
    }
    free(error);
    pool_free(pool);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = input_as_text(data, size), *tasks = text;
    struct host_pool pool = {0};
    if (!parameters.plm) EXPECT_EQUAL(parameters_load(), 0);
    this_host_name = "here.example";
    hosts_init();
    check(&pool, pool_read(&pool, NULL, input_as_file(data, size)));
    check(&pool, pool_read(&pool, text, NULL));
    /* Relative names and exclusions need hosts to choose from. */
    check(&pool, pool_read(&pool, text,
                           input_as_file("a:2\nb\nc slots=0\n", strlen("a:2\nb\nc slots=0\n"))));
    struct strings slots = {0};
    EXPECT(!pool_read(&pool, "a,b", NULL));
    char *error = rank_file_read(&pool, &slots, input_as_file(data, size));
    EXPECT(error || slots.count == 0 || slots.count == pool.sequence_length);
    check(&pool, error);
    strings_free(&slots);

    setenv("SLURM_JOB_ID", "1", 1);
    /* setenv() would keep every value for ever. */
    char *nodes = text_format("SLURM_JOB_NODELIST=%s", strsep(&tasks, "\n"));
    char *counts = text_format("SLURM_TASKS_PER_NODE=%s", tasks ? tasks : "1");
    putenv(nodes);
    putenv(counts);
    check(&pool, pool_read(&pool, NULL, NULL));
    unsetenv("SLURM_JOB_ID");
    unsetenv("SLURM_JOB_NODELIST");
    unsetenv("SLURM_TASKS_PER_NODE");

    while (host_count) {
        free(hosts[--host_count].name);
        free(hosts[host_count].login);
    }
    free(nodes);
    free(counts);
    free(text);
    return 0;
}
