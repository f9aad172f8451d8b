#include "cluster-tests/sim/roster.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cluster-tests/sim/resp_text.h"
#include "cluster-tests/sim/traffic.h"
#include "cluster-tests/sim/versions.h"
#include "cluster-tests/sim/workloads/workloads.h"

enum {
    MAX_TENDINGS_ADRIFT = 12
};

struct order {
    struct action action;
    enum order_kind kind;
    int subject;
};

struct seat {
    uint64_t id;        /* of its directory, or 0 if that has not been seen */
    uint64_t lost_id;   /* of one that was wiped, while that may be a member */
    bool is_removed;    /* it has said so */
    bool is_on_its_own; /* it has lost its disk, and is to repair that without the operator */
    int tendings_adrift;
    const struct operation *removal;
};

/* Bits by node. */
struct membership_span {
    uint64_t end_us;
    unsigned members;
    unsigned voters;
};

/* As bits, so that they make sets. */
enum seat_role {
    AS_OUTSIDER = 1,
    AS_NON_VOTER = 2,
    AS_CO_VOTER = 4,
    AS_ONLY_VOTER = 8,
    AS_VOTER = AS_CO_VOTER | AS_ONLY_VOTER,
};

struct roster {
    struct run *run;
    struct membership members;
    uint64_t index;
    struct buffer spans;
    struct buffer removed_ids;
    struct seat seats[SIM_MAX_NODES];
    struct sim_disk *copies[SIM_MAX_NODES];
    struct order orders[ORDER_KIND_COUNT][SIM_MAX_NODES];
    int doubtful_shrinks; /* orders that may yet take a voter away */
    struct sim_timer timer;
    uint64_t interval_ms;
};

static struct membership_span *last_span(const struct roster *roster)
{
    return (struct membership_span *)(roster->spans.data + roster->spans.size) - 1;
}

const struct member *roster_member(const struct run *run, int node)
{
    return membership_find_name(&run->roster->members, run_name(run, node));
}

bool roster_has_changed(const struct run *run)
{
    return run->roster->index > 1 ||
           membership_voter_count(&run->roster->members) < run_node_count(run);
}

/* Whether the node had one of those roles at any time since then. */
static bool had_role_since(const struct roster *roster, int node, unsigned roles, uint64_t time_us)
{
    const struct membership_span *spans = (const struct membership_span *)roster->spans.data;
    for (size_t i = 0; i < roster->spans.size / sizeof *spans; i++) {
        enum seat_role role = spans[i].voters == 1U << node         ? AS_ONLY_VOTER
                              : (spans[i].voters >> node & 1) != 0  ? AS_CO_VOTER
                              : (spans[i].members >> node & 1) != 0 ? AS_NON_VOTER
                                                                    : AS_OUTSIDER;
        if ((role & roles) != 0 && spans[i].end_us >= time_us)
            return true;
    }
    return false;
}

bool roster_was_only_voter(const struct run *run, int node)
{
    return had_role_since(run->roster, node, AS_ONLY_VOTER, 0);
}

bool roster_was_incomplete_since(const struct run *run, uint64_t time_us)
{
    for (int node = 0; node < run_node_count(run); node++) {
        if (run->roster->seats[node].lost_id != 0 ||
            had_role_since(run->roster, node, AS_OUTSIDER, time_us))
            return true;
    }
    return false;
}

/* Returns the nodes' bits. */
static unsigned check_replacements(const struct run *run, const struct membership *next)
{
    unsigned replaced = 0;
    for (int node = 0; node < run_node_count(run); node++) {
        const struct member *old = roster_member(run, node);
        const struct member *new = membership_find_name(next, run_name(run, node));
        if (old == NULL || new == NULL || new->id == old->id)
            continue;
        REQUIRE(run, server_of(run, node)->was_wiped || server_of(run, node)->has_begun_repair,
                "%s is replaced, though it has its disk", old->name);
        REQUIRE(run, new->role == (old->role == MEMBER_REPLICA ? MEMBER_REPLICA : MEMBER_JOINING),
                "%s is replaced in the wrong role", old->name);
        replaced |= 1U << node;
    }
    return replaced;
}

