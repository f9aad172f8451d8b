/* Wires the parts of the Raft node to each other, to the links and to the mail. */
#include "replication/replica/raft_node.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "proto/protobuf.h"
#include "replication/replica/health/consistency_check.h"
#include "replication/replica/health/divergence.h"
#include "replication/replica/health/leader_transfer.h"
#include "replication/replica/health/old_copy.h"
#include "replication/replica/health/peer_status.h"
#include "replication/replica/health/slowness.h"
#include "replication/replica/health/stall.h"
#include "replication/replica/health/torn_tail.h"
#include "replication/replica/membership/bootstrap.h"
#include "replication/replica/membership/join.h"
#include "replication/replica/membership/membership_requests.h"
#include "replication/replica/read/read_index.h"
#include "replication/replica/replicate/leader_append.h"
#include "replication/replica/replicate/replicator.h"
#include "replication/replica/snapshot/compaction.h"
#include "replication/replica/snapshot/snapshot_receiver.h"
#include "replication/replica/view.h"
#include "replication/replica/vote_gate.h"

enum raft_node_stage {
    RAFT_NODE_RUNNING,
    RAFT_NODE_STOPPING,
    RAFT_NODE_FAILING,
    RAFT_NODE_STOPPED,
};

struct raft_node {
    struct core core;
    struct link_events link_events;
    struct consensus_output consensus_output;

    struct join join;
    struct vote_gate vote_gate;
    struct forwarder forwarder;
    struct group_commit group_commit;
    struct replicator replicator;
    struct announcer announcer;
    struct early_commit early_commit;
    struct read_index reads;
    struct peer_statuses peers;
    struct slowness slowness;
    struct apply_queue apply_queue;
    struct snapshot_sender snapshot_sender;
    struct snapshot_receiver snapshot_receiver;
    struct compaction compaction;
    struct torn_tail torn_tail;
    struct leader_transfer leader_transfer;
    struct consistency_check consistency_check;
    struct stall stall;
    struct version_gate version_gate;
    struct replacement replacement;
    struct membership_changes membership_changes;
    struct membership_requests membership_requests;
    struct published_view published;

    enum raft_node_stage stage;
    struct error failure;
};

static void fail(struct raft_node *node, const struct error *error)
{
    if (error != NULL && node->stage < RAFT_NODE_FAILING) {
        node->stage = RAFT_NODE_FAILING;
        node->failure = *error;
    }
}

static bool submit(struct raft_node *node, struct slice proposal, uint64_t origin_limit)
{
    return !leader_transfer_holds_writes(&node->leader_transfer) &&
           leader_append(&node->core, &node->peers, proposal, origin_limit);
}

static void take_forward(struct raft_node *node, int peer, const Wire__Forward *forward)
{
    Wire__ForwardRefused refusal = WIRE__FORWARD_REFUSED__INIT;
    uint64_t limit = peer_set_has(core_voters(&node->core), peer) ? forward->memory_limit : 0;
    if (submit(node, protobuf_slice(forward->proposal), limit))
        replicator_note_awaited(&node->replicator, peer, node->core.journal.log.last.index);
    else
        core_send(&node->core, peer, &refusal.base);
}

static void take_read_request(struct raft_node *node, int peer, const Wire__ReadRequest *request)
{
    struct core *core = &node->core;
    uint64_t index = MAX(core->journal.log.commit_index, announcer_index(&node->announcer, core));
    replicator_note_awaited(&node->replicator, peer, index);
    read_index_add(&node->reads, core, peer, request->number, request->term);
}

static bool take_append(struct raft_node *node, int peer, const Wire__Message *message)
{
    struct core *core = &node->core;
    if (!old_copy_check_append(core, message->append) ||
        !consensus_receive(core->consensus, peer, message))
        return false;
    early_commit_take_listeners(&node->early_commit, core, message->append);
    return true;
}

