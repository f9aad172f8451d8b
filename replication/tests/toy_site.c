#include "replication/tests/toy_site.h"

#include <stdlib.h>

#include "proto/base/memory.h"

struct site *site_open(struct sim_options options)
{
    struct site *site = must_calloc(1, sizeof *site);
    options.trace = site->trace = open_memstream(&site->log, &site->log_size);
    site->cluster = toy_create(options);
    site->world = site->cluster->world;
    site->network = &site->world->network;
    return site;
}

int site_tear_down(void **state)
{
    struct site *site = *state;
    toy_destroy(site->cluster);
    (void)fclose(site->trace);
    free(site->log);
    free(site);
    return 0;
}

int times_logged(const struct site *site, const char *text)
{
    int count = 0;
    (void)fflush(site->trace);
    for (const char *at = site->log; (at = strstr(at, text)) != NULL; at++)
        count++;
    return count;
}