void roster_see_entry(struct roster *roster, const struct entry *entry)
{
    struct run *run = roster->run;
    if (entry->kind != ENTRY_MEMBERSHIP || entry->index <= roster->index)
        return;
    struct error error;
    struct membership next;
    REQUIRE(run, membership_decode_formed(entry_payload(entry), &next, &error), "%s", error.text);
    unsigned replaced = check_replacements(run, &next);
    roster->members = next;
    struct membership_span span = {.end_us = NEVER};
    for (int node = 0; node < run_node_count(run); node++) {
        const struct member *member = roster_member(run, node);
        span.members |= (unsigned)(member != NULL) << node;
        span.voters |= (unsigned)(member != NULL && member->role == MEMBER_VOTER) << node;
    }
    if (roster->index != 0) {
        REQUIRE(run, __builtin_popcount(span.voters ^ last_span(roster)->voters) <= 1,
                "entry %" PRIu64 " changes more than one voter", entry->index);
        last_span(roster)->end_us = run_now_us(run);
        run_count(run, TALLY_MEMBERSHIP_CHANGE);
    }
    run_note(run, "from index %" PRIu64 " the members are %#x and the voters %#x", entry->index,
             span.members, span.voters);
    roster->index = entry->index;
    /* An order that is under way concerns the old self, which is no member any more. */
    struct membership_span between = {run_now_us(run), span.members & ~replaced, span.voters};
    if (replaced != 0)
        buffer_append(&roster->spans, &between, sizeof between);
    buffer_append(&roster->spans, &span, sizeof span);
}

/* ---- Orders ---- */

static const struct order *order_of(const struct operation *operation)
{
    return CONTAINER_OF(operation->action, struct order, action);
}

static bool may_take_a_voter(const struct order *order)
{
    return order->kind == ORDER_DEMOTE || order->kind == ORDER_REMOVE;
}

static void request_order(struct operation *operation)
{
    static const char *const verbs[] = {"PROMOTE", "DEMOTE", "REMOVE", "TRANSFER"};
    const struct order *order = order_of(operation);
    REQUEST(operation, "RAFT %s %c", verbs[order->kind], 'a' + order->subject);
}

/* The roles in which the subject must have been at some time for an order to get that reply. */
static unsigned roles_that_fit(const struct order *order, struct slice reply)
{
    static const unsigned once_made[] = {[ORDER_PROMOTE] = AS_VOTER,
                                         [ORDER_DEMOTE] = AS_NON_VOTER,
                                         [ORDER_REMOVE] = AS_OUTSIDER,
                                         [ORDER_TRANSFER] = AS_VOTER};
    if (slice_equal(reply, slice_of("OK")))
        return once_made[order->kind];
    if (text_contains(reply, "no member is named") || text_contains(reply, "is not a member"))
        return AS_OUTSIDER;
    if (text_contains(reply, "is not a voter"))
        return order->kind == ORDER_TRANSFER ? AS_NON_VOTER : 0;
    if (text_contains(reply, "is the only voter"))
        return may_take_a_voter(order) ? AS_ONLY_VOTER : 0;
    if (text_contains(reply, "no other voter is there"))
        return order->kind != ORDER_PROMOTE ? AS_CO_VOTER : 0;
    if (text_contains(reply, "would lose the majority"))
        return order->kind != ORDER_TRANSFER ? AS_NON_VOTER | AS_CO_VOTER : 0;
    return 0;
}

static void note_removal(struct roster *roster, uint64_t id)
{
    buffer_append(&roster->removed_ids, &id, sizeof id);
}

static bool model_order(struct trial *trial)
{
    struct roster *roster = trial->run->roster;
    const struct operation *operation = trial->operation;
    const struct order *order = order_of(operation);
    struct slice reply = buffer_slice(&operation->reply);
    if (had_role_since(roster, order->subject, roles_that_fit(order, reply), operation->sent_us)) {
        buffer_append(trial->reply, reply.data, reply.size);
    } else if (order->kind == ORDER_REMOVE && order->subject == operation->node &&
               roster_member(trial->run, order->subject) != NULL) {
        /* It may hear of its removal before any applier has, so roster_check() looks later. */
        note_removal(roster, roster_member(trial->run, order->subject)->id);
        REPLY(trial, "OK");
    } else if (order->kind == ORDER_TRANSFER && servers_leader(trial->run) == order->subject) {
        REPLY(trial, "OK"); /* a node can win an election before its promotion has committed */
    } else {
        REPLY(trial, "a reply that fits the committed members");
    }
    return false;
}

struct operation *roster_order(struct run *run, int through, enum order_kind kind, int subject)
{
    const struct order *order = &run->roster->orders[kind][subject];
    for (int node = 0; node < run_node_count(run); node++) {
        if (may_take_a_voter(order) && node != subject && run->roster->seats[node].lost_id != 0)
            return NULL;
    }
    run->roster->doubtful_shrinks += may_take_a_voter(order);
    return sim_client_send(traffic_connect(run, through), &order->action);
}

/* ---- Nodes that come and go ---- */

static void note_id(struct run *run, int node)
{
    if (server_of(run, node)->node != NULL && server_status(run, node)->node_id != 0)
        run->roster->seats[node].id = server_status(run, node)->node_id;
}

static bool is_in(const struct run *run, int node)
{
    const struct seat *seat = &run->roster->seats[node];
    return roster_member(run, node) != NULL && seat->lost_id == 0 && !seat->is_removed;
}

