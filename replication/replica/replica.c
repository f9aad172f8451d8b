/* Wires the parts of the replica to each other, to the links and to the mail. */
#include "replication/replica/replica.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "proto/log.pb-c.h"
#include "proto/protobuf.h"
#include "replication/replica/audit.h"
#include "replication/replica/compaction.h"
#include "replication/replica/entrance.h"
#include "replication/replica/feeds.h"
#include "replication/replica/founding.h"
#include "replication/replica/handover.h"
#include "replication/replica/install.h"
#include "replication/replica/lost_write.h"
#include "replication/replica/petitions.h"
#include "replication/replica/pulses.h"
#include "replication/replica/reads.h"
#include "replication/replica/view.h"

enum life {
    LIFE_RUNNING,
    LIFE_STOPPING,
    LIFE_FAILING,
    LIFE_STOPPED,
};

struct replica {
    struct core core;
    struct link_events link_events;
    struct consensus_output consensus_output;

    struct entrance entrance;
    struct route route;
    struct pace pace;
    struct feeds feeds;
    struct reads reads;
    struct pulses pulses;
    struct delivery delivery;
    struct shipments shipments;
    struct install install;
    struct compaction compaction;
    struct lost_write lost_write;
    struct handover handover;
    struct audit audit;
    struct governance governance;
    struct petitions petitions;
    struct published_view published;

    enum life life;
    struct error failure;
};

static void fail(struct replica *replica, const struct error *error)
{
    if (error != NULL && replica->life < LIFE_FAILING) {
        replica->life = LIFE_FAILING;
        replica->failure = *error;
    }
}

/* Stamps a proposal and appends it to the log, unless this node cannot just now. */
static bool submit(struct replica *replica, struct slice proposal)
{
    struct core *core = &replica->core;
    const struct log *log = &core->journal.log;
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.version = BATCH_VERSION;
    batch.time_ms = pulses_cluster_time_ms(&replica->pulses, core);
    struct memory_stamp memory = pulses_memory_stamp(&replica->pulses, core);
    batch.over_memory_limit = memory.over_limit;
    batch.charge_ceiling = memory.charge_ceiling;
    batch.proposal = protobuf_bytes(proposal);
    size_t size = wire__batch__get_packed_size(&batch);
    if (!consensus_can_submit(core->consensus) || handover_holds_writes(&replica->handover) ||
        log_is_congested(log) || size > ENTRY_MAX_SIZE)
        return false;

    struct entry *entry = entry_create((struct log_position){log->last.index + 1, core_term(core)},
                                       ENTRY_BATCH, size);
    wire__batch__pack(&batch, (uint8_t *)entry->data);
    consensus_submit(core->consensus, entry);
    return true;
}

static void take_forward(struct replica *replica, int peer, const Wire__Forward *forward)
{
    Wire__ForwardRefused refusal = WIRE__FORWARD_REFUSED__INIT;
    if (submit(replica, protobuf_slice(forward->proposal)))
        feeds_note_awaited(&replica->feeds, peer, replica->core.journal.log.last.index);
    else
        core_send(&replica->core, peer, &refusal.base);
}

static bool take_read_answer(struct core *core, const Wire__ReadAnswer *answer)
{
    if (answer->commit == NULL)
        return false;
    consensus_announce_commit(core->consensus, commit_position(answer->commit));
    struct mail *mail = mail_post(&core->outbox, MAIL_READ_ANSWER);
    mail->number = answer->number;
    mail->position = commit_position(answer->commit);
    return true;
}

