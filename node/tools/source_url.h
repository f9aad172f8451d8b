/* Where an import comes from: redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB]. */
#pragma once

#include "proto/base/error.h"
#include "replication/membership.h"

enum {
    EVERY_DATABASE = -1
};

struct source_url {
    bool tls;
    const char *user;     /* or NULL */
    const char *password; /* or NULL */
    char address[ADDRESS_MAX + 1];
    int database;
    char *storage;
};

/* An error never quotes the text, which may hold a password. Release it even after a failure. */
bool source_url_parse(struct source_url *url, const char *text, struct error *error);
void source_url_release(struct source_url *url);