static void wipe(struct run *run, int node)
{
    sim_node_crash(run_node(run, node), SIM_KILL);
    sim_node_wipe(run_node(run, node));
    run->roster->seats[node] = (struct seat){0};
    server_of(run, node)->was_wiped = true;
    server_of(run, node)->has_begun_repair = false;
    run_note(run, "%s: gets an empty disk", run_name(run, node));
}

/* Two of the founders without their disks could found a cluster of their own, as could a lone one.
 */
static void point_at(struct run *run, int node, int contact)
{
    run_node(run, node)->contact = run->world->network.ports[contact].address;
}

static bool can_lose_disk(struct run *run, int node)
{
    struct roster *roster = run->roster;
    note_id(run, node);
    for (int each = 0; each < run_node_count(run); each++) {
        if (roster->seats[each].lost_id != 0 || server_of(run, each)->is_damaged)
            return false;
    }
    const struct member *member = roster_member(run, node);
    return member != NULL && member->id == roster->seats[node].id &&
           server_of(run, node)->applied_index >= 2 &&
           membership_voter_count(&roster->members) - roster->doubtful_shrinks >= 3;
}

static void note_loss(struct run *run, int node)
{
    run->roster->seats[node] = (struct seat){
        .lost_id = roster_member(run, node)->id,
        .is_on_its_own = versions_current(run) > CLUSTER_VERSION_OLDEST,
    };
}

void roster_wipe_if_safe(struct run *run, int node)
{
    if (!can_lose_disk(run, node))
        return;
    wipe(run, node);
    note_loss(run, node);
    run_count(run, TALLY_WIPE);
}

static void drop_copy(struct roster *roster, int node)
{
    if (roster->copies[node] != NULL)
        sim_disk_destroy(roster->copies[node]);
    roster->copies[node] = NULL;
}

void roster_copy_disk(struct run *run, int node)
{
    if (run->roster->copies[node] == NULL)
        run->roster->copies[node] = sim_disk_copy(run_node(run, node)->disk, draw(run, UINT64_MAX));
}

static bool has_seen_later_life(const struct store_state *witness, const struct disk_summary *copy)
{
    for (int i = 0; i < SIGHTINGS_MAX; i++) {
        const struct voter_sighting *seen = &witness->sightings[i];
        if (seen->id == copy->state.node_id) /* opening it may raise its term by one */
            return seen->term > copy->state.term + 1 ||
                   (seen->index > MAX(copy->last.index, copy->state.torn_tail.index) &&
                    !copy->needs_recovery);
    }
    return false;
}

void roster_put_back_if_safe(struct run *run, int node)
{
    struct roster *roster = run->roster;
    if (roster->copies[node] == NULL || !can_lose_disk(run, node))
        return;
    struct disk_summary copy = disk_examine(run, roster->copies[node]);
    /* An only voter leads without meeting anybody. */
    if (membership_voter_count(&copy.membership) < 2 ||
        copy.state.node_id != roster_member(run, node)->id ||
        copy.state.cluster_version == CLUSTER_VERSION_OLDEST || !copy.state.has_had_peers) {
        drop_copy(roster, node);
        return;
    }
    for (int other = 0; other < run_node_count(run); other++) {
        struct store_state witness = server_examine(run, other).state;
        if (other != node && !has_seen_later_life(&witness, &copy))
            return;
    }
    run_note(run, "%s: gets an old copy of its disk", run_name(run, node));
    sim_node_swap_disk(run_node(run, node), roster->copies[node]);
    roster->copies[node] = NULL;
    server_of(run, node)->was_put_back = true;
    note_loss(run, node);
    run_count(run, TALLY_OLD_COPY);
}

static uint64_t id_of(const struct run *run, int node)
{
    return server_of(run, node)->node != NULL ? server_status(run, node)->node_id
                                              : server_examine(run, node).state.node_id;
}

bool roster_explains(struct run *run, int node, const struct error *error)
{
    if (strstr(error->text, "has been removed") != NULL) {
        REQUIRE(run, id_of(run, node) != 0, "%s was removed without an id", run_name(run, node));
        run->roster->seats[node].is_removed = true;
        note_removal(run->roster, id_of(run, node));
        return true;
    }
    /* Its contact may not know yet that its old self is gone, or that its new self has been added.
     */
    return strstr(error->text, "with another data directory") != NULL &&
           server_of(run, node)->was_wiped && server_of(run, node)->node != NULL &&
           server_status(run, node)->cluster_id == 0;
}

static int draw_running_member(struct run *run)
{
    int node = draw_node(run);
    return server_of(run, node)->accepts && is_in(run, node) ? node : NO_PEER;
}