static bool on_message(struct link_events *events, int peer, const Wire__Message *message)
{
    struct replica *replica = CONTAINER_OF(events, struct replica, link_events);
    struct core *core = &replica->core;
    if (replica->life != LIFE_RUNNING)
        return false;

    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_KEEPALIVE:
        return true;
    case WIRE__MESSAGE__BODY_COMMIT:
        consensus_announce_commit(core->consensus, commit_position(message->commit));
        return true;
    case WIRE__MESSAGE__BODY_PULSE:
        pulses_take(&replica->pulses, core, peer, message->pulse);
        audit_check_acknowledged(core, message->pulse);
        return true;
    case WIRE__MESSAGE__BODY_FORWARD:
        take_forward(replica, peer, message->forward);
        return true;
    case WIRE__MESSAGE__BODY_FORWARD_REFUSED:
        route_retry_soon(&replica->route, core);
        return true;
    case WIRE__MESSAGE__BODY_READ_REQUEST:
        feeds_note_awaited(&replica->feeds, peer, core->journal.log.commit_index);
        reads_add(&replica->reads, core, peer, message->read_request->number,
                  message->read_request->term);
        return true;
    case WIRE__MESSAGE__BODY_READ_ANSWER:
        return take_read_answer(core, message->read_answer);
    case WIRE__MESSAGE__BODY_PING:
        reads_answer_ping(core, peer, message->ping);
        return true;
    case WIRE__MESSAGE__BODY_PONG:
        reads_take_pong(&replica->reads, peer, message->pong);
        return true;
    case WIRE__MESSAGE__BODY_SNAPSHOT_CHUNK:
        return install_take_chunk(&replica->install, peer, message->snapshot_chunk);
    case WIRE__MESSAGE__BODY_SNAPSHOT_ACK:
        shipments_take_ack(&replica->shipments, core, peer, message->snapshot_ack);
        return true;
    case WIRE__MESSAGE__BODY_LOG_QUERY:
        lost_write_answer_query(core, peer, message->log_query);
        return true;
    case WIRE__MESSAGE__BODY_LOG_REPORT:
        lost_write_take_report(&replica->lost_write, core, peer, message->log_report);
        return true;
    case WIRE__MESSAGE__BODY_DIGEST_QUERY:
        audit_answer_query(&replica->audit, core, peer, message->digest_query);
        return true;
    case WIRE__MESSAGE__BODY_DIGEST_REPORT:
        audit_take_report(&replica->audit, peer, message->digest_report);
        return true;
    case WIRE__MESSAGE__BODY_CHANGE_REQUEST:
        return petitions_answer(&replica->petitions, peer, message->change_request);
    case WIRE__MESSAGE__BODY_CHANGE_ANSWER:
        petitions_take_answer(&replica->petitions, message->change_answer);
        return true;
    default:
        return consensus_receive(core->consensus, peer, message);
    }
}

static void on_link_changed(struct link_events *events, int peer, enum lane lane, bool up)
{
    struct replica *replica = CONTAINER_OF(events, struct replica, link_events);
    if (replica->life != LIFE_RUNNING)
        return;
    if (!up) {
        route_link_lost(&replica->route, peer);
        shipments_cancel(&replica->shipments, peer);
        install_link_lost(&replica->install, peer);
    }
    if (lane == LANE_RAFT) {
        reads_link_changed(&replica->reads, peer);
        if (up) {
            pulses_greet(&replica->pulses, &replica->core, peer);
            consensus_link_made(replica->core.consensus, core_linked_peers(&replica->core));
        } else {
            consensus_link_lost(replica->core.consensus, peer);
        }
    }
}

/* The node stops once this is on disk. */
static void note_removal(struct replica *replica, uint64_t index)
{
    struct journal *journal = &replica->core.journal;
    if (journal->state.removed_index != 0)
        return;
    journal->state.removed_index = index;
    journal_state_changed(journal);
    petitions_note_removal(&replica->petitions);
}

static void on_greeted(struct link_events *events, const Wire__Hello *hello,
                       const struct judgement *judgement)
{
    struct replica *replica = CONTAINER_OF(events, struct replica, link_events);
    if (judgement->verdict == VERDICT_APPLICANT)
        petitions_add_applicant(&replica->petitions, &judgement->sender);
    else if (judgement->verdict == VERDICT_REMOVED)
        note_removal(replica, hello->membership_index);
    else
        entrance_hear(&replica->entrance, &replica->core, hello, judgement);
}

static void on_send(struct consensus_output *output, int peer, const ProtobufCMessage *body)
{
    core_send(&CONTAINER_OF(output, struct replica, consensus_output)->core, peer, body);
}

static void on_send_entries(struct consensus_output *output, int peer, struct log_position previous,
                            uint64_t count)
{
    struct replica *replica = CONTAINER_OF(output, struct replica, consensus_output);
    feeds_request(&replica->feeds, &replica->core, peer, previous, count);
}

static void on_send_snapshot(struct consensus_output *output, int peer)
{
    struct replica *replica = CONTAINER_OF(output, struct replica, consensus_output);
    shipments_request(&replica->shipments, &replica->core, peer);
}

static void send_to_leader(struct replica *replica, const struct mail *mail)
{
    struct core *core = &replica->core;
    struct route *route = &replica->route;
    route_update(route, core);
    if (route->leader == NO_PEER)
        return;
    bool is_here = route->leader == SELF;
    if (mail->kind == MAIL_READ && is_here)
        reads_add(&replica->reads, core, route->leader, mail->number, core_term(core));
    else if (mail->kind == MAIL_READ)
        route_forward_read(route, core, mail->number);
    else if (!is_here)
        route_forward_proposal(route, core, buffer_slice(&mail->bytes));
    else if (!submit(replica, buffer_slice(&mail->bytes)))
        route_retry_soon(route, core);
}

