/* Reading, filtering and ordering addresses. */
#include "base/error.h"
#include "expect.h"
#include "os/address.h"

#include <string.h>

static struct address_list list_of(const char *const *texts) {
    struct address_list list = {0};
    for (; *texts; texts++) EXPECT(address_parse(*texts, &list.items[list.count++]));
    return list;
}

static void check_malformed(void) {
    const char *const texts[] = {"",       "eth0",        "10.0.0.1/",   "10.0.0.1/33", "::1/129",
                                 "10.0/8", "10.0.0.1/-1", "10.0.0.1/8x", "10.0.0.256"};
    struct address address;
    for (size_t i = 0; i < LENGTH_OF(texts); i++) EXPECT(!address_parse(texts[i], &address));
}

static void check_order(void) {
    struct address_list own =
        list_of((const char *[]){"198.51.100.1/25", "172.17.0.1/16", "2001:db8::1/64", NULL});
    struct address_list theirs = list_of((const char *[]){
        "127.0.0.1/8", "172.17.0.1/16", "198.51.100.130/25", "2001:db8::2", "198.51.100.2", NULL});
    const char *const expected[] = {"2001:db8::2", "198.51.100.2", "198.51.100.130", "127.0.0.1",
                                    "172.17.0.1"};
    char text[ADDRESS_TEXT_SIZE];
    address_list_sort(&theirs, &own);
    EXPECT_EQUAL(theirs.count, LENGTH_OF(expected));
    for (int i = 0; i < theirs.count; i++)
        EXPECT(strcmp(address_format(&theirs.items[i], text), expected[i]) == 0);
}

static void check_private_neighbours(void) {
    struct address_list own = list_of((const char *[]){
        "198.51.100.1/24", "10.1.0.1/16", "172.31.0.1/11", "fd00:1::1/64", "2001:db8::1/64", NULL});
    struct address_list close = list_of((const char *[]){
        "127.0.0.2", "::1", "198.51.100.1", "10.1.9.9", "172.16.0.1", "fd00:1::2", NULL});
    struct address_list open = list_of((const char *[]){
        "198.51.100.2", "10.2.0.1", "192.168.0.1", "172.15.0.1", "fd00:2::2", "2001:db8::2", NULL});
    for (int i = 0; i < close.count; i++)
        EXPECT(address_is_private_neighbour(&close.items[i], &own));
    for (int i = 0; i < open.count; i++)
        EXPECT(!address_is_private_neighbour(&open.items[i], &own));
}

static void check_filters(void) {
    struct address_list own;
    EXPECT_EQUAL(address_list_own("nothing0, 127.0.0.0/8", "", &own), MPI_SUCCESS);
    EXPECT(own.count >= 1);
    for (int i = 0; i < own.count; i++)
        EXPECT(address_is_loopback(&own.items[i]) && address_is_ipv4(&own.items[i]));

    EXPECT_EQUAL(address_list_own("127.0.0.0/8", "lo", &own), MPI_ERR_OTHER);
    EXPECT(strstr(error_sentence(MPI_ERR_OTHER), "lo 127.0.0.1"));
    EXPECT_EQUAL(address_list_own("lo,10.0.0.0/99", "", &own), MPI_ERR_ARG);
}

int main(void) {
    check_malformed();
    check_order();
    check_private_neighbours();
    check_filters();
    return 0;
}
