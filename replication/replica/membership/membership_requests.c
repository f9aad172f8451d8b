#include "replication/replica/membership/membership_requests.h"

#include <stdlib.h>

#include "proto/base/memory.h"

enum {
    RETRY_MS = 10,
    INTERNAL_TIMEOUT_MS = 2000,
};

struct membership_request {
    LIST_ENTRY(membership_request) siblings;
    struct change change;
    struct version_support support; /* of a node that is to be added */
    uint64_t number;                /* the applier's, or 0 */
    uint64_t deadline_ms;

    /* One attempt is out at a time, or a later one might succeed after a refusal. */
    uint64_t attempt; /* 0 if none is out or under way */
    uint64_t forwarder_epoch;
    uint64_t retry_ms;
    bool in_doubt; /* an earlier attempt may take effect */
    struct error reason;
};

static struct core *core_of(const struct membership_requests *requests)
{
    return requests->changes->core;
}

void membership_requests_add(struct membership_requests *requests, const struct change *change,
                             uint64_t number, uint64_t timeout_ms)
{
    struct host *host = core_of(requests)->host;
    struct membership_request *request = must_calloc(1, sizeof *request);
    request->change = *change;
    request->number = number;
    request->deadline_ms = host->monotonic_ms(host) + timeout_ms;
    error_set(&request->reason, 0, "the cluster is not available");
    LIST_INSERT_HEAD(&requests->open, request, siblings);
}

static void add_internal(struct membership_requests *requests, enum change_kind kind,
                         const struct member *member, struct version_support support)
{
    int internal_count = 0;
    for (const struct membership_request *each = LIST_FIRST(&requests->open); each != NULL;
         each = LIST_NEXT(each, siblings)) {
        if (each->change.kind == kind && each->change.member.id == member->id)
            return;
        internal_count += each->number == 0;
    }
    if (kind != CHANGE_DESCRIBE && internal_count >= MEMBERS_MAX)
        return;
    membership_requests_add(requests, &(struct change){kind, *member}, 0, INTERNAL_TIMEOUT_MS);
    LIST_FIRST(&requests->open)->support = support;
}

void membership_requests_add_applicant(struct membership_requests *requests,
                                       const struct handshake *applicant)
{
    if (applicant->outcome == HANDSHAKE_APPLICANT)
        add_internal(requests, CHANGE_ADD, &applicant->sender, applicant->support);
    else if (core_of(requests)->identity.obstacles[applicant->former_peer] == OBSTACLE_NONE)
        add_internal(requests, CHANGE_REPLACE, &applicant->sender, applicant->support);
}

static void end(struct membership_requests *requests, struct membership_request *request,
                enum change_outcome outcome)
{
    if (request->number != 0) {
        struct mail *mail = mail_post_result(&core_of(requests)->outbox, MAIL_CHANGE_ENDED,
                                             outcome == CHANGE_MADE ? NULL : &request->reason);
        mail->number = request->number;
        mail->outcome = outcome;
    } else if (request->change.kind == CHANGE_DESCRIBE) {
        requests->described_index = 0;
    }
    LIST_REMOVE(request, siblings);
    free(request);
}

bool membership_requests_answer(struct membership_requests *requests, int peer,
                                const Wire__ChangeRequest *message)
{
    struct change change = {.kind = (enum change_kind)message->kind};
    struct error reason = {0};
    if (message->kind > CHANGE_REPLACE ||
        !member_from_wire(message->member, &change.member, &reason) || change.member.id == 0)
        return false;
    Wire__ChangeAnswer answer = WIRE__CHANGE_ANSWER__INIT;
    answer.attempt = message->attempt;
    answer.decision = membership_changes_consider(requests->changes, &change,
                                                  version_support_from_wire(message->support),
                                                  message->base_index, &reason);
    answer.reason = reason.text;
    if (peer == SELF)
        membership_requests_take_answer(requests, &answer);
    else
        core_send(core_of(requests), peer, &answer.base);
    return true;
}