static void read_mail(struct replica *replica, const struct mail *mail)
{
    switch (mail->kind) {
    case MAIL_PROPOSE:
    case MAIL_READ:
        send_to_leader(replica, mail);
        break;
    case MAIL_CONSUMED:
        replica->delivery.unconsumed_weight -= mail->number;
        break;
    case MAIL_SNAPSHOT_TAKEN:
        compaction_take_snapshot(&replica->compaction, mail->position, mail->number);
        break;
    case MAIL_DIGESTS:
        audit_take_digests(&replica->audit, mail->number, buffer_slice(&mail->bytes));
        break;
    case MAIL_CHANGE: {
        const struct change_order *order = (const struct change_order *)mail->bytes.data;
        petitions_request(&replica->petitions, &order->change, mail->number, order->patience_ms);
        break;
    }
    case MAIL_MEMORY:
        replica->pulses.memory = *(const struct memory_use *)mail->bytes.data;
        break;
    case MAIL_HAND_OVER:
        if (replica->core.consensus != NULL)
            handover_leave(&replica->handover, &replica->core,
                           governance_heirs(&replica->governance));
        else
            mail_post(&replica->core.outbox, MAIL_HANDED_OVER);
        break;
    case MAIL_STOP:
        replica->life = LIFE_STOPPING;
        break;
    default:
        assert(!"this mail is for the applier");
    }
}

static bool start_consensus_if_possible(struct replica *replica, struct error *error)
{
    struct core *core = &replica->core;
    if (core->identity.cluster_id == 0 && !entrance_turn(&replica->entrance, core, error))
        return false;
    if (core->identity.cluster_id == 0)
        return true;
    core->consensus = consensus_start(&core->identity, &core->journal, core->host,
                                      &replica->consensus_output, error);
    return core->consensus != NULL;
}

static void follow_membership(struct replica *replica)
{
    struct identity *identity = &replica->core.identity;
    if (identity->known != identity->members)
        identity_forget_others(identity, links_in_use(replica->core.links) |
                                             shipments_in_use(&replica->shipments, &replica->core));
    if (!peer_set_has(identity->members, SELF) &&
        identity_knows_removed(identity, identity_self(identity)->id, identity->joined_index))
        note_removal(replica, identity->committed_index);
}

static void run_cluster(struct replica *replica)
{
    struct core *core = &replica->core;
    FOR_EACH_PEER (core, peer)
        consensus_peer_is_sending(core->consensus, peer,
                                  links_partly_heard_ms(core->links, peer, LANE_RAFT));
    lost_write_turn(&replica->lost_write, core);
    consensus_turn(core->consensus, &core->alarm);
    route_update(&replica->route, core);
    bool is_heartbeat = pulses_turn(&replica->pulses, core);
    if (is_heartbeat)
        governance_review(&replica->governance);
    petitions_turn(&replica->petitions);
    handover_turn(&replica->handover, core);

    pace_turn(&replica->pace, core);
    feeds_turn(&replica->feeds, core, &replica->pace);
    reads_turn(&replica->reads, core);
    delivery_turn(&replica->delivery, core);
    shipments_turn(&replica->shipments, core);
    compaction_turn(&replica->compaction);
    install_turn(&replica->install);
    audit_turn(&replica->audit, core);
    view_publish(&replica->published, core, &replica->route, &replica->pulses, is_heartbeat);
    follow_membership(replica);

    if (!pace_holds_journal(&replica->pace, core))
        journal_turn(&core->journal, &core->alarm);
    log_trim_cache(&core->journal.log,
                   MIN(replica->delivery.index + 1, feeds_wanted_index(&replica->feeds, core)));
    fail(replica, consensus_failure(core->consensus));
}

static bool check_directory(const struct core *core, struct error *error)
{
    return founding_check_directory(core, error) && audit_check_directory(core, error);
}

static void run(struct replica *replica)
{
    struct core *core = &replica->core;
    struct error error;
    if (core->consensus == NULL && !start_consensus_if_possible(replica, &error)) {
        fail(replica, &error);
        return;
    }
    links_maintain(core->links, &core->alarm);
    if (core->consensus != NULL)
        run_cluster(replica);
    /* A vote that left before it was durable could be given again after a crash. */
    if (!journal_state_is_durable(&core->journal))
        return;
    links_flush(core->links);
    if (!check_directory(core, &error))
        fail(replica, &error);
}

