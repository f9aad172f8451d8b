/* The settings of every subcommand. One table gives their flags, defaults, limits and help. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "proto/base/error.h"

enum subcommand {
    SUBCOMMAND_SERVE = 1 << 0,
    SUBCOMMAND_DEV = 1 << 1,
};

enum {
    DEV_MAX_NODES = 9
};

/* Texts are borrowed from the arguments, and NULL if they have no default and were not given. */
struct settings {
    const char *name;
    const char *directory;
    const char *listen;
    const char *peer_listen;
    const char *cluster;
    const char *join;
    const char *role;
    const char *advertise;
    const char *peer_advertise;
    const char *zone;
    const char *leader_zone;
    uint64_t request_timeout_ms;
    uint64_t once_retention_ms;
    uint64_t snapshot_log_size;
    uint64_t segment_size;
    uint64_t nodes;
    uint64_t port;
};

/* Takes the defaults, and then each "--flag value" or "--flag=value" of a NULL-terminated list. */
bool settings_parse(struct settings *settings, enum subcommand subcommand, char *const *arguments,
                    struct error *error);

/* The subcommand's settings as name, value, name, value, ..., NULL, each value in a form that its
 * flag accepts, or empty if it has none. One free() releases it, and it borrows the texts. */
const char **settings_describe(const struct settings *settings, enum subcommand subcommand);

void settings_print_help(enum subcommand subcommand, FILE *out);
