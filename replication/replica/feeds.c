#include "replication/replica/feeds.h"

#include <sys/param.h>

#include "proto/protobuf.h"

enum {
    MESSAGE_ENTRIES = 256,
    MESSAGE_BYTES = 256 << 10,
    LINK_BACKLOG_BYTES = 1 << 20,

    /* A commit that no client waits for can wait this long for an Append to carry it. */
    LAZY_COMMIT_MS = 5,
};

static bool has_unsent_entries(const struct feed *feed)
{
    return feed->sent.index < feed->end_index;
}

/* With the entry that demotes it, and no other follower that has it, a node would have the longest
 * log and yet never stand. So it gets nothing until that entry is committed. */
static bool is_being_demoted(const struct identity *identity, int peer)
{
    if (identity->latest_at.index == identity->committed_index ||
        peer_set_has(identity->voters, peer))
        return false;
    const struct member *before =
        membership_find_id(&identity->committed, identity->peers[peer].id);
    return before != NULL && before->role == MEMBER_VOTER;
}

static bool is_live(const struct feed *feed, const struct core *core, int peer)
{
    return core_is_leader(core) && feed->term == core_term(core) &&
           peer_set_has(core->identity.members & core_linked_peers(core), peer) &&
           !is_being_demoted(&core->identity, peer);
}

void feeds_request(struct feeds *feeds, const struct core *core, int peer,
                   struct log_position previous, uint64_t count)
{
    struct feed *feed = &feeds->to[peer];
    bool continues = feed->term == core_term(core) && previous.index == feed->end_index;
    if (!continues || !has_unsent_entries(feed)) {
        feed->sent = previous;
        feed->due_ms = continues ? core->host->monotonic_ms(core->host) + STRAGGLER_WAIT_MS : 0;
    }
    feed->term = core_term(core);
    feed->end_index = previous.index + count;
    feed->owes_message = true;
}

void feeds_note_awaited(struct feeds *feeds, int peer, uint64_t index)
{
    feeds->to[peer].awaited_index = MAX(feeds->to[peer].awaited_index, index);
}

/* Returns false if it has to wait for the disk. */
static bool send_append(struct feed *feed, struct core *core, int peer)
{
    struct entry *held[MESSAGE_ENTRIES];
    Wire__Entry entries[MESSAGE_ENTRIES];
    Wire__Entry *pointers[MESSAGE_ENTRIES];
    Wire__Append append = WIRE__APPEND__INIT;
    append.term = feed->term;
    append.previous_index = feed->sent.index;
    append.previous_term = feed->sent.term;
    append.commit_index = core->journal.log.commit_index;
    append.entries = pointers;

    size_t count = 0;
    for (size_t bytes = 0;
         has_unsent_entries(feed) && count < MESSAGE_ENTRIES && bytes < MESSAGE_BYTES; count++) {
        struct entry *entry = journal_read(&core->journal, &feed->cursor, feed->sent.index + 1);
        if (entry == NULL)
            break;
        held[count] = entry_retain(entry);
        entries[count] =
            (Wire__Entry){PROTOBUF_C_MESSAGE_INIT(&wire__entry__descriptor), entry->term,
                          entry->kind, protobuf_bytes(entry_payload(entry))};
        pointers[count] = &entries[count];
        feed->sent = (struct log_position){entry->index, entry->term};
        bytes += entry->size;
    }
    if (count == 0 && !feed->owes_message)
        return false;

    append.n_entries = count;
    core_send(core, peer, &append.base);
    for (size_t i = 0; i < count; i++)
        entry_release(held[i]);
    feed->owes_message = false;
    feed->told_commit_index =
        MAX(feed->told_commit_index, MIN(append.commit_index, feed->sent.index));
    return true;
}

/* Only of an entry of this term, which a peer that still follows an older leader cannot have. */
static void tell_commit(struct feed *feed, struct core *core, int peer)
{
    const struct log *log = &core->journal.log;
    if (feed->told_commit_index >= log->commit_index ||
        !consensus_has_committed_in_term(core->consensus)) {
        feed->tell_commit_ms = 0;
        return;
    }
    if (feed->tell_commit_ms == 0)
        feed->tell_commit_ms = core->alarm.now_ms + LAZY_COMMIT_MS;
    if (feed->told_commit_index >= feed->awaited_index &&
        !alarm_due(&core->alarm, feed->tell_commit_ms))
        return;
    Wire__Commit commit = commit_message(log_position_at(log, log->commit_index));
    core_send(core, peer, &commit.base);
    feed->told_commit_index = log->commit_index;
    feed->tell_commit_ms = 0;
}

static void abandon(struct feed *feed)
{
    feed->end_index = feed->sent.index;
    feed->awaited_index = 0;
    feed->owes_message = false;
    log_cursor_release(&feed->cursor);
}

static bool should_wait(const struct feed *feed, struct core *core, int peer,
                        const struct pace *pace)
{
    if (!has_unsent_entries(feed))
        return false;
    if (feed->sent.index >= pace->released_index)
        return true;
    return !peer_set_has(pace->quick, peer) && feed->sent.index >= feed->awaited_index &&
           !alarm_due(&core->alarm, feed->due_ms);
}

void feeds_turn(struct feeds *feeds, struct core *core, const struct pace *pace)
{
    FOR_EACH_PEER (core, peer) {
        struct feed *feed = &feeds->to[peer];
        if (!is_live(feed, core, peer)) {
            abandon(feed);
            continue;
        }
        if (has_unsent_entries(feed) && feed->sent.index + 1 < core->journal.log.first_index)
            abandon(feed);
        bool waits = should_wait(feed, core, peer, pace);
        while (!waits && (feed->owes_message || has_unsent_entries(feed)) &&
               links_backlog(core->links, peer, LANE_RAFT) < LINK_BACKLOG_BYTES &&
               send_append(feed, core, peer))
            continue;
        if (!waits || feed->told_commit_index < feed->awaited_index)
            tell_commit(feed, core, peer);
    }
}

uint64_t feeds_wanted_index(const struct feeds *feeds, const struct core *core)
{
    uint64_t index = UINT64_MAX;
    FOR_EACH_PEER (core, peer) {
        if (is_live(&feeds->to[peer], core, peer))
            index = MIN(index, feeds->to[peer].sent.index + 1);
    }
    return index;
}

void feeds_release(struct feeds *feeds)
{
    for (int peer = 0; peer < PEERS_MAX; peer++)
        log_cursor_release(&feeds->to[peer].cursor);
}
