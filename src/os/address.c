#include "os/address.h"

#include "base/error.h"
#include "base/text.h"
#include "base/words.h"
#include "os/procfs.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { ALL_BITS = 128, IPV4_AT = 12 };
static const struct address ipv4_space = {{[10] = 0xff, [11] = 0xff}, 8 * IPV4_AT};
static const struct address ipv4_loopback = {{[10] = 0xff, [11] = 0xff, [12] = 127}, 104};
static const struct address ipv6_loopback = {{[15] = 1}, ALL_BITS};
static const struct address ipv6_link_local = {{0xfe, 0x80}, 10};

bool subnet_holds(const struct address *subnet, const struct address *address) {
    int whole = subnet->prefix_bits / 8, rest = subnet->prefix_bits % 8;
    if (memcmp(subnet->bytes, address->bytes, whole) != 0) return false;
    return !rest || (subnet->bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0;
}

bool address_is_ipv4(const struct address *address) {
    return subnet_holds(&ipv4_space, address);
}

bool address_is_loopback(const struct address *address) {
    return subnet_holds(&ipv4_loopback, address) || subnet_holds(&ipv6_loopback, address);
}

bool address_parse(const char *text, struct address *address) {
    char host[ADDRESS_TEXT_SIZE] = "";
    size_t length = strcspn(text, "/");
    if (length >= sizeof host) return false;
    memcpy(host, text, length);

    *address = ipv4_space;
    bool ipv4 = inet_pton(AF_INET, host, address->bytes + IPV4_AT) == 1;
    if (!ipv4 && inet_pton(AF_INET6, host, address->bytes) != 1) return false;
    address->prefix_bits = ALL_BITS;
    if (!text[length]) return true;

    char *end;
    long bits = strtol(text + length + 1, &end, 10), limit = ipv4 ? 32 : ALL_BITS;
    if (!isdigit((unsigned char)text[length + 1]) || *end || bits > limit) return false;
    address->prefix_bits = ALL_BITS - limit + bits;
    return true;
}

char *address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]) {
    bool ipv4 = address_is_ipv4(address);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, address->bytes + (ipv4 ? IPV4_AT : 0), text,
              ADDRESS_TEXT_SIZE);
    return text;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *name) {
    if (address_is_ipv4(address)) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&ipv4.sin_addr, address->bytes + IPV4_AT, sizeof ipv4.sin_addr);
        memcpy(name, &ipv4, sizeof ipv4);
        return sizeof ipv4;
    }
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&ipv6.sin6_addr, address->bytes, sizeof ipv6.sin6_addr);
    memcpy(name, &ipv6, sizeof ipv6);
    return sizeof ipv6;
}

bool address_from_socket(const struct sockaddr *name, struct address *address) {
    *address = ipv4_space;
    address->prefix_bits = ALL_BITS;
    if (name->sa_family == AF_INET)
        memcpy(address->bytes + IPV4_AT, &((const struct sockaddr_in *)name)->sin_addr, 4);
    else if (name->sa_family == AF_INET6)
        memcpy(address->bytes, &((const struct sockaddr_in6 *)name)->sin6_addr, 16);
    else
        return false;
    return true;
}

/* False for an entry that could not carry a job's traffic. */
static bool read_interface(const struct ifaddrs *entry, struct address *address) {
    struct address mask;
    if (!(entry->ifa_flags & IFF_UP) || !(entry->ifa_flags & IFF_RUNNING)) return false;
    if (!entry->ifa_addr || !address_from_socket(entry->ifa_addr, address)) return false;
    if (entry->ifa_netmask && address_from_socket(entry->ifa_netmask, &mask)) {
        int first = address_is_ipv4(address) ? IPV4_AT : 0;
        address->prefix_bits = 8 * first;
        for (int i = first; i < 16; i++) address->prefix_bits += __builtin_popcount(mask.bytes[i]);
    }
    return !subnet_holds(&ipv6_link_local, address);
}

static int filter_matches(const char *filter, const char *interface, const struct address *address,
                          bool *matches) {
    *matches = false;
    for (struct word listed; word_next(&filter, ", \t\r\n", &listed);) {
        char word[64];
        snprintf(word, sizeof word, "%.*s", listed.length, listed.start);
        struct address subnet;
        if (address_parse(word, &subnet))
            *matches |= subnet_holds(&subnet, address) &&
                        address_is_ipv4(&subnet) == address_is_ipv4(address);
        else if (strchr(word, '/'))
            return error_raise(MPI_ERR_ARG,
                               "\"%s\" is neither an interface nor a subnet; write a name such "
                               "as eth0, or a subnet such as 10.1.0.0/16",
                               word);
        else
            *matches |= strcmp(word, interface) == 0;
    }
    return MPI_SUCCESS;
}

/* The list is filled by tier, so that what a host with many interfaces loses is the least useful.
 * Bridges for containers and virtual machines seldom lead to another host. */
enum tier { TIER_LOOPBACK, TIER_IPV4, TIER_IPV6, TIER_BRIDGE, TIER_COUNT };

static enum tier tier_of(const char *interface, const struct address *address) {
    static const char *const bridges[] = {"docker", "virbr", "br-", "cni", "podman", "lxcbr"};
    if (address_is_loopback(address)) return TIER_LOOPBACK;
    for (size_t i = 0; i < LENGTH_OF(bridges); i++)
        if (text_starts_with(interface, bridges[i])) return TIER_BRIDGE;
    return address_is_ipv4(address) ? TIER_IPV4 : TIER_IPV6;
}

