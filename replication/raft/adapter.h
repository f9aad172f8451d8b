/* What the files of the adapter share: its state, and one step of the library. */
#pragma once

#include <raft.h>

#include "replication/raft/consensus.h"

/* Of the current term, for rivals.c. */
struct rivals {
    uint64_t behind_ms[PEERS_MAX]; /* when each last showed that it comes after this node */
    peer_set yielded_to;
    uint64_t yield_until_ms;
    peer_set pre_votes; /* for the next term, while the votes for this one still count */
};

struct consensus {
    struct raft raft;
    struct identity *identity;
    struct journal *journal;
    struct host *host;
    struct consensus_output *output;

    uint64_t round_trip_ms;
    int leader; /* whose Appends this node follows in the current term */
    uint64_t leader_heard_ms;
    uint64_t campaign_early_ms;
    bool never_campaigns;
    bool campaigns_last;
    uint64_t role_since_ms; /* of a leader or candidate */
    uint64_t follower_heard_ms[PEERS_MAX];
    uint64_t peer_heard_ms[PEERS_MAX];
    struct rivals rivals;
    struct log_position rival_last[PEERS_MAX]; /* by its last request, until that is outdated */

    /* An entry that is known to be committed, and may not have arrived yet. */
    struct log_position announced_commit;

    uint64_t conflict_stride; /* how far to send the leader back at the next conflict */

    bool installing;
    struct raft_snapshot_metadata install;

    bool failed;
    struct error failure;
};

/* The entries that an event brings: the library's view of them, and where the payloads are. */
struct step_entries {
    struct raft_entry *views;
    struct entry *submitted; /* or */
    Wire__Entry **received;
};

/* Steps the library and carries out its update. `entries` may be NULL. */
void adapter_step(struct consensus *consensus, struct raft_event *event,
                  const struct step_entries *entries);

void adapter_step_message(struct consensus *consensus, int peer, struct raft_message *message,
                          const struct step_entries *entries);

/* Returns whether it has sent the peer an Append. */
bool adapter_resume_where_rival_ended(struct consensus *consensus, int peer);

void adapter_step_vote(struct consensus *consensus, int peer, const Wire__VoteResult *result);

/* Whether this node may help to elect a log that ends at `last`, its own or another's. */
bool adapter_may_elect(const struct consensus *consensus, struct log_position last);
bool adapter_may_campaign(const struct consensus *consensus);

/* rivals.c */

/* How many of those voters campaign before this node, if the logs are equal. */
uint64_t rivals_rank(const struct consensus *consensus, peer_set rivals);

/* Before the library sees the request. */
void rivals_take_request(struct consensus *consensus, int peer, const Wire__VoteRequest *request);

/* These two return whether they have dealt with the answer or the timeout, in the library's place.
 */
bool rivals_take_answer(struct consensus *consensus, int peer, const Wire__VoteResult *result);
bool rivals_pre_vote_again(struct consensus *consensus);

void rivals_count_requests_as_pre_votes(struct consensus *consensus);

/* configuration.c */

/* Returns a configuration for the library to own. */
struct raft_configuration adapter_configuration(const struct consensus *consensus,
                                                const struct membership *membership);

/* Makes the identity's latest membership the library's. Only for a follower. */
void adapter_overwrite_configuration(struct consensus *consensus);

/* Brings the identity and the library up to the log's memberships. */
void adapter_follow_membership(struct consensus *consensus);

static inline uint64_t adapter_now_ms(const struct consensus *consensus)
{
    return consensus->host->monotonic_ms(consensus->host);
}

static inline uint64_t adapter_term(const struct consensus *consensus)
{
    return consensus->journal->state.term;
}