void membership_requests_take_answer(struct membership_requests *requests,
                                     const Wire__ChangeAnswer *answer)
{
    struct host *host = core_of(requests)->host;
    struct membership_request *request = LIST_FIRST(&requests->open);
    while (request != NULL && request->attempt != answer->attempt)
        request = LIST_NEXT(request, siblings);
    if (request == NULL || answer->decision == WIRE__CHANGE_ANSWER__DECISION__UNDER_WAY)
        return;
    error_set(&request->reason, 0, "%s", answer->reason);
    request->attempt = 0;
    request->retry_ms = host->monotonic_ms(host) + RETRY_MS;
    if (answer->decision == WIRE__CHANGE_ANSWER__DECISION__REFUSED)
        end(requests, request, CHANGE_REFUSED);
}

static void ask(struct membership_requests *requests, struct membership_request *request)
{
    struct core *core = core_of(requests);
    Wire__Member member = member_to_wire(&request->change.member);
    Wire__VersionSupport support = version_support_to_wire(request->support);
    Wire__ChangeRequest message = WIRE__CHANGE_REQUEST__INIT;
    message.attempt = request->attempt = ++requests->last_attempt;
    message.kind = request->change.kind;
    message.member = &member;
    message.support = &support;
    message.base_index = core->identity.committed_index;
    request->forwarder_epoch = requests->forwarder->epoch;
    if (requests->forwarder->leader != SELF) {
        core_send(core, requests->forwarder->leader, &message.base);
        return;
    }
    membership_requests_answer(requests, SELF, &message);
    alarm_set(&core->alarm, core->alarm.now_ms); /* as an answer from a peer would bring a turn */
}

/* Attempts end a little before the deadline, so that the outcome is not in doubt only
 * because the leader was being asked again. */
static void advance(struct membership_requests *requests, struct membership_request *request)
{
    struct core *core = core_of(requests);
    int leader = consensus_leader(core->consensus);
    if (change_is_made(&request->change, &core->identity.committed,
                       leader == NO_PEER ? 0 : core_member(core, leader)->id)) {
        end(requests, request, CHANGE_MADE);
        return;
    }
    if (request->attempt != 0 && request->forwarder_epoch != requests->forwarder->epoch) {
        request->attempt = 0;
        request->in_doubt = true;
    }
    uint64_t last_ask_ms =
        request->deadline_ms - consensus_election_timeout_ms(core->consensus) / 2;
    if (alarm_due(&core->alarm, request->deadline_ms))
        end(requests, request,
            request->attempt != 0 || request->in_doubt ? CHANGE_UNKNOWN : CHANGE_PUT_OFF);
    else if (request->attempt == 0 && requests->forwarder->leader != NO_PEER &&
             (request->retry_ms == 0 || core->alarm.now_ms < last_ask_ms) &&
             alarm_due(&core->alarm, request->retry_ms))
        ask(requests, request);
}

static void check_own_entry(struct membership_requests *requests)
{
    const struct identity *identity = &core_of(requests)->identity;
    if (requests->described_index == identity->committed_index ||
        identity->committed_index < identity->joined_index)
        return;
    requests->described_index = identity->committed_index;
    if (!change_is_made(&(struct change){CHANGE_DESCRIBE, *identity_self(identity)},
                        &identity->committed, 0))
        add_internal(requests, CHANGE_DESCRIBE, identity_self(identity), identity->support);
}

void membership_requests_turn(struct membership_requests *requests)
{
    check_own_entry(requests);
    for (struct membership_request *next, *each = LIST_FIRST(&requests->open); each; each = next) {
        next = LIST_NEXT(each, siblings);
        advance(requests, each);
    }
}

void membership_requests_note_removal(struct membership_requests *requests)
{
    uint64_t own_id = core_member(core_of(requests), SELF)->id;
    for (struct membership_request *next, *each = LIST_FIRST(&requests->open); each; each = next) {
        next = LIST_NEXT(each, siblings);
        if (each->change.kind == CHANGE_REMOVE && each->change.member.id == own_id)
            end(requests, each, CHANGE_MADE);
    }
}

void membership_requests_release(struct membership_requests *requests)
{
    for (struct membership_request *next, *each = LIST_FIRST(&requests->open); each; each = next) {
        next = LIST_NEXT(each, siblings);
        free(each);
    }
}
