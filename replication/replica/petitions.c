#include "replication/replica/petitions.h"

#include <stdlib.h>

#include "proto/base/memory.h"

enum {
    RETRY_MS = 10,
    UNREQUESTED_PATIENCE_MS = 2000,
};

struct petition {
    LIST_ENTRY(petition) siblings;
    struct change change;
    uint64_t number; /* the applier's, or 0 */
    uint64_t deadline_ms;

    /* One attempt is out at a time, or a later one might succeed after a refusal. */
    uint64_t attempt; /* 0 if none is out or under way */
    uint64_t route_epoch;
    uint64_t retry_ms;
    bool in_doubt; /* an earlier attempt may take effect */
    struct error reason;
};

static struct core *core_of(const struct petitions *petitions)
{
    return petitions->governance->core;
}

void petitions_request(struct petitions *petitions, const struct change *change, uint64_t number,
                       uint64_t patience_ms)
{
    struct host *host = core_of(petitions)->host;
    struct petition *petition = must_calloc(1, sizeof *petition);
    petition->change = *change;
    petition->number = number;
    petition->deadline_ms = host->monotonic_ms(host) + patience_ms;
    error_set(&petition->reason, 0, "the cluster is not available");
    petitions->unrequested_count += number == 0;
    LIST_INSERT_HEAD(&petitions->open, petition, siblings);
}

static void want(struct petitions *petitions, enum change_kind kind, const struct member *member)
{
    for (const struct petition *each = LIST_FIRST(&petitions->open); each != NULL;
         each = LIST_NEXT(each, siblings)) {
        if (each->change.kind == kind && each->change.member.id == member->id)
            return;
    }
    if (kind == CHANGE_DESCRIBE || petitions->unrequested_count < MEMBERS_MAX)
        petitions_request(petitions, &(struct change){kind, *member}, 0, UNREQUESTED_PATIENCE_MS);
}

void petitions_add_applicant(struct petitions *petitions, const struct member *applicant)
{
    want(petitions, CHANGE_ADD, applicant);
}

static void forget(struct petitions *petitions, struct petition *petition)
{
    petitions->unrequested_count -= petition->number == 0;
    LIST_REMOVE(petition, siblings);
    free(petition);
}

static void end(struct petitions *petitions, struct petition *petition, enum change_outcome outcome)
{
    if (petition->number != 0) {
        struct mail *mail = mail_post_result(&core_of(petitions)->outbox, MAIL_CHANGE_ENDED,
                                             outcome == CHANGE_MADE ? NULL : &petition->reason);
        mail->number = petition->number;
        mail->outcome = outcome;
    } else if (petition->change.kind == CHANGE_DESCRIBE) {
        petitions->described_index = 0;
    }
    forget(petitions, petition);
}

bool petitions_answer(struct petitions *petitions, int peer, const Wire__ChangeRequest *request)
{
    struct change change = {.kind = (enum change_kind)request->kind};
    struct error reason = {0};
    if (request->kind > CHANGE_STEP_DOWN ||
        !member_from_wire(request->member, &change.member, &reason) || change.member.id == 0)
        return false;
    Wire__ChangeAnswer answer = WIRE__CHANGE_ANSWER__INIT;
    answer.attempt = request->attempt;
    answer.verdict =
        governance_consider(petitions->governance, &change, request->base_index, &reason);
    answer.reason = reason.text;
    if (peer == SELF)
        petitions_take_answer(petitions, &answer);
    else
        core_send(core_of(petitions), peer, &answer.base);
    return true;
}