static void wind_down(struct replica *replica)
{
    struct core *core = &replica->core;
    links_close_all(core->links);
    if (journal_is_busy(&core->journal) || shipments_are_busy(&replica->shipments) ||
        replica->install.job_running)
        return;
    if (replica->life == LIFE_STOPPING && !journal_seal_now(&core->journal, &replica->failure))
        replica->life = LIFE_FAILING;
    mail_post_result(&core->outbox, MAIL_STOPPED,
                     replica->life == LIFE_FAILING ? &replica->failure : NULL);
    replica->life = LIFE_STOPPED;
}

uint64_t replica_turn(struct replica *replica, struct mail_queue *inbox, struct mail_queue *outbox)
{
    struct core *core = &replica->core;
    core->alarm = (struct alarm){core->host->monotonic_ms(core->host), NEVER};
    fail(replica, journal_failure(&core->journal));
    for (struct mail *mail; (mail = mail_pop(inbox)) != NULL; mail_free(mail)) {
        if (replica->life == LIFE_RUNNING)
            read_mail(replica, mail);
    }
    if (replica->life == LIFE_RUNNING)
        run(replica);
    if (replica->life == LIFE_STOPPING || replica->life == LIFE_FAILING)
        wind_down(replica);
    replica_take_mail(replica, outbox);
    return core->alarm.next_ms;
}

static bool begin(struct replica *replica, const struct replica_options *options,
                  struct error *error)
{
    struct core *core = &replica->core;
    if (!check_directory(core, error) || !founding_load_identity(core, options, error))
        return false;
    entrance_init(&replica->entrance, core);
    if (!start_consensus_if_possible(replica, error))
        return false;
    if (core->consensus == NULL && options->contact != NULL)
        host_log(core->host, LOG_INFO, "asking to join the cluster at %s", options->contact);
    view_publish(&replica->published, core, &replica->route, &replica->pulses, false);
    return true;
}

struct replica *replica_open(const struct replica_options *options, struct host *host,
                             struct disk *disk, struct network *network, struct error *error)
{
    struct store_contents contents;
    struct store *store = store_open(disk, options->segment_size, &contents, error);
    if (store == NULL)
        return NULL;
    if (contents.dropped.text[0] != '\0')
        host_log(host, LOG_WARNING, "%s", contents.dropped.text);

    struct replica *replica = must_calloc(1, sizeof *replica);
    struct core *core = &replica->core;
    replica->link_events = (struct link_events){on_message, on_link_changed, on_greeted};
    replica->consensus_output =
        (struct consensus_output){on_send, on_send_entries, on_send_snapshot};
    core->host = host;
    core->disk = disk;
    core->links = links_create(&core->identity, host, network, &replica->link_events);
    journal_init(&core->journal, host, store, &contents);
    route_init(&replica->route);
    reads_init(&replica->reads);
    install_init(&replica->install, core, &replica->delivery);
    compaction_init(&replica->compaction, core, &replica->shipments, &replica->pulses);
    replica->governance = (struct governance){core, &replica->pulses, &replica->handover};
    replica->petitions =
        (struct petitions){.governance = &replica->governance, .route = &replica->route};
    replica->published.leader = NO_PEER;

    bool ok = begin(replica, options, error);
    if (ok && contents.snapshot != NULL) {
        delivery_send_snapshot(&replica->delivery, core, contents.snapshot);
        contents.snapshot = NULL;
    }
    store_contents_release(&contents);
    if (ok)
        return replica;
    replica_close(replica);
    return NULL;
}

const char *replica_peer_address(const struct replica *replica)
{
    return identity_self(&replica->core.identity)->address;
}

void replica_take_mail(struct replica *replica, struct mail_queue *outbox)
{
    mail_move_all(outbox, &replica->core.outbox);
}

bool replica_has_stopped(const struct replica *replica)
{
    return replica->life == LIFE_STOPPED;
}

void replica_close(struct replica *replica)
{
    struct core *core = &replica->core;
    links_destroy(core->links);
    if (core->consensus != NULL)
        consensus_destroy(core->consensus);
    feeds_release(&replica->feeds);
    reads_release(&replica->reads);
    shipments_release(&replica->shipments);
    petitions_release(&replica->petitions);
    standings_release(&replica->pulses.standings);
    entrance_release(&replica->entrance);
    audit_release(&replica->audit);
    install_release(&replica->install);
    log_cursor_release(&replica->delivery.cursor);
    journal_release(&core->journal);
    mail_free_all(&core->outbox);
    free(replica);
}
