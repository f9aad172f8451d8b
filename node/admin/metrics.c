#include "node/admin/metrics.h"

#include <inttypes.h>

#include "node/clients/subscriptions.h"
#include "node/commands/table.h"
#include "node/version.h"

#define SECONDS_PER_NS 1e-9
#define SECONDS_PER_US 1e-6
#define SECONDS_PER_MS 1e-3

/* By Prometheus's convention, the name tells a counter from a gauge. */
static void describe(struct buffer *out, const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');
    buffer_printf(out, "# HELP rankd_%s %s\n# TYPE rankd_%s %s\n", name, help, name,
                  suffix != NULL && strcmp(suffix, "_total") == 0 ? "counter" : "gauge");
}

static void put(struct buffer *out, const char *name, uint64_t value, const char *help)
{
    describe(out, name, help);
    buffer_printf(out, "rankd_%s %" PRIu64 "\n", name, value);
}

static void put_seconds(struct buffer *out, const char *name, double value, const char *help)
{
    describe(out, name, help);
    buffer_printf(out, "rankd_%s %.3f\n", name, value);
}

static void put_labelled(struct buffer *out, const char *name, const char *label, const char *text,
                         double value)
{
    buffer_printf(out, "rankd_%s{%s=\"", name, label);
    for (; *text != '\0'; text++) {
        bool is_plain = *text >= ' ' && *text <= '~' && *text != '"' && *text != '\\';
        buffer_append(out, is_plain ? text : "?", 1);
    }
    buffer_printf(out, "\"} %.15g\n", value);
}

/* `first_bound` and `scale` turn the histogram's unit and its values into the metric's. */
static void put_histogram(struct buffer *out, const char *name, const struct histogram *histogram,
                          double first_bound, double scale, const char *help)
{
    buffer_printf(out, "# HELP rankd_%s %s\n# TYPE rankd_%s histogram\n", name, help, name);
    uint64_t count = 0;
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS - 1; bucket++) {
        count += histogram->counts[bucket];
        buffer_printf(out, "rankd_%s_bucket{le=\"%.9g\"} %" PRIu64 "\n", name,
                      first_bound * (1 << bucket), count);
    }
    count += histogram->counts[HISTOGRAM_BUCKETS - 1];
    buffer_printf(out, "rankd_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    buffer_printf(out, "rankd_%s_sum %.15g\n", name, (double)histogram->sum * scale);
    buffer_printf(out, "rankd_%s_count %" PRIu64 "\n", name, count);
}

static void put_times(struct buffer *out, const char *name, const struct histogram *histogram,
                      const char *help)
{
    put_histogram(out, name, histogram, SECONDS_PER_US, SECONDS_PER_NS, help);
}

static void put_node(struct buffer *out, const struct instance *instance, bool is_ready)
{
    const struct replication_status *status = applier_status(instance->applier);
    struct process_usage usage = instance->process.measure();
    uint64_t uptime_ms = instance->host->monotonic_ms(instance->host) - instance->started_ms;
    describe(out, "build_info", "The release that this node runs.");
    put_labelled(out, "build_info", "version", RANKD_VERSION, 1);
    describe(out, "node_info", "This node's name in its cluster.");
    put_labelled(out, "node_info", "name", status->name, 1);
    put(out, "ready", is_ready, "Whether /readyz succeeds.");
    put_seconds(out, "uptime_seconds", (double)uptime_ms * SECONDS_PER_MS,
                "How long the process has run.");
    put_seconds(out, "cpu_seconds_total",
                (double)(usage.user_us + usage.system_us) * SECONDS_PER_US,
                "CPU time of all threads.");
    put(out, "memory_resident_bytes", usage.resident_bytes, "The process's resident memory.");
    put(out, "memory_used_bytes", instance_used_bytes(instance), "What the data has allocated.");
    put(out, "memory_node_limit_bytes", (uint64_t)instance->max_memory,
        "This node's maxmemory, or 0 for none.");
    put(out, "memory_limit_bytes", status->memory_limit,
        "The limit in force: the smallest of the voters', or 0 for none.");

    uint64_t keys = 0;
    for (size_t i = 0; i < DATABASE_COUNT; i++)
        keys += database_size(&instance->keyspace->databases[i]);
    put(out, "keys", keys, "Keys in all databases.");
}

