#include "replication/status.h"

const char *stall_name(enum stalled_part stall)
{
    static const char *const names[] = {
        [STALL_NONE] = "none",
        [STALL_DISK] = "disk",
        [STALL_MACHINE] = "state-machine",
        [STALL_PROCESS] = "process",
    };
    return names[stall];
}

static const char *obstacle(const struct member_report *report, uint32_t wanted)
{
    if (report->support.max == 0)
        return report->live ? "is out of this node's reach" : "is down";
    return report->support.newest >= wanted ? "is held back by --max-cluster-version"
                                            : "runs an older rankd";
}

void cluster_version_explain(const struct replication_status *status, uint32_t wanted,
                             struct error *why)
{
    struct buffer text = {0};
    for (size_t i = 0; i < status->member_count; i++) {
        const struct member_report *report = &status->members[i];
        if (report->support.max < wanted)
            buffer_printf(&text, "%s%s %s", text.size > 0 ? ", " : "", report->member.name,
                          obstacle(report, wanted));
    }
    if (text.size > 0)
        error_set(why, 0, "%.*s", (int)text.size, text.data);
    else if (status->member_count == 0)
        error_set(why, 0, "this node does not know the members yet");
    else
        error_set(why, 0, "every member supports it, and the leader has yet to commit it");
    buffer_release(&text);
}

uint64_t history_seconds(const struct replication_status *status, uint64_t monotonic_ms)
{
    int64_t age_ms = cluster_time_at(status->time, monotonic_ms).time_ms - status->history.time_ms;
    return status->history.time_ms != 0 && age_ms > 0 ? (uint64_t)age_ms / 1000 : 0;
}
