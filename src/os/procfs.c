#include "os/procfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

pid_t procfs_parent(pid_t pid, char name[PROCESS_NAME_SIZE]) {
    char path[32], text[128] = "";
    *name = '\0';
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return 0;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    /* The text is "PID (NAME) STATE PARENT ...", and the name may hold brackets itself. */
    const char *start = strchr(text, '('), *end = strrchr(text, ')');
    if (size <= 0 || !start || !end || strlen(end) < sizeof ") S ") return 0;
    snprintf(name, PROCESS_NAME_SIZE, "%.*s", (int)(end - start - 1), start + 1);
    return (pid_t)strtol(end + strlen(") S "), NULL, 10);
}

enum { END_TEXT_SIZE = 40 };

/* The kernel prints an address as one or four 32-bit words, each in the host's byte order. */
static void format_end(struct tcp_end end, int word_count, char text[END_TEXT_SIZE]) {
    uint32_t words[4];
    memcpy(words, end.address.bytes, sizeof words);
    for (int i = 4 - word_count; i < 4; i++) text += snprintf(text, 9, "%08X", words[i]);
    snprintf(text, 6, ":%04X", (uint16_t)end.port);
}

static bool search_table(const char *path, int word_count, struct tcp_end local,
                         struct tcp_end remote, struct tcp_facts *facts) {
    char near[END_TEXT_SIZE], far[END_TEXT_SIZE], key[2 * END_TEXT_SIZE + 8], line[256];
    format_end(local, word_count, near);
    format_end(remote, word_count, far);
    int length = snprintf(key, sizeof key, " %s %s 01 ", near, far); /* 01 is ESTABLISHED */
    FILE *table = fopen(path, "re");
    if (!table) return false;
    const char *found = NULL;
    while (!found && fgets(line, sizeof line, table)) found = strstr(line, key);
    fclose(table);
    unsigned retransmissions, probes;
    if (!found ||
        sscanf(found + length, "%*s %*s %x %u %u", &retransmissions, &facts->owner, &probes) != 3)
        return false;
    facts->unanswered = retransmissions + probes;
    return true;
}

bool procfs_tcp_socket(struct tcp_end local, struct tcp_end remote, struct tcp_facts *facts) {
    /* An IPv6 socket may carry an IPv4 connection too. */
    return (address_is_ipv4(&local.address) &&
            search_table("/proc/net/tcp", 1, local, remote, facts)) ||
           search_table("/proc/net/tcp6", 4, local, remote, facts);
}

pid_t procfs_tracer(pid_t pid) {
    char line[256];
    int tracer = 0;
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *file = fopen(line, "re");
    if (!file) return 0;
    while (fgets(line, sizeof line, file) && sscanf(line, "TracerPid: %d", &tracer) != 1) continue;
    fclose(file);
    return tracer;
}
