#include "os/procfs.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t file_read(char *text, size_t size, const char *format, ...) {
    char path[PATH_MAX];
    format_arguments(path, sizeof path, format);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = fd < 0 ? 0 : (size_t)max64(TEMP_FAILURE_RETRY(read(fd, text, size - 1)), 0);
    if (fd >= 0) close(fd);
    text[length] = '\0';
    return length;
}

pid_t procfs_parent(pid_t pid, char name[PROCESS_NAME_SIZE]) {
    char text[128];
    *name = '\0';
    file_read(text, sizeof text, "/proc/%d/stat", pid);
    /* The text is "PID (NAME) STATE PARENT ...", and the name may hold brackets itself. */
    const char *start = strchr(text, '('), *end = strrchr(text, ')');
    if (!start || !end || strlen(end) < sizeof ") S ") return 0;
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
    char text[512];
    file_read(text, sizeof text, "/proc/%d/status", pid);
    const char *line = strstr(text, "\nTracerPid:");
    return line ? (pid_t)strtol(line + strlen("\nTracerPid:"), NULL, 10) : 0;
}
