#include "replication/runtime/runtime.h"

#include <stdlib.h>

#include "proto/base/memory.h"
#include "replication/replica/replica.h"
#include "replication/runtime/address.h"
#include "replication/runtime/founders.h"
#include "replication/runtime/loop_host.h"
#include "replication/runtime/posix_disk.h"
#include "replication/runtime/pump.h"
#include "replication/runtime/tcp_network.h"

/* With libuv's default of four, a peer's snapshot could wait behind a child, a chore and lookups.
 */
#define JOB_THREADS "12"

struct runtime {
    struct disk *disk;

    struct loop_host applier_host;
    struct pump applier_pump;
    struct applier *applier;

    struct roaming_loop replica_loop;
    struct loop_host replica_host;
    struct tcp_network network;
    struct mail_queue replica_inbox;
    struct replica *replica;
};

static uint64_t turn_applier(struct pump *pump, struct mail_queue *inbox)
{
    struct runtime *runtime = CONTAINER_OF(pump, struct runtime, applier_pump);
    struct roaming_loop *replica_loop = &runtime->replica_loop;
    struct mail_queue outbox = {0};
    roaming_loop_set_home_busy(replica_loop, true);
    uint64_t next_ms = applier_turn(runtime->applier, inbox, &outbox);
    roaming_loop_set_home_busy(replica_loop, false);

    if (outbox.first != NULL) {
        roaming_loop_enter(replica_loop);
        mail_move_all(&runtime->replica_inbox, &outbox);
        roaming_loop_leave(replica_loop);
    }
    if (applier_has_stopped(runtime->applier)) {
        roaming_loop_stop(replica_loop); /* first, so that nobody rings a doorbell that is closed */
        pump_stop(pump);
    }
    return next_ms;
}

static uint64_t turn_replica(struct roaming_loop *loop)
{
    struct runtime *runtime = CONTAINER_OF(loop, struct runtime, replica_loop);
    struct mail_queue outbox = {0};
    uint64_t next_ms = replica_turn(runtime->replica, &runtime->replica_inbox, &outbox);
    if (outbox.first != NULL)
        pump_deliver(&runtime->applier_pump, &outbox);
    return next_ms;
}

/* Nobody can dial 0.0.0.0 or [::]. */
static struct placement without_wildcards(struct placement placement)
{
    if (address_is_wildcard(placement.peer_listen))
        placement.peer_listen = NULL;
    if (address_is_wildcard(placement.client_address))
        placement.client_address = strrchr(placement.client_address, ':');
    return placement;
}

/* Where a node with a new directory will listen if it is given no --peer-listen. */
static const char *first_address(const struct runtime_options *options,
                                 const struct membership *founders)
{
    if (options->placement.peer_advertise != NULL)
        return options->placement.peer_advertise;
    return options->founders != NULL ? membership_find_name(founders, options->name)->address : "";
}

static bool open_replica(struct runtime *runtime, const struct runtime_options *options,
                         struct error *error)
{
    struct membership founders;
    if (!founders_from_options(options, &founders, error))
        return false;
    const char *peer_listen = options->placement.peer_listen;
    const char *lacking =
        options->peer_tls != NULL || options->insecure ? NULL : "--cluster-secret-file";
    if (peer_listen != NULL ? !tcp_network_listen(&runtime->network, peer_listen, lacking, error)
                            : !address_check(first_address(options, &founders), lacking, error))
        return false;
    runtime->disk = posix_disk_open(options->directory, error);
    if (runtime->disk == NULL)
        return false;

    struct replica_options replica_options = {
        .name = options->name,
        .placement = without_wildcards(options->placement),
        .segment_size = options->segment_size,
        .founders = &founders,
        .contact = options->contact,
        .as_replica = options->as_replica,
    };
    runtime->replica = replica_open(&replica_options, &runtime->replica_host.host, runtime->disk,
                                    &runtime->network.network, error);
    if (runtime->replica == NULL)
        return false;
    const char *address = replica_peer_address(runtime->replica);
    return peer_listen != NULL || address[0] == '\0' ||
           tcp_network_listen(&runtime->network, address, lacking, error);
}

/* Only while the replica's loop is not roaming. */
static void close_replica(struct runtime *runtime)
{
    tcp_network_close(&runtime->network);
    if (runtime->replica != NULL)
        replica_close(runtime->replica);
    roaming_loop_release(&runtime->replica_loop);
    if (runtime->disk != NULL)
        posix_disk_close(runtime->disk);
}

struct runtime *runtime_start(uv_loop_t *loop, const struct runtime_options *options,
                              struct state_machine *machine, struct error *error)
{
    setenv("UV_THREADPOOL_SIZE", JOB_THREADS, false);
    struct runtime *runtime = must_calloc(1, sizeof *runtime);
    if (!roaming_loop_init(&runtime->replica_loop, error)) {
        free(runtime);
        return NULL;
    }
    loop_host_init(&runtime->applier_host, loop, options->log);
    loop_host_init(&runtime->replica_host, &runtime->replica_loop.loop, options->log);
    runtime->replica_host.roaming = &runtime->replica_loop;
    tcp_network_init(&runtime->network, &runtime->replica_loop.loop, &runtime->replica_host.host,
                     options->peer_tls);
    if (!open_replica(runtime, options, error)) {
        close_replica(runtime);
        free(runtime);
        return NULL;
    }

    runtime->applier =
        applier_create(&options->applier, &runtime->applier_host.host, runtime->disk, machine);
    runtime->applier_pump.turn = turn_applier;
    runtime->replica_loop.turn = turn_replica;
    pump_start(&runtime->applier_pump, loop);
    /* Its first turn tells the applier who it is, before any client can ask. */
    roaming_loop_start(&runtime->replica_loop, loop);
    return runtime;
}

struct applier *runtime_applier(struct runtime *runtime)
{
    return runtime->applier;
}

const struct histogram *runtime_sync_times(const struct runtime *runtime)
{
    return &runtime->replica_loop.job_times;
}

struct host *runtime_host(struct runtime *runtime)
{
    return &runtime->applier_host.host;
}

void runtime_destroy(struct runtime *runtime)
{
    applier_destroy(runtime->applier);
    pump_release(&runtime->applier_pump);
    close_replica(runtime);
    free(runtime);
}
