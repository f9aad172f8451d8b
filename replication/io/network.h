/* Reliable, ordered byte streams to other nodes. No call here leads straight to an event. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/error.h"

enum {
    NUMERIC_ADDRESS_ROOM = 80,
    LOOKUP_MAX_ANSWERS = 8,
};

/* It exists until it is cancelled, or ended() is reported. */
struct lookup;

struct lookup_answer {
    size_t count;
    char addresses[LOOKUP_MAX_ANSWERS][NUMERIC_ADDRESS_ROOM];
    struct error failure; /* if there are none */
};

struct lookup_events {
    void (*ended)(struct lookup_events *events, const struct lookup_answer *answer);
};

/* One stream. It exists until it is closed from this side, or closed() is reported. */
struct channel;

/* Where a channel's events go. */
struct channel_events {
    void (*connected)(struct channel_events *events); /* only for one that was dialled */
    void (*received)(struct channel_events *events, struct slice bytes);
    void (*closed)(struct channel_events *events, const char *reason); /* also if dialling fails */
};

struct acceptor {
    /* Returns NULL to have the channel closed. */
    struct channel_events *(*accept)(struct acceptor *acceptor, struct channel *channel);
};

struct network {
    struct acceptor *acceptor; /* set by the network's user */

    /* Only a numeric address can be dialled. A lookup of any other may take any time. */
    bool (*is_numeric)(const char *address);
    struct lookup *(*look_up)(struct network *network, const char *address,
                              struct lookup_events *events);
    void (*cancel_lookup)(struct lookup *lookup);

    struct channel *(*dial)(struct network *network, const char *address,
                            struct channel_events *events);

    /* Takes all the bytes, and may take the memory too. */
    void (*send)(struct channel *channel, struct buffer *bytes);

    /* Bytes that were sent and are still in this process. */
    size_t (*backlog)(const struct channel *channel);

    /* Drops the backlog. No event follows. */
    void (*close)(struct channel *channel);
};