/* Those of writes, reads and Raft itself. */
static bool take_log_message(struct raft_node *node, int peer, const Wire__Message *message)
{
    struct core *core = &node->core;
    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_COMMIT:
        consensus_announce_commit(core->consensus, commit_position(message->commit));
        return true;
    case WIRE__MESSAGE__BODY_FORWARD:
        take_forward(node, peer, message->forward);
        return true;
    case WIRE__MESSAGE__BODY_FORWARD_REFUSED:
        forwarder_retry_soon(&node->forwarder, core);
        return true;
    case WIRE__MESSAGE__BODY_ANNOUNCEMENT:
        early_commit_take_announcement(&node->early_commit, core, peer, message->announcement);
        return true;
    case WIRE__MESSAGE__BODY_SYNCED:
        early_commit_take_synced(&node->early_commit, core, peer, message->synced);
        return true;
    case WIRE__MESSAGE__BODY_WITHDRAWAL:
        early_commit_take_withdrawal(&node->early_commit, core, peer, message->withdrawal);
        return true;
    case WIRE__MESSAGE__BODY_WITHDRAWN:
        announcer_take_withdrawn(&node->announcer, peer, message->withdrawn);
        return true;
    case WIRE__MESSAGE__BODY_READ_REQUEST:
        take_read_request(node, peer, message->read_request);
        return true;
    case WIRE__MESSAGE__BODY_READ_ANSWER:
        return read_index_take_answer(core, message->read_answer);
    case WIRE__MESSAGE__BODY_PING:
        read_index_answer_ping(core, peer, message->ping);
        return true;
    case WIRE__MESSAGE__BODY_PONG:
        read_index_take_pong(&node->reads, peer, message->pong);
        return true;
    case WIRE__MESSAGE__BODY_APPEND:
        return take_append(node, peer, message);
    default:
        return consensus_receive(core->consensus, peer, message);
    }
}

static bool take_message(struct raft_node *node, int peer, const Wire__Message *message)
{
    struct core *core = &node->core;
    switch (message->body_case) {
    case WIRE__MESSAGE__BODY__NOT_SET: /* of a kind that only a later release knows */
    case WIRE__MESSAGE__BODY_KEEPALIVE:
        return true;
    case WIRE__MESSAGE__BODY_PEER_STATUS:
        peer_status_take(&node->peers, core, peer, message->peer_status);
        old_copy_take_status(core, peer, message->peer_status);
        return true;
    case WIRE__MESSAGE__BODY_SNAPSHOT_CHUNK:
        return snapshot_receiver_take_chunk(&node->snapshot_receiver, peer, message->snapshot_chunk,
                                            disk_space_is_being_freed(&node->peers.space, core));
    case WIRE__MESSAGE__BODY_SNAPSHOT_ACK:
        snapshot_sender_take_ack(&node->snapshot_sender, core, peer, message->snapshot_ack);
        return true;
    case WIRE__MESSAGE__BODY_LOG_QUERY:
        torn_tail_answer_query(core, peer, message->log_query);
        return true;
    case WIRE__MESSAGE__BODY_LOG_REPORT:
        torn_tail_take_report(&node->torn_tail, core, peer, message->log_report);
        return true;
    case WIRE__MESSAGE__BODY_DIGEST_QUERY:
        consistency_check_answer_query(&node->consistency_check, core, peer, message->digest_query);
        return true;
    case WIRE__MESSAGE__BODY_DIGEST_REPORT:
        consistency_check_take_report(&node->consistency_check, peer, message->digest_report);
        return true;
    case WIRE__MESSAGE__BODY_CHANGE_REQUEST:
        return membership_requests_answer(&node->membership_requests, peer,
                                          message->change_request);
    case WIRE__MESSAGE__BODY_CHANGE_ANSWER:
        membership_requests_take_answer(&node->membership_requests, message->change_answer);
        return true;
    case WIRE__MESSAGE__BODY_ABSENCES:
        replacement_take_absences(&node->replacement, core, peer, message->absences);
        return true;
    default:
        return take_log_message(node, peer, message);
    }
}

