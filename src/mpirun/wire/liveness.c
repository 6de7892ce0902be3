#include "mpirun/wire/liveness.h"

#include "config/parameters.h"
#include "os/procfs.h"

#include <stdio.h>
#include <stdlib.h>

int64_t heartbeat_interval_ms(void) {
    int64_t seconds = parameters.plm_link_timeout;
    if (parameters.plm_timeout) seconds = min64(seconds, parameters.plm_timeout);
    if (parameters.plm_start_timeout) seconds = min64(seconds, parameters.plm_start_timeout);
    return seconds * 1000 / SOCKET_CHECKS_PER_TIMEOUT;
}

/* This agent's heartbeats give sshd something to send, which a live host would acknowledge. */
static bool ssh_connection_is_cut(void) {
    const char *connection = getenv("SSH_CONNECTION");
    char client_name[64], server_name[64];
    struct tcp_end client, server;
    struct tcp_facts facts;
    return connection &&
           sscanf(connection, "%63s %u %63s %u", client_name, &client.port, server_name,
                  &server.port) == 4 &&
           address_parse(client_name, &client.address) &&
           address_parse(server_name, &server.address) &&
           procfs_tcp_socket(server, client, &facts) && facts.unanswered > 1;
}

static bool is_tcp(int fd) {
    int domain = AF_UNIX;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    return domain == AF_INET || domain == AF_INET6;
}

enum link_health liveness_check(struct liveness *liveness, struct control_link *link,
                                bool is_parent, int64_t timeout_s) {
    if (link->was_heard)
        *liveness = (struct liveness){0};
    else
        liveness->silent_ms += heartbeat_interval_ms();
    link->was_heard = false;
    if (timeout_s && liveness->silent_ms >= timeout_s * 1000) return LINK_HAS_TIMED_OUT;
    bool is_unanswered = false;
    if (liveness->silent_ms && link_is_open(link) && is_tcp(link->in.fd)) {
        socket_keep_alive(link->in.fd, (int)parameters.plm_link_timeout);
        is_unanswered = socket_is_cut(link->in.fd, &liveness->socket);
    }
    if (liveness->silent_ms < parameters.plm_link_timeout * 1000) return LINK_IS_FINE;
    if (is_unanswered || (is_parent && ssh_connection_is_cut())) return LINK_IS_CUT;
    bool is_news = !liveness->was_told;
    liveness->was_told = true;
    return is_news ? LINK_HAS_GONE_QUIET : LINK_IS_FINE;
}
