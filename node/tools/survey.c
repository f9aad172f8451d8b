#include "node/tools/survey.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "node/tools/info_text.h"
#include "node/tools/terminal.h"
#include "replication/status.h"

static struct slice member_line(struct slice info, size_t place)
{
    return info_field(info, short_text("raft_member%zu", place).text);
}

static uint64_t number_in(struct slice info, const char *name)
{
    return info_number(info_field(info, name));
}

static enum health trouble(struct finding *finding, enum health health, const char *text)
{
    error_set(&finding->trouble, 0, "%s", text);
    return health;
}

/* Keeps the health that it has unless `stall` names a part. */
static void note_stall(struct finding *finding, struct slice stall)
{
    if (slice_equal(stall, slice_of(stall_name(STALL_DISK))))
        finding->health =
            trouble(finding, HEALTH_STALLED, "its disk is stuck, or far slower than a majority's");
    else if (slice_equal(stall, slice_of(stall_name(STALL_MACHINE))))
        finding->health = trouble(finding, HEALTH_STALLED,
                                  "its state machine is stuck, or far slower than a majority's");
    else if (slice_equal(stall, slice_of(stall_name(STALL_PROCESS))))
        finding->health = trouble(finding, HEALTH_STALLED,
                                  "its process keeps standing still, as for lack of CPU or memory");
}

/* An entry gets through a cluster that is out of memory, but most writes would not. */
static enum health judge(struct finding *finding, struct remote *node)
{
    struct slice info = reply_bytes(finding->info);
    finding->memory_bytes = number_in(info, "used_memory");
    finding->has_history = info_field(info, "raft_history_seconds").size > 0;
    finding->history_seconds = number_in(info, "raft_history_seconds");
    finding->history_index = number_in(info, "raft_history_index");
    if (number_in(info, "loading") != 0)
        return trouble(finding, HEALTH_LOADING, "it is loading a snapshot");
    bool passed = node_pass_entry(node, &finding->trouble);
    if (!passed && finding->trouble.code != EAGAIN && finding->trouble.code != ETIMEDOUT)
        return HEALTH_UNREACHABLE;
    uint64_t limit = number_in(info, "maxmemory_cluster");
    bool is_over_limit = limit != 0 && finding->memory_bytes >= limit;
    finding->takes_writes =
        passed && !is_over_limit && number_in(info, "raft_cluster_disk_short") == 0;
    if (number_in(info, "raft_disk_full") != 0)
        return trouble(finding, HEALTH_DISK_FULL, "its disk is full");
    if (number_in(info, "raft_disk_short") != 0)
        return trouble(finding, HEALTH_DISK_FULL, "its disk has no room for more data");
    if (!passed)
        return HEALTH_NO_MAJORITY;
    return is_over_limit ? trouble(finding, HEALTH_MEMORY_FULL, "its data has reached maxmemory")
                         : HEALTH_OK;
}

/* A member may advertise a loopback address, or one that has since gone to another node. */
static bool check_identity(struct finding *finding, struct slice info)
{
    return (slice_equal(info_field(info, "raft_name"), finding->name) &&
            slice_equal(info_field(info, "raft_cluster_id"), finding->survey->cluster_id)) ||
           error_set(&finding->trouble, 0, "another node answers at %s", finding->address);
}

static void *visit_member(void *argument)
{
    struct finding *finding = argument;
    redisReply *info = NULL;
    struct remote *node =
        login_connect(finding->survey->access, finding->address, &info, &finding->trouble);
    finding->health = HEALTH_UNREACHABLE;
    if (node != NULL && check_identity(finding, reply_bytes(info))) {
        finding->info = info;
        finding->health = judge(finding, node);
        if (finding->health != HEALTH_LOADING)
            note_stall(finding, info_field(reply_bytes(info), "raft_stalled"));
    } else {
        freeReplyObject(info);
    }
    remote_close(node);
    return NULL;
}

/* A node that has not entered a cluster lists no members, and is shown alone. */
static void list_members(struct survey *survey, struct slice info, const char *address)
{
    struct slice own_name = info_field(info, "raft_name");
    for (; survey->count < MEMBERS_MAX; survey->count++) {
        struct slice line = member_line(info, survey->count);
        if (line.size == 0 && survey->count > 0)
            break;
        struct finding *finding = &survey->findings[survey->count];
        finding->name = line.size > 0 ? info_item(line, "name") : own_name;
        finding->zone = info_item(line, "zone");
        finding->role = info_item(line, "role");
        struct slice listed = slice_equal(finding->name, own_name)
                                  ? slice_of(address)
                                  : info_item(line, "client_address");
        (void)snprintf(finding->address, sizeof finding->address, "%.*s", (int)listed.size,
                       listed.data);
    }
}