static void put_clients(struct buffer *out, const struct instance *instance)
{
    const struct statistics *statistics = &instance->statistics;
    put(out, "clients", statistics->connected_clients, "Open client connections.");
    put(out, "clients_limit", instance->process.max_clients, "How many may be open.");
    put(out, "clients_blocked", statistics->blocked_clients, "Clients in a blocking pop.");
    put(out, "clients_buffer_bytes", statistics->client_buffer_bytes,
        "Commands and replies that are held for clients.");
    put(out, "connections_total", statistics->connections_received, "Client connections accepted.");
    put(out, "connections_rejected_total", statistics->connections_rejected,
        "Connections turned away at the limit.");
    put(out, "connections_evicted_total", statistics->connections_evicted,
        "Connections closed to keep within maxmemory-clients.");
    put(out, "certificate_expiry_timestamp_seconds",
        (uint64_t)instance->process.certificate_until_s,
        "When the first certificate of the chain expires, or 0 without TLS.");
    put(out, "received_bytes_total", statistics->input_bytes, "Bytes from clients.");
    put(out, "sent_bytes_total", statistics->output_bytes, "Bytes to clients.");

    const struct table *topics = subscriptions_topics(instance->context.subscriptions)->by_name;
    put(out, "pubsub_clients", statistics->subscribed_clients, "Clients that have subscriptions.");
    put(out, "pubsub_channels", topics[TOPIC_CHANNEL].size + topics[TOPIC_SHARD_CHANNEL].size,
        "Channels that have subscribers on this node.");
    put(out, "pubsub_patterns", topics[TOPIC_PATTERN].size,
        "Patterns that have subscribers on this node.");
    put(out, "pubsub_dropped_total", statistics->subscribers_dropped,
        "Subscribers and monitors that were closed because they would have missed messages.");
}

static void put_tallies(struct buffer *out, const struct instance *instance)
{
    struct buffer times = {0};
    describe(out, "commands_total", "Commands of this node's clients.");
    describe(&times, "command_seconds_total", "Time spent running them, without waiting.");
    for (const struct command_listing *each = command_table_list(instance->context.commands);
         each->command != NULL; each++) {
        const char *name = each->command->name;
        struct command_tally tally = activity_tally(&instance->activity, each->command);
        if (tally.calls == 0)
            continue;
        put_labelled(out, "commands_total", "command", name, (double)tally.calls);
        put_labelled(&times, "command_seconds_total", "command", name,
                     (double)tally.time_ns * SECONDS_PER_NS);
    }
    buffer_append(out, times.data, times.size);
    buffer_release(&times);
}

static void put_commands(struct buffer *out, const struct activity *activity)
{
    describe(out, "errors_total", "Error replies, by their first word.");
    for (size_t i = 0; i < ERROR_CODE_COUNT; i++)
        put_labelled(out, "errors_total", "code", activity_error_code(i),
                     (double)activity->errors[i]);
    put(out, "slow_commands_total", slowlog_total(&activity->slowlog),
        "Commands that went into the slow log.");
    put_times(out, "command_duration_seconds", &activity->run_times,
              "Time to run a command, without waiting.");
    put_times(out, "commit_duration_seconds", &activity->commit_times,
              "From proposing a batch of commands until it is committed and its turn to run here.");
    put_times(out, "read_barrier_duration_seconds", &activity->read_index_times,
              "What a batch of linearizable reads waits for the cluster.");
    put_histogram(out, "batch_commands", &activity->batch_commands, 1, 1,
                  "Commands in a batch that this node proposed.");
    put_histogram(out, "batch_bytes", &activity->batch_bytes, 1, 1, "The size of such a batch.");
}

