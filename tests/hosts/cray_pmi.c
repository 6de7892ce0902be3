/* A stand-in for Cray's libpmi2.so, written from the PMI-2 interface and from what Flux's client
 * knows of Cray's library: it spoils values with ; or =, it gives the map only as an attribute, and
 * a missing key is a fault. Its store is as small as PMI_MAX_KVS_ENTRIES says. Keys are files in
 * PALS_SPOOL_DIR, which appear at the next fence. */
#include "expect.h"

#include <glob.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { KEY_LIMIT = 64, VALUE_LIMIT = 1024, DEFAULT_ENTRIES = 6 };

int PMI2_Init(int *is_spawned, int *size, int *rank, int *app_number);
int PMI2_Finalize(void);
int PMI2_Abort(int ends_job, const char *text);
int PMI2_Info_GetJobAttr(const char *name, char *value, int room, int *is_found);
int PMI2_KVS_Put(const char *key, const char *value);
int PMI2_KVS_Fence(void);
int PMI2_KVS_Get(const char *job, int rank, const char *key, char *value, int room, int *length);

static int fences;

static int number(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

/* A negative round gives a pattern for all rounds. */
static const char *path_of(const char *kind, int round, const char *name) {
    static char path[PATH_MAX];
    char when[16] = "*";
    if (round >= 0) snprintf(when, sizeof when, "%d", round);
    snprintf(path, sizeof path, "%s/%s.%s.%s", getenv("PALS_SPOOL_DIR"), kind, when, name);
    return path;
}

static int count_files(const char *pattern) {
    glob_t found = {0};
    int count = glob(pattern, 0, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
    globfree(&found);
    return count;
}

int PMI2_Init(int *is_spawned, int *size, int *rank, int *app_number) {
    *is_spawned = *app_number = 0;
    *size = number("PMI_SIZE", 0);
    *rank = number("PALS_RANKID", 0);
    return 0;
}

int PMI2_Finalize(void) {
    return 0;
}

int PMI2_Abort(int ends_job, const char *text) {
    (void)text;
    _exit(ends_job ? 99 : 98);
}

int PMI2_Info_GetJobAttr(const char *name, char *value, int room, int *is_found) {
    *is_found = strcmp(name, "PMI_process_mapping") == 0;
    snprintf(value, (size_t)room, "(vector,(0,2,2))");
    return 0;
}

int PMI2_KVS_Put(const char *key, const char *value) {
    EXPECT(strlen(key) < KEY_LIMIT && strlen(value) < VALUE_LIMIT && !strpbrk(value, ";="));
    EXPECT(count_files(path_of("key", -1, "*")) < number("PMI_MAX_KVS_ENTRIES", DEFAULT_ENTRIES));
    return symlink(value, path_of("key", fences, key));
}

int PMI2_KVS_Fence(void) {
    EXPECT_EQUAL(symlink("in", path_of("fence", fences, getenv("PALS_RANKID"))), 0);
    while (count_files(path_of("fence", fences, "*")) < number("PMI_SIZE", 0)) usleep(2000);
    fences++;
    return 0;
}

int PMI2_KVS_Get(const char *job, int rank, const char *key, char *value, int room, int *length) {
    EXPECT(!job && rank == -1);
    *length = -1;
    for (int round = 0; round < fences && *length < 0; round++)
        *length = (int)readlink(path_of("key", round, key), value, (size_t)room - 1);
    EXPECT(*length >= 0);
    value[*length] = '\0';
    return 0;
}
