#include "replication/replica/audit.h"

#include <errno.h>
#include <inttypes.h>

#include "replication/storage/files.h"

enum {
    ASK_INTERVAL_MS = 100,
    ROUND_MS = 2000, /* for the peers that are behind to get there */
    WARNING_INTERVAL_MS = 60000,

    /* A node that is further behind than this is compared once it has caught up. */
    KEPT_DIGESTS = 32768,
};

static uint64_t digest_count(const struct audit *audit)
{
    return audit->digests.size / sizeof(uint64_t);
}

static uint64_t digest_at(const struct audit *audit, uint64_t index)
{
    return ((const uint64_t *)audit->digests.data)[index - audit->first_index];
}

void audit_take_digests(struct audit *audit, uint64_t first_index, struct slice digests)
{
    if (first_index != audit->first_index + digest_count(audit)) {
        audit->first_index = first_index;
        audit->digests.size = 0;
    } else if (digest_count(audit) >= 2 * KEPT_DIGESTS) {
        audit->first_index += KEPT_DIGESTS;
        buffer_consume(&audit->digests, KEPT_DIGESTS * sizeof(uint64_t));
    }
    buffer_append(&audit->digests, digests.data, digests.size);
}

void audit_answer_query(const struct audit *audit, struct core *core, int peer,
                        const Wire__DigestQuery *query)
{
    if (query->index - audit->first_index >= digest_count(audit))
        return;
    Wire__DigestReport report = WIRE__DIGEST_REPORT__INIT;
    report.index = query->index;
    report.digest = digest_at(audit, query->index);
    core_send(core, peer, &report.base);
}

static void note_digest(struct audit *audit, int peer, uint64_t digest)
{
    audit->round.reported |= peer_bit(peer);
    audit->round.digests[peer] = digest;
}

void audit_take_report(struct audit *audit, int peer, const Wire__DigestReport *report)
{
    if (report->index == audit->round.index)
        note_digest(audit, peer, report->digest);
}

static peer_set those_agreeing_with(const struct audit *audit, int peer)
{
    peer_set agreeing = 0;
    FOR_EACH_IN (audit->round.reported, other) {
        if (audit->round.digests[other] == audit->round.digests[peer])
            agreeing |= peer_bit(other);
    }
    return agreeing;
}

static void mark_directory(struct core *core, uint64_t index)
{
    core->journal.state.diverged_index = index;
    journal_state_changed(&core->journal);
}

/* A node that drops a damaged last write raises its term, so this does not take it for a copy. */
void audit_check_acknowledged(struct core *core, const Wire__Pulse *pulse)
{
    uint64_t last_index = core->journal.log.last.index;
    if (pulse->term != core_term(core) || pulse->acknowledged_index <= last_index ||
        core->journal.state.diverged_index != 0)
        return;
    host_log(core->host, LOG_WARNING,
             "this node has acknowledged log entry %" PRIu64 ", but its log ends at %" PRIu64
             ": %s is an old copy of its directory, or the disk has lost synced writes",
             pulse->acknowledged_index, last_index, core->disk->path);
    mark_directory(core, last_index + 1);
}

static void end_round_if_decided(struct audit *audit, struct core *core)
{
    uint64_t index = audit->round.index;
    peer_set on_our_side = those_agreeing_with(audit, SELF);
    peer_set against = audit->round.reported & ~on_our_side;
    FOR_EACH_IN (against, peer) {
        if (core_has_majority(core, those_agreeing_with(audit, peer)))
            mark_directory(core, index);
    }
    if (core_has_majority(core, on_our_side))
        audit->agreed_index = index;
    else if (!alarm_due(&core->alarm, audit->round.end_ms))
        return;
    else if (against != 0 && alarm_repeat(&core->alarm, &audit->warn_ms, WARNING_INTERVAL_MS))
        host_log(core->host, LOG_WARNING,
                 "at log index %" PRIu64 " the data of this node differs from that of %s, and no "
                 "majority says which is right",
                 index, core_member(core, peer_set_first(against))->name);
    audit->round.index = 0;
}

static void ask(struct audit *audit, struct core *core)
{
    if (audit->round.index == 0) {
        audit->round.index = audit->first_index + digest_count(audit) - 1;
        audit->round.end_ms = core->alarm.now_ms + ROUND_MS;
        audit->round.reported = 0;
        note_digest(audit, SELF, digest_at(audit, audit->round.index));
    }
    Wire__DigestQuery query = WIRE__DIGEST_QUERY__INIT;
    query.index = audit->round.index;
    FOR_EACH_IN (core_voters(core) & ~audit->round.reported, peer)
        core_send(core, peer, &query.base);
}

void audit_turn(struct audit *audit, struct core *core)
{
    if (core->journal.state.diverged_index != 0)
        return;
    if (audit->round.index != 0)
        end_round_if_decided(audit, core);
    bool has_news = audit->first_index + digest_count(audit) > audit->agreed_index + 1;
    if (has_news && alarm_repeat(&core->alarm, &audit->ask_ms, ASK_INTERVAL_MS))
        ask(audit, core);
}

bool audit_check_directory(const struct core *core, struct error *error)
{
    uint64_t index = core->journal.state.diverged_index;
    if (index == 0)
        return true;
    error_set(error, EBADMSG,
              "the data in %s differs from that of the cluster's majority at log index %" PRIu64,
              core->disk->path, index);
    return advise_recovery(error);
}

void audit_release(struct audit *audit)
{
    buffer_release(&audit->digests);
}
