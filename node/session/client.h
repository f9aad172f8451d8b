/* A client's connection, as whatever carries its bytes sees it: a socket, or a simulator. */
#pragma once

#include "proto/base/buffer.h"

struct sessions;
struct client;

/* The carrier's side. None of these may call back into the client. */
struct link {
    /* Returns true if it is done with the bytes. Otherwise it borrows them until it calls
     * client_sent() or client_close(), and is given no others meanwhile. */
    bool (*send)(struct link *link, struct slice bytes);

    /* Pauses or resumes the calls to client_receive(). A link starts out reading. */
    void (*set_reading)(struct link *link, bool reading);

    /* Everything has been sent. The link tells the other side so, and goes on reading. */
    void (*end_output)(struct link *link);

    /* The link ends the connection, and later calls client_close(). */
    void (*close)(struct link *link);

    /* Writes "host:port" for each end, in at most `size` bytes. */
    void (*get_addresses)(struct link *link, char *peer, char *local, size_t size);
};

/* A client past the limit on their number is told so and closed before this returns, so that a
 * burst of them cannot use up the descriptors that the log needs. */
struct client *client_open(struct sessions *sessions, struct link *link);

/* Whether it has yet to authenticate. A link reads little from it at a time, and not for ever. */
bool client_is_stranger(const struct client *client);

/* Each of the calls below leaves its work for the next turn. */

/* Copies the bytes. */
void client_receive(struct client *client, struct slice bytes);

/* No more bytes will come. The client still gets its replies, and is then closed. */
void client_end_input(struct client *client);

void client_sent(struct client *client);

/* The link is gone, and neither side may use the other again. Writes that are already in a proposal
 * still take effect. */
void client_close(struct client *client);