static void put_members(struct buffer *out, const struct replication_status *status)
{
    const struct member_report *end = status->members + status->member_count;
    uint64_t voters = 0;
    uint64_t live_voters = 0;
    describe(out, "raft_member_up", "Whether the leader hears from a member.");
    for (const struct member_report *each = status->members; each != end; each++) {
        put_labelled(out, "raft_member_up", "member", each->member.name, each->live);
        voters += each->member.role == MEMBER_VOTER;
        live_voters += each->member.role == MEMBER_VOTER && each->live;
    }
    describe(out, "raft_member_lag_entries", "Committed entries that are not on a member's disk.");
    for (const struct member_report *each = status->members; each != end; each++)
        put_labelled(out, "raft_member_lag_entries", "member", each->member.name,
                     (double)each->lag);
    put(out, "raft_voters", voters, "Members that vote.");
    put(out, "raft_voters_up", live_voters, "Those of them that are up.");
}

static void put_raft(struct buffer *out, const struct replication_status *status)
{
    put(out, "raft_is_leader", status->role == ROLE_LEADER, "Whether this node leads.");
    put(out, "raft_has_leader", status->leader[0] != '\0', "Whether it knows of a leader.");
    put(out, "raft_term", status->term, "Raft's term, which rises with each election.");
    put(out, "raft_leader_changes_total", status->leader_changes,
        "Newly elected leaders that this node has seen, after its first.");
    put(out, "raft_commit_index", status->commit_index, "The last entry known to be committed.");
    put(out, "raft_early_commits_total", status->early_commits,
        "Entries that this node found to be committed before the leader said so.");
    put(out, "raft_applied_index", status->applied_index, "The last entry applied here.");
    put(out, "raft_snapshot_index", status->snapshot_index, "The last entry in the snapshot.");
    put(out, "raft_cluster_version", status->cluster_version,
        "The cluster version, or 0 until this node is in a cluster.");
    put(out, "stalled", status->stall != STALL_NONE,
        "Whether this node's disk, state machine or process is stuck, or far slower than a "
        "majority's.");
    put(out, "disk_full", status->disk_full, "Whether this node's disk is full.");
    put(out, "disk_short", status->own_room != ROOM_TO_GROW,
        "Whether this node's disk has no room for more data.");

    const struct snapshot_record *snapshots = &status->snapshots;
    put(out, "snapshots_total", snapshots->written, "Snapshots written.");
    put(out, "snapshot_failures_total", snapshots->failed, "Snapshots that could not be written.");
    put(out, "snapshot_loads_total", snapshots->loaded, "Snapshots loaded, from disk or a peer.");
    put_seconds(out, "snapshot_last_duration_seconds",
                (double)snapshots->last_duration_ms * SECONDS_PER_MS,
                "How long the last one took to write.");
}

static void put_history(struct buffer *out, const struct instance *instance)
{
    const struct replication_status *status = applier_status(instance->applier);
    put(out, "history_seconds", history_seconds(status, instance->now_ms),
        "How far back this node's files can rebuild the data.");
    put(out, "history_index", status->history.index,
        "The earliest entry that they can go back to.");
    put(out, "history_bytes", status->history.bytes, "The files that are kept only for that.");
}

void metrics_write(const struct instance *instance, bool is_ready, const struct histogram *syncs,
                   struct buffer *out)
{
    put_node(out, instance, is_ready);
    put_clients(out, instance);
    put_tallies(out, instance);
    put_commands(out, &instance->activity);
    put_times(out, "fsync_duration_seconds", syncs, "Time to write to the log and sync it.");
    put_raft(out, applier_status(instance->applier));
    put_history(out, instance);
    put_members(out, applier_status(instance->applier));
}
