/* Whatever its peers send, a Raft node stays within its memory and trips no assertion. The input is
 * a series of steps: a byte that chooses a link and a wait, a byte of length, and that many bytes.
 */
#include <assert.h>
#include <endian.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "replication/links/links.h"
#include "replication/replica/raft_node.h"
#include "replication/tests/blind_checksums.h"
#include "replication/tests/sim_disk.h"
#include "replication/tests/sim_host.h"

enum {
    PEER_COUNT = 2,
    CHANNEL_COUNT = PEER_COUNT * LANE_COUNT + 1, /* the last has not said Hello */
    UNFRAMED = 0x80,
};

struct channel {
    struct channel_events *events; /* NULL while it is closed */
};

struct bench {
    struct sim_clock clock;
    struct sim_machine machine;
    struct sim_loop loop;
    struct network network;
    struct channel channels[CHANNEL_COUNT];
    struct channel unanswered; /* stands for all that the Raft node dials */
    struct raft_node *raft_node;
    struct membership members;
};

static bool is_numeric(const char *address)
{
    (void)address;
    return true;
}

static struct channel *dial(struct network *network, const char *address,
                            struct channel_events *events)
{
    (void)address;
    (void)events;
    return &CONTAINER_OF(network, struct bench, network)->unanswered;
}

static void send_nowhere(struct channel *channel, struct buffer *bytes)
{
    (void)channel;
    bytes->size = 0;
}

static size_t backlog(const struct channel *channel)
{
    (void)channel;
    return 0;
}

static void close_channel(struct channel *channel)
{
    channel->events = NULL;
}

static uint64_t turn(struct sim_loop *loop, struct mail_queue *inbox, struct mail_queue *outbox)
{
    struct bench *bench = CONTAINER_OF(loop, struct bench, loop);
    uint64_t next_ms = raft_node_turn(bench->raft_node, inbox, outbox);
    for (const struct mail *mail = outbox->first; mail != NULL; mail = mail->next) {
        if (mail->kind == MAIL_VIEW)
            bench->members.members[0].id = mail->view->status.node_id;
    }
    mail_free_all(outbox);
    return next_ms;
}

static void run_for(struct bench *bench, uint64_t duration_ms)
{
    uint64_t end_us = bench->clock.now_us + duration_ms * US_PER_MS;
    sim_loop_wake(&bench->loop);
    while (sim_clock_step(&bench->clock, end_us))
        continue;
}

static void receive(struct channel *channel, struct buffer *bytes)
{
    if (channel->events != NULL && bytes->size > 0)
        channel->events->received(channel->events, buffer_slice(bytes));
    buffer_release(bytes);
}

static struct channel *open_channel(struct bench *bench, int number)
{
    struct channel *channel = &bench->channels[number];
    if (channel->events != NULL)
        return channel;
    channel->events = bench->network.acceptor->accept(bench->network.acceptor, channel);
    struct identity sender = {
        .cluster_id = identity_cluster_id_of((struct slice){0}),
        .joined_index = 1,
        .support = {CLUSTER_VERSION_NEWEST, CLUSTER_VERSION_NEWEST},
        .peers = {bench->members.members[1 + number / LANE_COUNT], bench->members.members[0]},
        .committed = bench->members,
        .committed_index = 1,
    };
    struct buffer hello = {0};
    if (number < PEER_COUNT * LANE_COUNT)
        handshake_append_hello(&sender, 1, (unsigned)number % LANE_COUNT, &hello);
    receive(channel, &hello);
    return channel;
}

static void take_step(struct bench *bench, uint8_t choice, struct slice body)
{
    static const uint64_t waits_ms[] = {0, 1, 60, 700};
    uint32_t size = htole32((uint32_t)body.size);
    const uint32_t header[] = {size, ~size, 0, 0};
    struct buffer bytes = {0};
    if ((choice & UNFRAMED) == 0)
        buffer_append(&bytes, header, sizeof header);
    buffer_append(&bytes, body.data, body.size);
    receive(open_channel(bench, (choice >> 2 & 7) % CHANNEL_COUNT), &bytes);
    run_for(bench, waits_ms[choice & 3]);
}

static void found_cluster(struct bench *bench, struct disk *disk)
{
    struct error error;
    struct membership founders = {.count = 3,
                                  .members = {{.name = "a"}, {.name = "b"}, {.name = "c"}}};
    struct raft_node_options options = {.name = "a", .founders = &founders, .segment_size = 4096};
    bench->raft_node = raft_node_open(&options, &bench->loop.host, disk, &bench->network, &error);
    bench->members = founders;
    bench->members.members[1].id = 2;
    bench->members.members[2].id = 4;
    run_for(bench, 1);
    open_channel(bench, 0);
    run_for(bench, 1);
    assert(bench->channels[0].events == NULL); /* its Hello came before there was a cluster */
}

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bench bench = {
        .network = {.is_numeric = is_numeric,
                    .dial = dial,
                    .send = send_nowhere,
                    .backlog = backlog,
                    .close = close_channel},
    };
    struct sim_disk *disk = sim_disk_create(1);
    bench.machine.clock = &bench.clock;
    sim_loop_init(&bench.loop, &bench.machine);
    bench.loop.turn = turn;
    bench.loop.partner = &bench.loop;
    found_cluster(&bench, sim_disk_interface(disk));

    for (size_t at = 0; at + 2 <= size; at += 2 + data[at + 1])
        take_step(&bench, data[at],
                  (struct slice){(const char *)data + at + 2, MIN(data[at + 1], size - at - 2)});

    sim_loop_halt(&bench.loop);
    raft_node_close(bench.raft_node);
    sim_disk_destroy(disk);
    sim_clock_release(&bench.clock);
    return 0;
}