static bool has_lost_all_members(const struct run *run, int node)
{
    for (int other = 0; other < run_node_count(run); other++) {
        if (roster_member(run, other) != NULL &&
            server_of(run, node)->known_moves[other] == run_node(run, other)->moves)
            return false;
    }
    return true;
}

/* No member dials it, since it has moved or was removed, and all that it knows of may have moved.
 * --cluster names only the founders. */
static bool may_be_astray(const struct run *run, int node)
{
    const struct member *member = roster_member(run, node);
    return server_of(run, node)->node != NULL && server_status(run, node)->leader[0] == '\0' &&
           (member != NULL
                ? strcmp(member->address, run_node(run, node)->address) != 0
                : server_status(run, node)->cluster_id != 0 || has_lost_all_members(run, node));
}

static void tend_seat(struct run *run, int node, int helper)
{
    struct roster *roster = run->roster;
    struct seat *seat = &roster->seats[node];
    struct sim_server *server = server_of(run, node);
    if (seat->lost_id != 0 && membership_find_id(&roster->members, seat->lost_id) == NULL)
        seat->lost_id = 0;
    /* One that has moved as well may know no member, and no member knows where it is. */
    if (roster_member(run, node) == NULL ||
        strcmp(roster_member(run, node)->address, run_node(run, node)->address) != 0 ||
        (seat->lost_id == 0 && server->node != NULL && server_status(run, node)->cluster_id != 0))
        seat->is_on_its_own = false;
    if (seat->is_on_its_own)
        return;
    if (seat->lost_id != 0 && (seat->removal == NULL || seat->removal->result != RESULT_OPEN))
        seat->removal = roster_order(run, helper, ORDER_REMOVE, node);

    bool waits =
        server->node != NULL && server_status(run, node)->cluster_id == 0 &&
        (server->was_wiped || server->was_put_back || run_node(run, node)->contact != NULL);
    /* The operator may step in at any time, but is not late for the check of progress by chance. */
    bool is_adrift = waits || may_be_astray(run, node);
    seat->tendings_adrift = is_adrift ? seat->tendings_adrift + 1 : 0;
    if (seat->is_removed ||
        (waits && server->has_begun_repair && roster_member(run, node) == NULL)) {
        wipe(run, node);
        run_node(run, node)->as_replica = one_in(run, 3);
    } else if (is_adrift && (one_in(run, 8) || seat->tendings_adrift >= MAX_TENDINGS_ADRIFT)) {
        seat->tendings_adrift = 0;
        sim_node_crash(run_node(run, node), SIM_KILL);
    } else if (!server->was_wiped || server->node != NULL) {
        return;
    }
    point_at(run, node, helper);
    server_start(run, node);
}

void roster_tend(struct run *run)
{
    for (int node = 0; node < run_node_count(run); node++) {
        int helper = draw_running_member(run);
        if (helper != NO_PEER && helper != node)
            tend_seat(run, node, helper);
    }
}

static void tend_again(struct sim_timer *timer)
{
    struct roster *roster = CONTAINER_OF(timer, struct roster, timer);
    roster_tend(roster->run);
    roster_keep_tending(roster->run, roster->interval_ms);
}

void roster_keep_tending(struct run *run, uint64_t interval_ms)
{
    run->roster->interval_ms = interval_ms;
    run_set_timer(run, &run->roster->timer,
                  interval_ms != 0 ? run_after_ms(run, interval_ms) : NEVER);
}

void roster_check(struct run *run)
{
    const struct buffer *ids = &run->roster->removed_ids;
    size_t count = ids->size / sizeof(uint64_t);
    if (count > 0)
        sim_world_run(run->world, 50); /* for the entry to reach an applier */
    for (size_t i = 0; i < count; i++) {
        const struct member *member =
            membership_find_id(&run->roster->members, ((const uint64_t *)ids->data)[i]);
        REQUIRE(run, member == NULL, "%s took itself for removed, and is a member", member->name);
    }
}

struct roster *roster_create(struct run *run)
{
    struct roster *roster = must_calloc(1, sizeof *roster);
    roster->run = run;
    roster->timer.fire = tend_again;
    for (int kind = 0; kind < ORDER_KIND_COUNT; kind++) {
        for (int node = 0; node < SIM_MAX_NODES; node++)
            roster->orders[kind][node] = (struct order){
                {&session_workload, 0, request_order, model_order,
                 ACTION_LOCAL | ACTION_WAITS_TWICE, NULL},
                kind,
                node,
            };
    }
    return roster;
}

void roster_destroy(struct roster *roster)
{
    for (int node = 0; node < SIM_MAX_NODES; node++)
        drop_copy(roster, node);
    buffer_release(&roster->spans);
    buffer_release(&roster->removed_ids);
    free(roster);
}
