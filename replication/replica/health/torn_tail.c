#include "replication/replica/health/torn_tail.h"

static struct log_position further_of(struct log_position a, struct log_position b)
{
    return log_position_before(a, b) ? b : a;
}

static void lower_to(struct core *core, struct log_position position)
{
    if (log_position_before(position, core->journal.state.torn_tail)) {
        core->journal.state.torn_tail = position;
        journal_state_changed(&core->journal);
    }
}

static peer_set yet_to_report(const struct torn_tail *torn_tail, const struct core *core)
{
    return core_voters(core) & ~torn_tail->reported & ~peer_bit(SELF);
}

static void end_round(struct torn_tail *torn_tail, struct core *core)
{
    struct log_position furthest = further_of(torn_tail->furthest, core->journal.log.last);
    if (torn_tail->round > 0)
        lower_to(core, further_of(furthest, torn_tail->previous_furthest));
    *torn_tail = (struct torn_tail){
        .round = torn_tail->round + 1,
        .ask_ms = torn_tail->ask_ms,
        .previous_furthest = furthest,
    };
}

void torn_tail_turn(struct torn_tail *torn_tail, struct core *core)
{
    const struct log *log = &core->journal.log;
    if (core->journal.state.torn_tail.index == 0)
        return;
    if (!log_position_before(log_position_at(log, log->durable_index),
                             core->journal.state.torn_tail)) {
        lower_to(core, (struct log_position){0});
        return;
    }
    if (!alarm_repeat(&core->alarm, &torn_tail->ask_ms, HEARTBEAT_MS))
        return;
    if (yet_to_report(torn_tail, core) == 0 && core_voters(core) != 0)
        end_round(torn_tail, core);

    Wire__LogQuery query = WIRE__LOG_QUERY__INIT;
    query.round = torn_tail->round;
    FOR_EACH_IN (yet_to_report(torn_tail, core), peer)
        core_send(core, peer, &query.base);
}

void torn_tail_answer_query(struct core *core, int peer, const Wire__LogQuery *query)
{
    Wire__LogReport report = WIRE__LOG_REPORT__INIT;
    report.round = query->round;
    report.last_index = core->journal.log.last.index;
    report.last_term = core->journal.log.last.term;
    report.membership_index = core->identity.committed_index;
    core_send(core, peer, &report.base);
}

/* If the membership has moved on, the write may be with voters that this node has never heard of.
 */
void torn_tail_take_report(struct torn_tail *torn_tail, const struct core *core, int peer,
                           const Wire__LogReport *report)
{
    if (report->round != torn_tail->round ||
        report->membership_index > core->identity.latest_at.index)
        return;
    torn_tail->reported |= peer_bit(peer);
    torn_tail->furthest = further_of(torn_tail->furthest,
                                     (struct log_position){report->last_index, report->last_term});
}
