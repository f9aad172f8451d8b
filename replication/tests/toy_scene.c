#include "replication/tests/toy_scene.h"

#include <stdlib.h>

#include "proto/base/memory.h"

struct scene scene_of(struct sim_options options)
{
    struct toy_cluster *cluster = toy_create_running(options);
    sim_world_run(cluster->world, 200); /* until every link is up */
    int leader = toy_leader(cluster);
    return (struct scene){
        .cluster = cluster,
        .world = cluster->world,
        .network = &cluster->world->network,
        .leader = leader,
        .first = leader == 0 ? 1 : 0,
        .second = leader == 2 ? 1 : 2,
    };
}

int scene_set_up(void **state)
{
    struct scene *scene = must_malloc(sizeof *scene);
    *scene = scene_of(toy_options());
    *state = scene;
    return 0;
}

int scene_tear_down(void **state)
{
    struct scene *scene = *state;
    toy_destroy(scene->cluster);
    free(scene);
    return 0;
}

void scene_cut_off(const struct scene *scene, int node)
{
    sim_node_isolate(toy_node(scene->cluster, node));
    for (int other = 0; other < scene->world->options.node_count; other++)
        sim_network_reset(scene->network, node, other, 100);
}

void scene_set_job_delay(const struct scene *scene, int node, uint64_t delay_ms)
{
    toy_node(scene->cluster, node)->machine.job_delay =
        (struct sim_delay){delay_ms * US_PER_MS, delay_ms * US_PER_MS};
}