static bool on_message(struct link_events *events, int peer, const Wire__Message *message)
{
    struct raft_node *node = CONTAINER_OF(events, struct raft_node, link_events);
    return node->stage == RAFT_NODE_RUNNING &&
           (node->core.journal.state.diverged_index != 0 || take_message(node, peer, message));
}

static void on_link_changed(struct link_events *events, int peer, enum lane lane, bool up)
{
    struct raft_node *node = CONTAINER_OF(events, struct raft_node, link_events);
    if (node->stage != RAFT_NODE_RUNNING)
        return;
    if (!up) {
        forwarder_link_lost(&node->forwarder, peer);
        snapshot_sender_cancel(&node->snapshot_sender, peer);
        snapshot_receiver_link_lost(&node->snapshot_receiver, peer);
    }
    if (lane == LANE_RAFT) {
        read_index_link_changed(&node->reads, peer);
        replacement_link_changed(&node->replacement, &node->core, peer);
        if (up) {
            peer_status_link_made(&node->peers, &node->core, peer);
            consensus_link_made(node->core.consensus, core_linked_peers(&node->core));
        } else {
            consensus_link_lost(node->core.consensus, peer);
        }
    }
}

/* The node stops once this is on disk. */
static void note_removal(struct raft_node *node, uint64_t index)
{
    struct journal *journal = &node->core.journal;
    if (journal->state.removed_index != 0)
        return;
    journal->state.removed_index = index;
    journal_state_changed(journal);
    membership_requests_note_removal(&node->membership_requests);
}

static void on_hello(struct link_events *events, const Wire__Hello *hello,
                     const struct handshake *handshake)
{
    struct raft_node *node = CONTAINER_OF(events, struct raft_node, link_events);
    if (handshake->outcome == HANDSHAKE_APPLICANT || handshake->outcome == HANDSHAKE_SUCCESSOR)
        membership_requests_add_applicant(&node->membership_requests, handshake);
    else if (handshake->outcome == HANDSHAKE_REMOVED)
        note_removal(node, hello->membership_index);
    else if (handshake->outcome == HANDSHAKE_OLD_COPY)
        old_copy_take_hello(&node->core, hello);
    else if (node->core.identity.cluster_id != 0)
        fail(node, &handshake->reason); /* it lacks the cluster's version, or is a duplicate */
    else
        join_take_hello(&node->join, &node->core, hello, handshake);
}

static void on_send(struct consensus_output *output, int peer, const ProtobufCMessage *body)
{
    struct raft_node *node = CONTAINER_OF(output, struct raft_node, consensus_output);
    vote_gate_send(&node->vote_gate, &node->core, peer, body);
}

static void on_send_entries(struct consensus_output *output, int peer, struct log_position previous,
                            uint64_t count)
{
    struct raft_node *node = CONTAINER_OF(output, struct raft_node, consensus_output);
    replicator_request(&node->replicator, &node->core, peer, previous, count);
}

static void on_send_snapshot(struct consensus_output *output, int peer)
{
    struct raft_node *node = CONTAINER_OF(output, struct raft_node, consensus_output);
    snapshot_sender_request(&node->snapshot_sender, &node->core, peer);
}

static void send_to_leader(struct raft_node *node, const struct mail *mail)
{
    struct core *core = &node->core;
    struct forwarder *forwarder = &node->forwarder;
    forwarder_update(forwarder, core);
    if (forwarder->leader == NO_PEER)
        return;
    bool is_here = forwarder->leader == SELF;
    if (mail->kind == MAIL_READ_INDEX && is_here)
        read_index_add(&node->reads, core, forwarder->leader, mail->number, core_term(core));
    else if (mail->kind == MAIL_READ_INDEX)
        forwarder_send_read(forwarder, core, mail->number);
    else if (!is_here)
        forwarder_send_proposal(forwarder, core, buffer_slice(&mail->bytes),
                                memory_watch_limit_to_forward(&node->peers.memory, core));
    else if (!submit(node, buffer_slice(&mail->bytes), 0))
        forwarder_retry_soon(forwarder, core);
}

