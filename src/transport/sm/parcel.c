#include "transport/sm/parcel.h"

#include "boot/boot.h"
#include "memory/handover.h"

enum {
    /* Enough to hold one neighbour's too, so that none goes back and forth in a one-way stream. */
    HELD_LIMIT = 2 * INBOX_PARCELS,
    ALL_PARCELS = (1 << INBOX_PARCELS) - 1,
};

static struct inbox *inboxes;
static int held[HELD_LIMIT], held_count; /* the last is the next to go */

static struct inbox *home_of(unsigned parcel) {
    return &inboxes[parcel / INBOX_PARCELS];
}

char *parcel_bytes(int parcel) {
    return home_of(parcel)->parcels[(unsigned)parcel % INBOX_PARCELS];
}

static void send_home(unsigned parcel) {
    /* Release: this rank's reads of it. */
    atomic_fetch_and_explicit(&home_of(parcel)->parcels_away, ~(1U << parcel % INBOX_PARCELS),
                              memory_order_release);
}

static bool collect_from_home(void) {
    atomic_uint *away = &inboxes[boot.local_rank].parcels_away;
    if (atomic_load_explicit(away, memory_order_relaxed) == ALL_PARCELS) return false;
    /* Acquire: their last readers have finished. */
    unsigned were_away = atomic_exchange_explicit(away, ALL_PARCELS, memory_order_acquire);
    for (int i = 0; i < INBOX_PARCELS; i++)
        if (!(were_away >> i & 1)) held[held_count++] = boot.local_rank * INBOX_PARCELS + i;
    return true;
}

bool parcel_is_at_hand(void) {
    return held_count || collect_from_home();
}

int parcel_take(void) {
    return held[--held_count];
}

void parcel_keep(int parcel, uint32_t length) {
    if (held_count < HELD_LIMIT) {
        held[held_count++] = parcel;
        return;
    }
    if (handover.dirties) handover_dirty(parcel_bytes(parcel), length);
    send_home(parcel);
}

void parcels_open(struct inbox *all_inboxes) {
    inboxes = all_inboxes;
}

void parcels_close(void) {
    while (held_count) send_home(held[--held_count]);
}
