/* Reliable, ordered byte streams to other nodes. No call here leads straight to an event. */
#pragma once

#include "proto/base/buffer.h"

/* One stream. It exists until it is closed from this side, or closed() is reported. */
struct channel;

/* Where a channel's events go. */
struct channel_events {
    void (*connected)(struct channel_events *events); /* only for one that was dialled */
    void (*received)(struct channel_events *events, struct slice bytes);
    void (*closed)(struct channel_events *events); /* also when dialling fails */
};

struct acceptor {
    /* Returns NULL to have the channel closed. */
    struct channel_events *(*accept)(struct acceptor *acceptor, struct channel *channel);
};

struct network {
    struct acceptor *acceptor; /* set by the network's user */

    struct channel *(*dial)(struct network *network, const char *address,
                            struct channel_events *events);

    /* Takes all the bytes, and may take the memory too. */
    void (*send)(struct channel *channel, struct buffer *bytes);

    /* Bytes that were sent and are still in this process. */
    size_t (*backlog)(const struct channel *channel);

    /* Drops the backlog. No event follows. */
    void (*close)(struct channel *channel);
};
