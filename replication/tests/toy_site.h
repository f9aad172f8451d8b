/* A toy cluster that starts with every node down, and keeps what its nodes log. */
#pragma once

#include "replication/tests/toy_scene.h"

struct site {
    struct toy_cluster *cluster;
    struct sim_world *world;
    struct sim_network *network;
    FILE *trace;
    char *log; /* of all nodes */
    size_t log_size;
};

struct site *site_open(struct sim_options options);

/* For cmocka, with the site as the state. */
int site_tear_down(void **state);

int times_logged(const struct site *site, const char *text);
