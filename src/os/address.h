/* IP addresses: which ones this host offers, and in what order to try another host's. */
#pragma once

#include "base/compiler.h"

#include <net/if.h>
#include <sys/socket.h>

enum { ADDRESS_LIMIT = 24, ADDRESS_TEXT_SIZE = 46 };

/* Both structures are plain bytes, so they may travel as they are. */
struct address {
    uint8_t bytes[16];   /* IPv4 as ::ffff:a.b.c.d */
    uint8_t prefix_bits; /* of its subnet, counted over all 16 bytes */
};

struct address_list {
    uint8_t count; /* check against ADDRESS_LIMIT if it came from the wire */
    struct address items[ADDRESS_LIMIT];
};

/* The addresses of the interfaces that are up, without link-local IPv6 ones, loopback first.
 * `include` and `exclude` list interface names and CIDR subnets, with commas, and may be empty.
 * It is an error if a list is malformed or leaves no address. */
int address_list_own(const char *include, const char *exclude, struct address_list *own);
/* The same, with the interface of each address. */
int address_list_own_named(const char *include, const char *exclude, struct address_list *own,
                           char names[ADDRESS_LIMIT][IF_NAMESIZE]);

/* Sorts another host's addresses, the likeliest route first: those on a subnet of this host, then
 * the rest, then those that this host has too, such as a container bridge's and loopback. */
void address_list_sort(struct address_list *theirs, const struct address_list *own);
/* Moves the first address that lies in `subnet` to the front. */
void address_list_prefer(struct address_list *list, const struct address *subnet);
bool address_list_has(const struct address_list *list, const struct address *address);
/* Whether it is this host's, or lies in a private subnet to which this host is attached. */
bool address_is_private_neighbour(const struct address *address, const struct address_list *own);

/* Equal for two processes that reach each other over loopback: one kernel, one network namespace.
 * 0 if unknown. */
uint64_t address_loopback_id(void);

bool subnet_holds(const struct address *subnet, const struct address *address);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);

/* Numeric IPv4 or IPv6, with an optional /bits. */
bool address_parse(const char *text, struct address *address);
/* Returns `text`. */
char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *name);
/* False unless it is IPv4 or IPv6. */
bool address_from_socket(const struct sockaddr *name, struct address *address);
