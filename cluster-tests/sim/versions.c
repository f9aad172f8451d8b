#include "cluster-tests/sim/versions.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cluster-tests/sim/roster.h"

_Static_assert(CLUSTER_VERSION_NEWEST == CLUSTER_VERSION_OLDEST + 1, "one rise is tracked");

/* One start of a node. Its place in the list labels its connections. */
struct sim_process {
    uint64_t node_id; /* 0 if the start failed */
    uint32_t max_version;
    uint32_t shown_version; /* in its status; 0 until it knows one */
};

/* The nodes that a leader had reason to count on when it appended a raising entry. */
struct rise_attempt {
    uint64_t node_ids[2 * SIM_MAX_NODES]; /* a wiped node may be there under two */
    size_t count;
};

struct versions {
    struct buffer processes;
    struct buffer attempts;
    uint64_t rise_index;   /* of the first raising entry that was committed */
    uint64_t committed_us; /* when that was seen */
    uint64_t acted_on_us;  /* when any node first went by the new version */
};

struct versions *versions_create(void)
{
    struct versions *versions = must_calloc(1, sizeof *versions);
    versions->rise_index = versions->committed_us = versions->acted_on_us = NEVER;
    return versions;
}

void versions_destroy(struct versions *versions)
{
    buffer_release(&versions->processes);
    buffer_release(&versions->attempts);
    free(versions);
}

static size_t process_count(const struct run *run)
{
    return run->versions->processes.size / sizeof(struct sim_process);
}

static struct sim_process *process_at(const struct run *run, uint64_t label)
{
    return (struct sim_process *)run->versions->processes.data + label;
}

/* The running one, or else the last. */
static struct sim_process *process_of(const struct run *run, int node)
{
    return process_at(run, run->world->network.ports[node].label);
}

static uint32_t installed_version(const struct run *run, int node)
{
    uint32_t setting = run_node(run, node)->max_cluster_version;
    return setting != 0 ? setting : CLUSTER_VERSION_NEWEST;
}

void versions_install(struct run *run, int node, uint32_t max_version)
{
    run_note(run, "%s: will start with support for version %u", run_name(run, node), max_version);
    run_node(run, node)->max_cluster_version = max_version;
}

bool versions_is_held_back(const struct run *run, int node)
{
    return installed_version(run, node) < CLUSTER_VERSION_NEWEST ||
           (server_of(run, node)->node != NULL &&
            process_of(run, node)->max_version < CLUSTER_VERSION_NEWEST);
}

static uint32_t version_after(const struct run *run, uint64_t index)
{
    return index >= run->versions->rise_index ? CLUSTER_VERSION_NEWEST : CLUSTER_VERSION_OLDEST;
}

uint32_t versions_current(const struct run *run)
{
    return version_after(run, NEVER - 1);
}

bool versions_have_risen(const struct run *run)
{
    return run->versions->acted_on_us != NEVER;
}

void versions_see_start(struct run *run, int node)
{
    struct sim_process process = {.max_version = installed_version(run, node)};
    run->world->network.ports[node].label = process_count(run);
    buffer_append(&run->versions->processes, &process, sizeof process);
}

void versions_see_id(struct run *run, int node, uint64_t node_id)
{
    process_of(run, node)->node_id = node_id;
}

/* ---- The rise ---- */

static bool counted_on(const struct rise_attempt *attempt, uint64_t node_id)
{
    for (size_t i = 0; i < attempt->count; i++) {
        if (attempt->node_ids[i] == node_id)
            return true;
    }
    return false;
}

/* A process that has died counts for as long as the leader has not noticed. */
void versions_see_log(struct run *run, int node, const char *line)
{
    if (strstr(line, "raising it") == NULL)
        return;
    struct rise_attempt attempt = {0};
    for (uint64_t label = 0; label < process_count(run); label++) {
        const struct sim_process *process = process_at(run, label);
        bool is_heard = process == process_of(run, node) ||
                        sim_network_has_channel_from(&run->world->network, node, label);
        if (is_heard && process->max_version == CLUSTER_VERSION_NEWEST &&
            !counted_on(&attempt, process->node_id) && attempt.count < COUNT_OF(attempt.node_ids))
            attempt.node_ids[attempt.count++] = process->node_id;
    }
    buffer_append(&run->versions->attempts, &attempt, sizeof attempt);
}

static bool has_ever_supported(const struct run *run, uint64_t node_id)
{
    for (uint64_t label = 0; label < process_count(run); label++) {
        const struct sim_process *process = process_at(run, label);
        if (process->node_id == node_id && process->max_version == CLUSTER_VERSION_NEWEST)
            return true;
    }
    return false;
}

