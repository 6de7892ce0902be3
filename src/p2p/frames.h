/* What ranks say to each other. A small message is *eager*: it leaves at once, if its sender has
 * credit. Any other takes a *rendezvous*, in which only the envelope goes ahead of the receive.
 *
 *   eager        EAGER [MORE ...]  -->
 *
 *   rendezvous   RTS  -->                ready to send: the envelope
 *                <--  CTS                clear to send: it is matched, or the receiver has room
 *                DATA ...  -->           or the transport's own bulk transfer, and then <-- FIN
 *
 * A short synchronous send has its data in the RTS. If the receiver has had room to keep that, it
 * answers with a FIN at once.
 *
 * A token is the handle index of a transfer at its own end. */
#pragma once

#include "base/compiler.h"
#include "sluice/transport.h"

enum frame_kind {
    /*                  word[0]             word[1]       detail        payload              */
    FRAME_EAGER = 1, /* context             source, tag   whole size    the first bytes      */
    FRAME_MORE,      /*                                                 the next bytes       */
    FRAME_RTS,       /* context             source, tag                 struct rts           */
    FRAME_CTS,       /* both tokens         size          bulk plan     ticket, or none      */
    FRAME_DATA,      /* receiver's token    offset                      bytes                */
    FRAME_FIN,       /* sender's token                                                       */
    FRAME_CREDIT,    /* bytes                                                                */
    FRAME_CANCEL,    /* context             sender's token  has won                          */
    FRAME_CANCELLED, /* sender's token                      has won                          */

    /* On channel 0 alone; see wireup.c. */
    FRAME_CONTACT_WANTED, /*                                channel                          */
    FRAME_CONTACT,        /*                                channel       its contact        */

    /* On channel 0 alone; see comm/faults.c and comm/agreement.c. */
    FRAME_REVOKE,    /* context                                                              */
    FRAME_AGREEMENT, /* context             its number      step          struct ballot      */

    /* The stall detector's own start here, and do not count as progress. */
    FRAME_FIRST_STALL,
};

enum rts_flag {
    RTS_SYNCHRONOUS = 1,
    RTS_SMALL = 2,       /* it would be eager, but had no credit */
    RTS_BULK = 4,        /* large and contiguous */
    RTS_CANCELLABLE = 8, /* its sender may cancel it alone; see cancel_race.h */
    RTS_BIT_IS_SET = 16,
    RTS_HAS_TICKET = 32, /* the transport's with RTS_BULK, and otherwise that of device.h */
    RTS_HAS_DATA = 64,   /* the whole message, where the ticket would be */
};

struct rts {
    uint64_t size;
    uint32_t token, flags;
    struct sluice_ticket ticket;
};

enum { RTS_HEAD = offsetof(struct rts, ticket) };

/* The bytes of a ticket that travel: all but the zero words at its end. */
static inline uint32_t ticket_length(const struct sluice_ticket *ticket) {
    uint32_t words = SLUICE_TICKET_WORDS;
    while (words && !ticket->word[words - 1]) words--;
    return words * sizeof *ticket->word;
}

enum { DETAIL_SHIFT = 8, DETAIL_LIMIT = 1 << 24 };

static inline struct sluice_frame frame_of(unsigned kind, uint32_t detail, uint64_t first,
                                           uint64_t second, uint32_t length) {
    return (struct sluice_frame){length, kind | detail << DETAIL_SHIFT, {first, second}};
}

static inline enum frame_kind frame_kind(const struct sluice_frame *frame) {
    return frame->kind & ((1 << DETAIL_SHIFT) - 1);
}

static inline uint32_t frame_detail(const struct sluice_frame *frame) {
    return frame->kind >> DETAIL_SHIFT;
}

static inline bool frame_is_progress(const struct sluice_frame *frame) {
    return frame_kind(frame) < FRAME_FIRST_STALL;
}

/* Two 32-bit numbers in one word. */
static inline uint64_t pair_of(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

static inline int32_t pair_high(uint64_t pair) {
    return (int32_t)(pair >> 32);
}

static inline int32_t pair_low(uint64_t pair) {
    return (int32_t)pair;
}
