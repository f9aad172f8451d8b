/* RAFT: commands about the cluster's members, and this node's copy of the replicated state. */
#include "node/commands/raft.h"

#include <inttypes.h>
#include <stdio.h>

#include "node/commands/families.h"
#include "node/commands/snapshot_fetch.h"

static void run_snapshot(struct call *call)
{
    call->connection->suspended = true;
    applier_request_snapshot(call->instance->applier, &call->connection->snapshot);
}

void raft_answer_snapshot(struct connection *connection, const struct error *error)
{
    if (error == NULL) {
        reply_status(&connection->reply, "OK");
        return;
    }
    struct error refusal;
    error_set(&refusal, 0, "ERR cannot take a snapshot: %s", error->text);
    reply_error(&connection->reply, refusal.text);
}

static void run_digest(struct call *call)
{
    char digest[17];
    (void)snprintf(digest, sizeof digest, "%016" PRIx64, call->instance->keyspace->digest);
    reply_array(call->reply, 2);
    reply_integer(call->reply, (int64_t)applier_status(call->instance->applier)->applied_index);
    reply_text(call->reply, digest);
}

static const char *state_of(const struct member_report *report,
                            const struct replication_status *status)
{
    if (strcmp(report->member.name, status->leader) == 0)
        return "leader";
    return report->live ? "follower" : "unreachable";
}

void raft_describe_members(const struct replication_status *status, struct buffer *out)
{
    for (size_t i = 0; i < status->member_count; i++) {
        const struct member_report *report = &status->members[i];
        const struct member *member = &report->member;
        buffer_printf(out,
                      "raft_member%zu:name=%s,role=%s,state=%s,zone=%s,client_address=%s,"
                      "peer_address=%s,lag=%" PRIu64 "\r\n",
                      i, member->name, member_role_name(member->role), state_of(report, status),
                      member->zone, member->client_address, member->address, report->lag);
    }
}

static void run_members(struct call *call)
{
    const struct replication_status *status = applier_status(call->instance->applier);
    reply_array(call->reply, status->member_count);
    for (size_t i = 0; i < status->member_count; i++) {
        const struct member *member = &status->members[i].member;
        const char *const fields[][2] = {
            {"name", member->name},
            {"role", member_role_name(member->role)},
            {"state", state_of(&status->members[i], status)},
            {"zone", member->zone},
            {"client_address", member->client_address},
            {"peer_address", member->address},
        };
        reply_map(call->reply, COUNT_OF(fields) + 1);
        for (size_t field = 0; field < COUNT_OF(fields); field++) {
            reply_text(call->reply, fields[field][0]);
            reply_text(call->reply, fields[field][1]);
        }
        reply_text(call->reply, "lag");
        reply_integer(call->reply, (int64_t)status->members[i].lag);
    }
}

/* The command has passed a barrier, so the name means the member that has it now. */
static void request_change(struct call *call, enum change_kind kind, struct slice name)
{
    const struct replication_status *status = applier_status(call->instance->applier);
    for (size_t i = 0; i < status->member_count; i++) {
        const struct member *member = &status->members[i].member;
        if (slice_equal(name, slice_of(member->name))) {
            call->connection->suspended = true;
            applier_request_change(call->instance->applier, &(struct change){kind, *member},
                                   &call->connection->change);
            return;
        }
    }
    struct error error;
    error_set(&error, 0, "ERR no member is named '%.*s'; see RAFT MEMBERS", quoted_size(name),
              name.data);
    reply_error(call->reply, error.text);
}

void raft_answer_change(struct connection *connection, enum change_outcome outcome,
                        const struct error *reason)
{
    struct error error;
    if (outcome == CHANGE_MADE) {
        reply_status(&connection->reply, "OK");
        return;
    }
    if (outcome == CHANGE_REFUSED)
        error_set(&error, 0, "ERR %s", reason->text);
    else if (outcome == CHANGE_PUT_OFF)
        error_set(&error, 0, "TRYAGAIN %s; the change did not take effect", reason->text);
    else
        error_set(&error, 0,
                  "TIMEOUT the cluster did not confirm the change in time; see RAFT MEMBERS");
    reply_error(&connection->reply, error.text);
}

static void run_promote(struct call *call)
{
    request_change(call, CHANGE_PROMOTE, call->argv[2]);
}

static void run_demote(struct call *call)
{
    request_change(call, CHANGE_DEMOTE, call->argv[2]);
}

static void run_remove(struct call *call)
{
    request_change(call, CHANGE_REMOVE, call->argv[2]);
}

static bool parse_transfer(struct call *call, struct error *error)
{
    return call->argc <= 3 || refuse_count(call->command, error);
}

static void run_transfer(struct call *call)
{
    const char *leader = applier_status(call->instance->applier)->leader;
    if (call->argc == 3)
        request_change(call, CHANGE_LEAD, call->argv[2]);
    else if (leader[0] != '\0')
        request_change(call, CHANGE_STEP_DOWN, slice_of(leader));
    else
        reply_error(call->reply, "TRYAGAIN there is no leader just now");
}

const struct command raft_commands[] = {
    {
        .name = "raft",
        .arity = -2,
        .flags = COMMAND_CONTAINER,
        .summary = "Inspect and steer replication.",
    },
    {
        .name = "raft|snapshot",
        .arity = 2,
        .flags = COMMAND_ALONE | COMMAND_ADMIN,
        .summary = "Take a snapshot on this node.",
        .run = run_snapshot,
    },
    {
        .name = "raft|fetch",
        .arity = 3,
        .flags = COMMAND_ALONE | COMMAND_ADMIN,
        .summary = "Get the size of this node's snapshot, and its bytes from an offset on.",
        .parse = snapshot_fetch_parse,
        .run = snapshot_fetch_run,
    },
    {
        .name = "raft|digest",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_ALONE,
        .summary = "Get this node's applied index and the digest of its data.",
        .run = run_digest,
    },
    {
        .name = "raft|members",
        .arity = 2,
        .flags = COMMAND_READ | COMMAND_ALONE | COMMAND_BEST_EFFORT,
        .summary = "List the members, with their roles, zones, addresses and lag.",
        .run = run_members,
    },
    {
        .name = "raft|promote",
        .arity = 3,
        .flags = COMMAND_READ | COMMAND_ALONE | COMMAND_ADMIN,
        .summary = "Give a replica a vote.",
        .run = run_promote,
    },
    {
        .name = "raft|demote",
        .arity = 3,
        .flags = COMMAND_READ | COMMAND_ALONE | COMMAND_ADMIN,
        .summary = "Make a voter a replica.",
        .run = run_demote,
    },
    {
        .name = "raft|remove",
        .arity = 3,
        .flags = COMMAND_READ | COMMAND_ALONE | COMMAND_ADMIN,
        .summary = "Take a member out of the cluster for good.",
        .run = run_remove,
    },
    {
        .name = "raft|transfer",
        .arity = -2,
        .flags = COMMAND_READ | COMMAND_ALONE | COMMAND_ADMIN,
        .summary = "Pass the leadership to the named voter, or to any other.",
        .parse = parse_transfer,
        .run = run_transfer,
    },
    {0},
};
