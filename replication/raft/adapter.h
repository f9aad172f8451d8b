/* What the files of the adapter share: its state, and one step of the library. */
#pragma once

#include <raft.h>

#include "replication/raft/consensus.h"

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
    uint64_t role_since_ms; /* of a leader or candidate */
    uint64_t follower_heard_ms[PEERS_MAX];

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

/* Whether this node may help to elect a log that ends at `last`, its own or another's. */
bool adapter_may_elect(const struct consensus *consensus, struct log_position last);
bool adapter_may_campaign(const struct consensus *consensus);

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