/* Without an attempt, as at the bootstrap, each member must have said so at some time. */
static bool had_all_members(const struct run *run, const struct rise_attempt *attempt)
{
    for (int node = 0; node < run_node_count(run); node++) {
        const struct member *member = roster_member(run, node);
        if (member != NULL && !(attempt != NULL ? counted_on(attempt, member->id)
                                                : has_ever_supported(run, member->id)))
            return false;
    }
    return true;
}

static bool was_rise_supported(const struct run *run, const struct entry *entry)
{
    if (entry->term == 1)
        return had_all_members(run, NULL);
    const struct rise_attempt *attempts = (const struct rise_attempt *)run->versions->attempts.data;
    for (size_t i = 0; i < run->versions->attempts.size / sizeof *attempts; i++) {
        if (had_all_members(run, &attempts[i]))
            return true;
    }
    return false;
}

static void note_acted_on(struct run *run)
{
    run->versions->acted_on_us = MIN(run->versions->acted_on_us, run_now_us(run));
}

static void see_rise(struct run *run, const struct entry *entry)
{
    REQUIRE(run, was_rise_supported(run, entry),
            "entry %" PRIu64 " raises the version without the support of every member",
            entry->index);
    run_note(run, "from index %" PRIu64 " the cluster version is %d", entry->index,
             CLUSTER_VERSION_NEWEST);
    run->versions->rise_index = entry->index;
    run->versions->committed_us = run_now_us(run);
    note_acted_on(run);
    if (entry->term > 1)
        run_count(run, TALLY_VERSION_RISE);
}

/* ---- What each node applies ---- */

static void require_support(const struct run *run, int node, uint64_t index)
{
    REQUIRE(run, process_of(run, node)->max_version >= version_after(run, index),
            "%s is given index %" PRIu64 " to apply, whose version it does not support",
            run_name(run, node), index);
}

static void require_version(const struct run *run, int node, uint64_t index, uint32_t version)
{
    REQUIRE(run, version == version_after(run, index),
            "at index %" PRIu64 ", %s has version %u where the log says %u", index,
            run_name(run, node), version, version_after(run, index));
}

void versions_see_mail(struct run *run, int node, const struct mail *mail)
{
    if (mail->kind == MAIL_COMMITTED) {
        if (run->versions->rise_index == NEVER && cluster_version_raised_by(mail->entry) != 0)
            see_rise(run, mail->entry);
        require_support(run, node, mail->entry->index);
    } else if (mail->kind == MAIL_LOAD) {
        const Wire__SnapshotHeader *header = snapshot_reader_header(mail->snapshot);
        require_version(run, node, header->index, header->version);
        require_support(run, node, header->index);
    }
}

void versions_see_proposal(struct run *run, int node, const struct committed *committed)
{
    require_version(run, node, committed->index, committed->version);
}

/* It may be ahead of the applied index. After a restart it may be behind the cluster's. */
void versions_see_status(struct run *run, int node)
{
    const struct replication_status *status = server_status(run, node);
    struct sim_process *process = process_of(run, node);
    uint32_t applied = status->applied_index > 1 ? version_after(run, status->applied_index) : 0;
    uint32_t least = MAX(process->shown_version, applied);
    REQUIRE(run, status->cluster_version >= least, "%s has fallen from version %u to %u",
            run_name(run, node), least, status->cluster_version);
    process->shown_version = status->cluster_version;
    if (status->cluster_version > CLUSTER_VERSION_OLDEST)
        note_acted_on(run);
}

bool versions_explain(struct run *run, int node, const struct error *error)
{
    if (strstr(error->text, "and cannot go back") == NULL ||
        process_of(run, node)->max_version == CLUSTER_VERSION_NEWEST)
        return false;
    note_acted_on(run); /* so it had better be true */
    run_count(run, TALLY_KEPT_OUT);
    versions_install(run, node, CLUSTER_VERSION_NEWEST);
    return true;
}

/* ---- What clients see ---- */

void versions_check_write(const struct run *run, const struct operation *write, uint32_t version)
{
    REQUIRE(run, version == CLUSTER_VERSION_NEWEST || write->sent_us <= run->versions->acted_on_us,
            "#%" PRId64 " is applied at version %u, though a node had gone by a higher one",
            write->tag - TAG_BASE, version);
}

void versions_check_refusal(struct run *run, const struct operation *operation)
{
    REQUIRE(run, operation->sent_us <= run->versions->committed_us,
            "#%" PRId64 " is refused as too new, though it was sent after the rise",
            operation->tag - TAG_BASE);
    run_count(run, TALLY_TOO_NEW);
}
