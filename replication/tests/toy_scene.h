/* What the scripted tests on a toy cluster share. */
#pragma once

#include <setjmp.h>

#include "replication/tests/toy_cluster.h"

#include <cmocka.h>

/* Who was what when the test began. */
struct scene {
    struct toy_cluster *cluster;
    struct sim_world *world;
    struct sim_network *network;
    int leader;
    int first; /* the follower that would campaign first */
    int second;
};

/* A running cluster of three. */
struct scene scene_of(struct sim_options options);

/* cmocka's set-up and tear-down for a scene with the toy's own options. */
int scene_set_up(void **state);
int scene_tear_down(void **state);

#define SCENE_TEST(name) cmocka_unit_test_setup_teardown(name, scene_set_up, scene_tear_down)

static inline uint64_t scene_now_ms(const struct scene *scene)
{
    return scene->world->clock.now_us / US_PER_MS;
}

/* Isolates the node, and breaks its connections so that the others notice at once. */
void scene_cut_off(const struct scene *scene, int node);

void scene_set_job_delay(const struct scene *scene, int node, uint64_t delay_ms);
