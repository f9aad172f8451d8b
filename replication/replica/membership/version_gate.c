#include "replication/replica/membership/version_gate.h"

#include <sys/param.h>

enum {
    COMPLAINT_INTERVAL_MS = 10000
};

/* Until the apply queue has reached this term, an earlier leader's raising entry may lie ahead. */
static bool has_seen_earlier_terms(const struct version_gate *gate, const struct core *core)
{
    return log_term_at(&core->journal.log, gate->apply_queue->index) == core_term(core);
}

/* The highest that the log is known to raise the cluster to, committed or not. */
static uint32_t logged_version(const struct version_gate *gate, const struct core *core)
{
    uint32_t submitted = gate->submitted_term == core_term(core) ? gate->submitted_version : 0;
    return MAX(gate->apply_queue->cluster_version, submitted);
}

static uint32_t supported_by_all(const struct core *core, const struct membership *membership)
{
    uint32_t version = core->identity.support.max;
    for (int i = 0; i < membership->count; i++) {
        int peer = identity_find(&core->identity, membership->members[i].id);
        version = MIN(version, links_version_support(core->links, peer).max);
    }
    return version;
}

void version_gate_turn(struct version_gate *gate, struct core *core)
{
    const struct identity *identity = &core->identity;
    if (logged_version(gate, core) >= identity->support.max ||
        !consensus_can_submit(core->consensus))
        return;
    /* Both, since a change of members that is not committed may yet be undone. */
    uint32_t version = MIN(supported_by_all(core, &identity->latest),
                           supported_by_all(core, &identity->committed));
    /* A node that replays its log after a start would otherwise raise the version a second time. */
    bool may_be_in_log =
        (version <= identity->cluster_version || core_awaits_first_version(core)) &&
        !has_seen_earlier_terms(gate, core);
    if (version <= logged_version(gate, core) || may_be_in_log)
        return;

    host_log(core->host, LOG_INFO, "every member supports cluster version %u; raising it", version);
    gate->submitted_term = core_term(core);
    gate->submitted_version = version;
    struct log_position next = {core->journal.log.last.index + 1, core_term(core)};
    consensus_submit(core->consensus, cluster_version_entry(next, version));
}

Wire__ChangeAnswer__Decision version_gate_admit(struct version_gate *gate, struct core *core,
                                                const char *name, struct version_support support,
                                                struct error *reason)
{
    uint32_t version = MAX(logged_version(gate, core), core->identity.cluster_version);
    if (!cluster_version_check(name, support, version, reason)) {
        if (core->alarm.now_ms >= gate->next_complaint_ms) {
            gate->next_complaint_ms = core->alarm.now_ms + COMPLAINT_INTERVAL_MS;
            host_log(core->host, LOG_WARNING, "not adding %s: %s", name, reason->text);
        }
        return WIRE__CHANGE_ANSWER__DECISION__REFUSED;
    }
    if (support.max < CLUSTER_VERSION_NEWEST && !has_seen_earlier_terms(gate, core)) {
        error_set(reason, 0, "the leader does not know the cluster version yet");
        return WIRE__CHANGE_ANSWER__DECISION__LATER;
    }
    return WIRE__CHANGE_ANSWER__DECISION__UNDER_WAY;
}