static void read_mail(struct raft_node *node, const struct mail *mail)
{
    switch (mail->kind) {
    case MAIL_PROPOSE:
    case MAIL_READ_INDEX:
        send_to_leader(node, mail);
        break;
    case MAIL_CONSUMED:
        node->apply_queue.unconsumed_weight -= mail->number;
        break;
    case MAIL_SNAPSHOT_TAKEN:
        compaction_take_snapshot(&node->compaction, mail->position, mail->number);
        break;
    case MAIL_DIGESTS:
        node->slowness.applied_index = mail->number + mail->bytes.size / sizeof(uint64_t) - 1;
        consistency_check_take_digests(&node->consistency_check, mail->number,
                                       buffer_slice(&mail->bytes));
        break;
    case MAIL_CHANGE: {
        const struct change_order *order = (const struct change_order *)mail->bytes.data;
        membership_requests_add(&node->membership_requests, &order->change, mail->number,
                                order->timeout_ms);
        break;
    }
    case MAIL_MEMORY:
        peer_status_take_memory(&node->peers, &node->core,
                                (const struct memory_report *)mail->bytes.data);
        break;
    case MAIL_SIZES:
        node->peers.space.report = *(const struct size_report *)mail->bytes.data;
        break;
    case MAIL_STEP_DOWN:
        if (node->core.consensus != NULL)
            leader_transfer_leave(&node->leader_transfer, &node->core,
                                  membership_changes_transferees(&node->membership_changes));
        else
            mail_post(&node->core.outbox, MAIL_STEPPED_DOWN);
        break;
    case MAIL_STOP:
        node->stage = RAFT_NODE_STOPPING;
        break;
    default:
        assert(!"this mail is for the applier");
    }
}

static bool start_consensus_if_possible(struct raft_node *node, struct error *error)
{
    struct core *core = &node->core;
    bool is_new = core->identity.cluster_id == 0;
    if (is_new && !join_turn(&node->join, core, error))
        return false;
    if (core->identity.cluster_id == 0)
        return true;
    if (is_new && core->identity.joined_index > 1)
        replacement_note_joined(&node->replacement, core);
    core->consensus = consensus_start(&core->identity, &core->journal, core->host,
                                      &node->consensus_output, error);
    return core->consensus != NULL;
}

static void follow_membership(struct raft_node *node)
{
    struct identity *identity = &node->core.identity;
    if (identity->known != identity->members)
        identity_forget_others(identity,
                               links_in_use(node->core.links) |
                                   snapshot_sender_in_use(&node->snapshot_sender, &node->core));
    if (!peer_set_has(identity->members, SELF) &&
        identity_knows_removed(identity, identity_self(identity)->id, identity->joined_index))
        note_removal(node, identity->committed_index);
}