void petitions_take_answer(struct petitions *petitions, const Wire__ChangeAnswer *answer)
{
    struct host *host = core_of(petitions)->host;
    struct petition *petition = LIST_FIRST(&petitions->open);
    while (petition != NULL && petition->attempt != answer->attempt)
        petition = LIST_NEXT(petition, siblings);
    if (petition == NULL || answer->verdict == WIRE__CHANGE_ANSWER__VERDICT__UNDER_WAY)
        return;
    error_set(&petition->reason, 0, "%s", answer->reason);
    petition->attempt = 0;
    petition->retry_ms = host->monotonic_ms(host) + RETRY_MS;
    if (answer->verdict == WIRE__CHANGE_ANSWER__VERDICT__REFUSED)
        end(petitions, petition, CHANGE_REFUSED);
}

static void ask(struct petitions *petitions, struct petition *petition)
{
    struct core *core = core_of(petitions);
    Wire__Member member = member_to_wire(&petition->change.member);
    Wire__ChangeRequest request = WIRE__CHANGE_REQUEST__INIT;
    request.attempt = petition->attempt = ++petitions->last_attempt;
    request.kind = petition->change.kind;
    request.member = &member;
    request.base_index = core->identity.committed_index;
    petition->route_epoch = petitions->route->epoch;
    if (petitions->route->leader != SELF) {
        core_send(core, petitions->route->leader, &request.base);
        return;
    }
    petitions_answer(petitions, SELF, &request);
    alarm_set(&core->alarm, core->alarm.now_ms); /* as an answer from a peer would bring a turn */
}

/* Attempts end a little before the deadline, so that the outcome is not in doubt only
 * because the leader was being asked again. */
static void pursue(struct petitions *petitions, struct petition *petition)
{
    struct core *core = core_of(petitions);
    int leader = consensus_leader(core->consensus);
    if (change_is_made(&petition->change, &core->identity.committed,
                       leader == NO_PEER ? 0 : core_member(core, leader)->id)) {
        end(petitions, petition, CHANGE_MADE);
        return;
    }
    if (petition->attempt != 0 && petition->route_epoch != petitions->route->epoch) {
        petition->attempt = 0;
        petition->in_doubt = true;
    }
    uint64_t last_ask_ms =
        petition->deadline_ms - consensus_election_timeout_ms(core->consensus) / 2;
    if (alarm_due(&core->alarm, petition->deadline_ms))
        end(petitions, petition,
            petition->attempt != 0 || petition->in_doubt ? CHANGE_UNKNOWN : CHANGE_PUT_OFF);
    else if (petition->attempt == 0 && petitions->route->leader != NO_PEER &&
             (petition->retry_ms == 0 || core->alarm.now_ms < last_ask_ms) &&
             alarm_due(&core->alarm, petition->retry_ms))
        ask(petitions, petition);
}

static void check_own_entry(struct petitions *petitions)
{
    const struct identity *identity = &core_of(petitions)->identity;
    if (petitions->described_index == identity->committed_index ||
        identity->committed_index < identity->joined_index)
        return;
    petitions->described_index = identity->committed_index;
    if (!change_is_made(&(struct change){CHANGE_DESCRIBE, *identity_self(identity)},
                        &identity->committed, 0))
        want(petitions, CHANGE_DESCRIBE, identity_self(identity));
}

void petitions_turn(struct petitions *petitions)
{
    check_own_entry(petitions);
    for (struct petition *next, *each = LIST_FIRST(&petitions->open); each; each = next) {
        next = LIST_NEXT(each, siblings);
        pursue(petitions, each);
    }
}

void petitions_note_removal(struct petitions *petitions)
{
    uint64_t own_id = core_member(core_of(petitions), SELF)->id;
    for (struct petition *next, *each = LIST_FIRST(&petitions->open); each; each = next) {
        next = LIST_NEXT(each, siblings);
        if (each->change.kind == CHANGE_REMOVE && each->change.member.id == own_id)
            end(petitions, each, CHANGE_MADE);
    }
}

void petitions_release(struct petitions *petitions)
{
    for (struct petition *next, *each = LIST_FIRST(&petitions->open); each; each = next) {
        next = LIST_NEXT(each, siblings);
        free(each);
    }
}