static void visit_members(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct finding *finding = &survey->findings[i];
        finding->survey = survey;
        if (pthread_create(&finding->visitor, NULL, visit_member, finding) != 0)
            abort();
    }
    for (size_t i = 0; i < survey->count; i++)
        pthread_join(survey->findings[i].visitor, NULL);
}

/* The view of the latest term that names a leader, and the leader's own if that has answered. */
static struct slice choose_view(const struct survey *survey)
{
    struct slice best = slice_of("");
    for (size_t i = 0; i < survey->count; i++) {
        if (survey->findings[i].info == NULL || survey->findings[i].health == HEALTH_NO_MAJORITY)
            continue;
        struct slice info = reply_bytes(survey->findings[i].info);
        struct slice leader = info_field(info, "raft_leader");
        uint64_t term = number_in(info, "raft_term");
        uint64_t best_term = number_in(best, "raft_term");
        if (leader.size > 0 &&
            (term > best_term ||
             (term == best_term && slice_equal(leader, survey->findings[i].name))))
            best = info;
    }
    return best;
}

static void take_leaders_word(struct survey *survey)
{
    struct slice view = choose_view(survey);
    survey->leader = info_field(view, "raft_leader");
    for (size_t i = 0; i < survey->count; i++) {
        struct finding *finding = &survey->findings[i];
        if (slice_equal(finding->name, survey->leader))
            finding->role = slice_of("leader");
        for (size_t place = 0; place < MEMBERS_MAX && !finding->has_lag; place++) {
            struct slice line = member_line(view, place);
            finding->has_lag = slice_equal(info_item(line, "name"), finding->name);
            finding->lag = info_number(info_item(line, "lag"));
            if (finding->has_lag && finding->health != HEALTH_LOADING)
                note_stall(finding, info_item(line, "stalled"));
        }
    }
}

/* Only a member's peers can tell. It works for now, over links that it has dialled itself. */
static void check_peer_address(const struct survey *survey, struct finding *finding)
{
    char name[NODE_NAME_MAX + 1];
    (void)snprintf(name, sizeof name, "%.*s", (int)finding->name.size, finding->name.data);
    for (size_t i = 0; i < survey->count && finding->health == HEALTH_OK; i++) {
        const struct finding *peer = &survey->findings[i];
        if (peer->info == NULL)
            continue;
        struct slice address =
            info_item(info_field(reply_bytes(peer->info), "raft_wrong_addresses"), name);
        if (address.size == 0)
            continue;
        finding->health = HEALTH_WRONG_ADDRESS;
        error_set(&finding->trouble, 0, "%.*s cannot reach it at its listed peer address %.*s",
                  (int)peer->name.size, peer->name.data, (int)address.size, address.data);
    }
}

/* The highest that a node reports. Releases before version 2 report none, and name no blockers. */
static void find_cluster_version(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        if (survey->findings[i].info == NULL)
            continue;
        struct slice info = reply_bytes(survey->findings[i].info);
        struct slice field = info_field(info, "raft_cluster_version");
        uint64_t version = field.size > 0 ? info_number(field) : CLUSTER_VERSION_OLDEST;
        struct slice blockers = info_field(info, "raft_cluster_version_blockers");
        bool knows_best =
            blockers.size > 0 && (survey->version_blockers.size == 0 ||
                                  slice_equal(survey->findings[i].name, survey->leader));
        if (version > survey->cluster_version ||
            (version == survey->cluster_version && knows_best)) {
            survey->cluster_version = version;
            survey->version_blockers = blockers;
        }
    }
}

bool survey_take(struct survey *survey, const struct access *access, const char *address,
                 struct error *error)
{
    *survey = (struct survey){.access = access};
    struct remote *node = login_connect(access, address, &survey->first_info, error);
    if (node == NULL)
        return false;
    remote_close(node);
    struct slice info = reply_bytes(survey->first_info);
    survey->cluster_id = info_field(info, "raft_cluster_id");
    list_members(survey, info, address);
    visit_members(survey);
    take_leaders_word(survey);
    for (size_t i = 0; i < survey->count; i++)
        check_peer_address(survey, &survey->findings[i]);
    find_cluster_version(survey);
    return true;
}

void survey_release(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++)
        freeReplyObject(survey->findings[i].info);
    freeReplyObject(survey->first_info);
}