static int explain_none_left(const struct ifaddrs *entries, const char *include,
                             const char *exclude) {
    char present[256] = "", text[ADDRESS_TEXT_SIZE];
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        struct address address;
        size_t used = strlen(present);
        if (read_interface(entry, &address))
            snprintf(present + used, sizeof present - used, "%s%s %s", used ? ", " : "",
                     entry->ifa_name, address_format(&address, text));
    }
    if (!*present)
        return error_raise(MPI_ERR_OTHER, "no network interface is up; try `ip link set lo up`");
    return error_raise(MPI_ERR_OTHER,
                       "including \"%s\" and excluding \"%s\" leaves no network interface; choose "
                       "among %s",
                       include, exclude, present);
}

static int select_addresses(const struct ifaddrs *entries, const char *include, const char *exclude,
                            struct address_list *own, char names[ADDRESS_LIMIT][IF_NAMESIZE]) {
    own->count = 0;
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
            struct address address;
            bool included = true, excluded;
            if (!read_interface(entry, &address) || tier_of(entry->ifa_name, &address) != tier)
                continue;
            if (*include) TRY(filter_matches(include, entry->ifa_name, &address, &included));
            TRY(filter_matches(exclude, entry->ifa_name, &address, &excluded));
            if (!included || excluded || own->count == ADDRESS_LIMIT) continue;
            /* An address may have a label, such as eth0:1. */
            snprintf(names[own->count], IF_NAMESIZE, "%.*s", (int)strcspn(entry->ifa_name, ":"),
                     entry->ifa_name);
            own->items[own->count++] = address;
        }
    return own->count ? MPI_SUCCESS : explain_none_left(entries, include, exclude);
}

int address_list_own(const char *include, const char *exclude, struct address_list *own) {
    char names[ADDRESS_LIMIT][IF_NAMESIZE];
    return address_list_own_named(include, exclude, own, names);
}

int address_list_own_named(const char *include, const char *exclude, struct address_list *own,
                           char names[ADDRESS_LIMIT][IF_NAMESIZE]) {
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return error_raise_errno(MPI_ERR_OTHER, "cannot list the network interfaces");
    int error = select_addresses(entries, include, exclude, own, names);
    freeifaddrs(entries);
    return error;
}

bool address_list_has(const struct address_list *list, const struct address *address) {
    for (int i = 0; i < list->count; i++)
        if (memcmp(list->items[i].bytes, address->bytes, sizeof address->bytes) == 0) return true;
    return false;
}

static bool is_private(const struct address *address) {
    static const struct address ranges[] = {
        {{[10] = 0xff, [11] = 0xff, 10}, 104},       /* 10.0.0.0/8 */
        {{[10] = 0xff, [11] = 0xff, 172, 16}, 108},  /* 172.16.0.0/12 */
        {{[10] = 0xff, [11] = 0xff, 192, 168}, 112}, /* 192.168.0.0/16 */
        {{[10] = 0xff, [11] = 0xff, 169, 254}, 112}, /* 169.254.0.0/16, which is never routed */
        {{0xfc}, 7},                                 /* fc00::/7 */
    };
    for (size_t i = 0; i < LENGTH_OF(ranges); i++)
        if (subnet_holds(&ranges[i], address)) return true;
    return false;
}

bool address_is_private_neighbour(const struct address *address, const struct address_list *own) {
    if (address_is_loopback(address) || address_list_has(own, address)) return true;
    for (const struct address *each = own->items; each < own->items + own->count; each++)
        if (is_private(each) && subnet_holds(each, address)) return is_private(address);
    return false;
}

enum promise { ON_OWN_SUBNET, ROUTED, ALSO_OWN, PROMISE_COUNT };

static enum promise promise_of(const struct address *address, const struct address_list *own) {
    if (address_is_loopback(address) || address_list_has(own, address)) return ALSO_OWN;
    for (int i = 0; i < own->count; i++)
        if (subnet_holds(&own->items[i], address)) return ON_OWN_SUBNET;
    return ROUTED;
}

void address_list_sort(struct address_list *theirs, const struct address_list *own) {
    struct address_list sorted = {0};
    for (enum promise promise = 0; promise < PROMISE_COUNT; promise++)
        for (int i = 0; i < theirs->count; i++)
            if (promise_of(&theirs->items[i], own) == promise)
                sorted.items[sorted.count++] = theirs->items[i];
    *theirs = sorted;
}

void address_list_prefer(struct address_list *list, const struct address *subnet) {
    for (int i = 0; i < list->count; i++) {
        struct address address = list->items[i];
        if (!subnet_holds(subnet, &address)) continue;
        memmove(list->items + 1, list->items, i * sizeof address);
        list->items[0] = address;
        return;
    }
}

uint64_t address_loopback_id(void) {
    char boot_id[40];
    struct stat network;
    if (!file_read(boot_id, sizeof boot_id, "/proc/sys/kernel/random/boot_id") ||
        stat("/proc/self/ns/net", &network) != 0)
        return 0;
    /* The first and last groups of the kernel's random UUID; a namespace's number has 32 bits. */
    return (strtoull(boot_id, NULL, 16) << 32 ^ strtoull(boot_id + 24, NULL, 16)) + network.st_ino;
}