static void run_cluster(struct raft_node *node)
{
    struct core *core = &node->core;
    FOR_EACH_PEER (core, peer)
        consensus_peer_is_sending(core->consensus, peer,
                                  links_partly_heard_ms(core->links, peer, LANE_RAFT));
    torn_tail_turn(&node->torn_tail, core);
    vote_gate_turn(&node->vote_gate, core);
    consensus_turn(core->consensus, &core->alarm);
    forwarder_update(&node->forwarder, core);
    cluster_clock_turn(&node->peers.clock, core);
    slowness_turn(&node->slowness, core, &node->peers, node->apply_queue.index);
    slowness_hand_over(core, &node->peers, &node->leader_transfer);
    bool is_heartbeat = peer_status_turn(&node->peers, core);
    if (is_heartbeat) {
        replacement_review(&node->replacement, core);
        membership_changes_review(&node->membership_changes);
        stall_review(&node->stall, core);
    }
    membership_requests_turn(&node->membership_requests);
    leader_transfer_turn(&node->leader_transfer, core);
    if (!leader_transfer_holds_writes(&node->leader_transfer))
        version_gate_turn(&node->version_gate, core);

    group_commit_turn(&node->group_commit, core);
    announcer_turn(&node->announcer, core, &node->peers, &node->replicator, is_heartbeat);
    replicator_turn(&node->replicator, core, &node->group_commit);
    early_commit_turn(&node->early_commit, core, &node->peers);
    read_index_turn(&node->reads, core);
    apply_queue_turn(&node->apply_queue, core, disk_space_last_to_apply(&node->peers.space, core));
    snapshot_sender_turn(&node->snapshot_sender, core);
    compaction_turn(&node->compaction, node->snapshot_receiver.stage != RECEIVER_IDLE);
    snapshot_receiver_turn(&node->snapshot_receiver);
    consistency_check_turn(&node->consistency_check, core);
    if (disk_space_turn(&node->peers.space, core, node->apply_queue.index))
        peer_status_send_soon(&node->peers, core);
    if (is_heartbeat)
        node->published.early_commits = node->early_commit.entry_count;
    view_publish(&node->published, core, &node->forwarder, &node->peers, is_heartbeat);
    follow_membership(node);
    old_copy_turn(core, is_heartbeat);

    if (!group_commit_holds_journal(&node->group_commit, core))
        journal_turn(&core->journal, &core->alarm);
    log_trim_cache(&core->journal.log, MIN(node->apply_queue.index + 1,
                                           replicator_wanted_index(&node->replicator, core)));
    fail(node, consensus_failure(core->consensus));
}

static bool check_directory(const struct core *core, struct error *error)
{
    return bootstrap_check_directory(core, error) &&
           divergence_check_directory(&core->journal.state, core->disk, error);
}

static void run(struct raft_node *node)
{
    struct core *core = &node->core;
    struct error error;
    if (core->consensus == NULL && !start_consensus_if_possible(node, &error)) {
        fail(node, &error);
        return;
    }
    links_maintain(core->links, &core->alarm);
    if (core->consensus != NULL)
        run_cluster(node);
    /* A node that has to stop falls silent at once, and stops when the reason is on its disk. */
    bool must_stop = !check_directory(core, &error);
    if (must_stop && !journal_state_is_durable(&core->journal))
        return;
    links_flush(core->links);
    if (must_stop)
        fail(node, &error);
}

static void wind_down(struct raft_node *node)
{
    struct core *core = &node->core;
    links_close_all(core->links);
    if (journal_is_busy(&core->journal) || snapshot_sender_is_busy(&node->snapshot_sender) ||
        node->snapshot_receiver.job.is_running || node->peers.space.job.is_running)
        return;
    if (node->stage == RAFT_NODE_STOPPING && !core->identity.is_damaged &&
        !journal_seal_now(&core->journal, &node->failure))
        node->stage = RAFT_NODE_FAILING;
    mail_post_result(&core->outbox, MAIL_STOPPED,
                     node->stage == RAFT_NODE_FAILING ? &node->failure : NULL);
    node->stage = RAFT_NODE_STOPPED;
}

uint64_t raft_node_turn(struct raft_node *node, struct mail_queue *inbox, struct mail_queue *outbox)
{
    struct core *core = &node->core;
    core->alarm = (struct alarm){core->host->monotonic_ms(core->host), NEVER};
    fail(node, journal_failure(&core->journal));
    for (struct mail *mail; (mail = mail_pop(inbox)) != NULL; mail_free(mail)) {
        if (node->stage == RAFT_NODE_RUNNING)
            read_mail(node, mail);
    }
    if (node->stage == RAFT_NODE_RUNNING)
        run(node);
    if (node->stage == RAFT_NODE_STOPPING || node->stage == RAFT_NODE_FAILING)
        wind_down(node);
    raft_node_take_mail(node, outbox);
    return core->alarm.next_ms;
}

/* After a crash, the state files may lack the version of a snapshot that was just installed. */
static bool check_snapshot(const struct core *core, const struct snapshot_reader *snapshot,
                           struct error *error)
{
    return snapshot == NULL ||
           cluster_version_check(core->journal.state.name, core->identity.support,
                                 snapshot_reader_header(snapshot)->version, error);
}

