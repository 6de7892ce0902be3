/* Which transports each channel has open, and which of them serves a peer. Opening and closing need
 * the whole process. */
#pragma once

#include "boot/boot.h"
#include "transport/candidates.h"
#include "transport/endpoint.h"
#include "transport/question.h"

/* Where a link leads. */
struct route {
    struct sluice_endpoint *endpoint;
    size_t address_size;
    uint8_t address[SLUICE_ADDRESS_LIMIT]; /* the peer's */
};

/* `upcalls` has the fields that lead into p2p/; the other services are filled in here. */
void transports_init(const struct sluice_core *upcalls);
void transports_on_question(question_answerer *answer);
bool transports_answer(int channel, struct sluice_peer asker, uint32_t subject);

/* Opens the channel's endpoints for this host. Channel 0 also opens the network, if the job needs
 * it, and publishes this rank's contact; the others open it when they first need it. */
int transports_open(int channel);
/* Opens the channel's network endpoints if it has none yet, and gives their contact. For channel 0
 * this means that the job is about to meet other jobs. */
int transports_open_network(int channel, const struct contact **contact);
/* Whether no endpoint of the channel has anything left to do for links that have ended. */
bool transports_are_drained(int channel);
/* Call after a death. It takes back what dead ranks held of this rank's shared memory. */
void transports_mend(int channel);
void transports_close(int channel);

/* The endpoint that reaches the peer with no address, or NULL if that takes the network. */
struct sluice_endpoint *transport_for_local_peer(int channel, int peer);
/* A channel's network endpoints are numbered by preference, from 0 for the best. */
int transport_preference(const struct sluice_endpoint *endpoint);
/* NULL past the last. */
struct sluice_endpoint *transport_by_preference(int channel, int preference);
/* Chooses by the contact of the peer's same channel, among all but the `skipped` best. */
int transport_for_contact(int channel, int skipped, int peer, const struct contact *contact,
                          struct route *route);
/* The route over TCP, if both ends have that and like it less than the endpoint `instead_of`. */
bool transport_for_questions(const struct sluice_endpoint *instead_of,
                             const struct contact *contact, struct route *route);
