#include "replication/replica/health/consistency_check.h"

#include <inttypes.h>

#include "replication/replica/health/divergence.h"

enum {
    ASK_INTERVAL_MS = 100,
    ROUND_MS = 2000, /* for the peers that are behind to get there */
    WARNING_INTERVAL_MS = 60000,

    /* A node that is further behind than this is compared once it has caught up. */
    KEPT_DIGESTS = 32768,
};

static uint64_t digest_count(const struct consistency_check *check)
{
    return check->digests.size / sizeof(uint64_t);
}

static uint64_t digest_at(const struct consistency_check *check, uint64_t index)
{
    return ((const uint64_t *)check->digests.data)[index - check->first_index];
}

void consistency_check_take_digests(struct consistency_check *check, uint64_t first_index,
                                    struct slice digests)
{
    if (first_index != check->first_index + digest_count(check)) {
        check->first_index = first_index;
        check->digests.size = 0;
    } else if (digest_count(check) >= 2 * KEPT_DIGESTS) {
        check->first_index += KEPT_DIGESTS;
        buffer_consume(&check->digests, KEPT_DIGESTS * sizeof(uint64_t));
    }
    buffer_append(&check->digests, digests.data, digests.size);
}

void consistency_check_answer_query(const struct consistency_check *check, struct core *core,
                                    int peer, const Wire__DigestQuery *query)
{
    if (query->index - check->first_index >= digest_count(check))
        return;
    Wire__DigestReport report = WIRE__DIGEST_REPORT__INIT;
    report.index = query->index;
    report.digest = digest_at(check, query->index);
    core_send(core, peer, &report.base);
}

static void note_digest(struct consistency_check *check, int peer, uint64_t digest)
{
    check->round.reported |= peer_bit(peer);
    check->round.digests[peer] = digest;
}

void consistency_check_take_report(struct consistency_check *check, int peer,
                                   const Wire__DigestReport *report)
{
    if (report->index == check->round.index)
        note_digest(check, peer, report->digest);
}

static peer_set peers_agreeing_with(const struct consistency_check *check, int peer)
{
    peer_set agreeing = 0;
    FOR_EACH_IN (check->round.reported, other) {
        if (check->round.digests[other] == check->round.digests[peer])
            agreeing |= peer_bit(other);
    }
    return agreeing;
}

static void end_round_if_decided(struct consistency_check *check, struct core *core)
{
    uint64_t index = check->round.index;
    peer_set on_our_side = peers_agreeing_with(check, SELF);
    peer_set against = check->round.reported & ~on_our_side;
    FOR_EACH_IN (against, peer) {
        if (core_has_majority(core, peers_agreeing_with(check, peer)))
            divergence_mark(core, DIVERGED_DATA, index);
    }
    if (core_has_majority(core, on_our_side))
        check->agreed_index = index;
    else if (!alarm_due(&core->alarm, check->round.end_ms))
        return;
    else if (against != 0 && alarm_repeat(&core->alarm, &check->warn_ms, WARNING_INTERVAL_MS))
        host_log(core->host, LOG_WARNING,
                 "at log index %" PRIu64 " the data of this node differs from that of %s, and no "
                 "majority says which is right",
                 index, core_member(core, peer_set_first(against))->name);
    check->round.index = 0;
}

static void ask(struct consistency_check *check, struct core *core)
{
    if (check->round.index == 0) {
        check->round.index = check->first_index + digest_count(check) - 1;
        check->round.end_ms = core->alarm.now_ms + ROUND_MS;
        check->round.reported = 0;
        note_digest(check, SELF, digest_at(check, check->round.index));
    }
    Wire__DigestQuery query = WIRE__DIGEST_QUERY__INIT;
    query.index = check->round.index;
    FOR_EACH_IN (core_voters(core) & ~check->round.reported, peer)
        core_send(core, peer, &query.base);
}

void consistency_check_turn(struct consistency_check *check, struct core *core)
{
    if (core->journal.state.diverged_index != 0)
        return;
    if (check->round.index != 0)
        end_round_if_decided(check, core);
    bool has_news = check->first_index + digest_count(check) > check->agreed_index + 1;
    if (has_news && alarm_repeat(&core->alarm, &check->ask_ms, ASK_INTERVAL_MS))
        ask(check, core);
}