static bool begin(struct raft_node *node, const struct raft_node_options *options,
                  const struct snapshot_reader *snapshot, struct error *error)
{
    struct core *core = &node->core;
    core->identity.support = (struct version_support){
        options->max_cluster_version != 0 ? options->max_cluster_version : CLUSTER_VERSION_NEWEST,
        CLUSTER_VERSION_NEWEST};
    if (!check_directory(core, error) || !check_snapshot(core, snapshot, error) ||
        !bootstrap_load_identity(core, options, error))
        return false;
    old_copy_init(core);
    join_init(&node->join, core, options);
    if (!start_consensus_if_possible(node, error))
        return false;
    if (core->consensus == NULL && options->contact != NULL)
        host_log(core->host, LOG_INFO, "asking to join the cluster at %s", options->contact);
    cluster_clock_turn(&node->peers.clock, core);
    view_publish(&node->published, core, &node->forwarder, &node->peers, false);
    return true;
}

struct raft_node *raft_node_open(const struct raft_node_options *options, struct host *host,
                                 struct disk *disk, struct network *network, struct error *error)
{
    struct raft_node *node = must_calloc(1, sizeof *node);
    struct core *core = &node->core;
    core->host = host;
    core->disk = disk;
    struct store_contents contents;
    if (!repair_open_journal(&node->join.repair, core, options, &contents, error)) {
        free(node);
        return NULL;
    }
    node->link_events = (struct link_events){on_message, on_link_changed, on_hello};
    node->consensus_output = (struct consensus_output){on_send, on_send_entries, on_send_snapshot};
    core->links = links_create(&core->identity, host, network, &node->link_events,
                               options->founders, options->contact);
    node->peers.memory.first_usable = core->journal.log.last;
    node->forwarder = (struct forwarder){.leader = NO_PEER, .retry_ms = NEVER};
    node->early_commit.last_at_start = core->journal.log.last;
    read_index_init(&node->reads, &node->announcer);
    snapshot_receiver_init(&node->snapshot_receiver, core, &node->apply_queue);
    compaction_init(&node->compaction, core, &node->snapshot_sender, &node->peers, options);
    node->apply_queue.cluster_version = CLUSTER_VERSION_OLDEST;
    node->version_gate.apply_queue = &node->apply_queue;
    node->membership_changes = (struct membership_changes){
        core, &node->peers, &node->leader_transfer, &node->version_gate, &node->replacement};
    node->membership_requests = (struct membership_requests){.changes = &node->membership_changes,
                                                             .forwarder = &node->forwarder};
    node->published.leader = NO_PEER;

    bool ok = begin(node, options, contents.snapshot, error);
    if (ok && contents.snapshot != NULL) {
        apply_queue_send_snapshot(&node->apply_queue, core, contents.snapshot);
        contents.snapshot = NULL;
    }
    store_contents_release(&contents);
    if (ok)
        return node;
    raft_node_close(node);
    return NULL;
}

const char *raft_node_peer_address(const struct raft_node *node)
{
    return identity_self(&node->core.identity)->address;
}

void raft_node_take_mail(struct raft_node *node, struct mail_queue *outbox)
{
    mail_move_all(outbox, &node->core.outbox);
}

void raft_node_close(struct raft_node *node)
{
    struct core *core = &node->core;
    links_destroy(core->links);
    if (core->consensus != NULL)
        consensus_destroy(core->consensus);
    replicator_release(&node->replicator);
    read_index_release(&node->reads);
    snapshot_sender_release(&node->snapshot_sender);
    membership_requests_release(&node->membership_requests);
    buffer_release(&node->peers.health.published);
    buffer_release(&node->consistency_check.digests);
    snapshot_receiver_release(&node->snapshot_receiver);
    log_cursor_release(&node->apply_queue.cursor);
    journal_release(&core->journal);
    mail_free_all(&core->outbox);
    free(node);
}
