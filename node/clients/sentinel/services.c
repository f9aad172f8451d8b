#include "node/clients/sentinel/services.h"

#include <stdio.h>

enum {
    /* An election is no reason to move clients away from a node that is alive. */
    GRACE_MS = 1000,

    MESSAGE_SIZE = 1024,
};

struct address member_client_address(const struct member *member)
{
    struct address address = {0};
    struct error error;
    if (member->client_address[0] == ':')
        (void)snprintf(address.port, sizeof address.port, "%.5s", member->client_address + 1);
    else if (!address_parse(member->client_address, &address, &error))
        address = (struct address){0};
    return address;
}

const struct service *services_find(const struct services *services, struct slice name)
{
    for (size_t i = 0; i < services->count; i++) {
        if (slice_equal(name, slice_of(services->items[i].name)))
            return &services->items[i];
    }
    return NULL;
}

static const struct member_report *find_member(const struct replication_status *status,
                                               const char *name)
{
    for (size_t i = 0; i < status->member_count; i++) {
        if (strcmp(status->members[i].member.name, name) == 0)
            return &status->members[i];
    }
    return NULL;
}

/* The member that the leader last picked for the zone. Returns NULL if there is none. */
static const struct member_report *find_front(const struct replication_status *status,
                                              const char *zone)
{
    for (size_t i = 0; i < status->member_count; i++) {
        if (status->members[i].fronts_zone && strcmp(status->members[i].member.zone, zone) == 0)
            return &status->members[i];
    }
    return NULL;
}

static bool reaches_all_of(const struct replication_status *status, const char *zone)
{
    for (size_t i = 0; i < status->member_count; i++) {
        if (!status->members[i].live && strcmp(status->members[i].member.zone, zone) == 0)
            return false;
    }
    return true;
}

/* Returns NULL if the service is down. */
static const struct member_report *choose(const struct service *service,
                                          const struct replication_status *status, bool in_grace)
{
    const struct member_report *front = find_front(status, service->zone);
    bool awaits_first_pick = service->zone[0] != '\0' && service->member.id == 0 &&
                             reaches_all_of(status, service->zone);
    if (status->leader[0] != '\0' && front == NULL)
        return awaits_first_pick ? NULL : find_member(status, status->leader);
    if (status->leader[0] != '\0') /* it soon replaces a front that stays silent */
        return front->live || service->up ? front : NULL;
    if (front != NULL && reaches_all_of(status, service->zone))
        return front;
    const struct member_report *last = find_member(status, service->member.name);
    return in_grace && service->up && last != NULL && last->live ? last : NULL;
}

/* Some clients move on +switch-master, and others on the +slave that follows it. */
static void announce_move(const struct service *service, const struct member *successor,
                          struct announcer *announcer)
{
    struct address old = member_client_address(&service->member);
    struct address new = member_client_address(successor);
    char message[2 * MESSAGE_SIZE];
    (void)snprintf(message, sizeof message, "%s %s %s %s %s", service->name, old.host, old.port,
                   new.host, new.port);
    announcer->announce(announcer, "+switch-master", message);
    (void)snprintf(message, sizeof message, "slave %s %s %s @ %s %s %s",
                   service->member.client_address, old.host, old.port, service->name, new.host,
                   new.port);
    announcer->announce(announcer, "+slave", message);
}

static void set_up(struct service *service, bool up, struct announcer *announcer)
{
    if (service->up == up)
        return;
    service->up = up;
    struct address address = member_client_address(&service->member);
    char message[MESSAGE_SIZE];
    (void)snprintf(message, sizeof message, "master %s %s %s", service->name, address.host,
                   address.port);
    announcer->announce(announcer, up ? "-sdown" : "+sdown", message);
}

static void update(struct service *service, const struct replication_status *status, bool in_grace,
                   struct announcer *announcer)
{
    const struct member_report *last = find_member(status, service->member.name);
    const struct member_report *next = choose(service, status, in_grace);
    if (next == NULL) {
        set_up(service, false, announcer);
        return;
    }
    if (service->member.id != 0 &&
        strcmp(service->member.client_address, next->member.client_address) != 0) {
        if (last == NULL || !last->live)
            set_up(service, false, announcer);
        announce_move(service, &next->member, announcer);
    } else if (service->member.id != 0) {
        set_up(service, true, announcer);
    }
    service->member = next->member;
    service->up = true;
}

/* Adds the zone's service, unless it is there, as it was in `old` or else as a new one. */
static void carry_over(struct services *services, const struct services *old, const char *zone)
{
    struct service fresh = {0};
    (void)snprintf(fresh.name, sizeof fresh.name, "%s%s%s",
                   services->name != NULL ? services->name : "rankd", zone[0] != '\0' ? "-" : "",
                   zone);
    (void)snprintf(fresh.zone, sizeof fresh.zone, "%s", zone);
    const struct service *known = services_find(old, slice_of(fresh.name));
    if (services_find(services, slice_of(fresh.name)) == NULL)
        services->items[services->count++] = known != NULL ? *known : fresh;
}

void services_update(struct services *services, const struct replication_status *status,
                     uint64_t now_ms, struct announcer *announcer)
{
    bool leader_changed = strcmp(services->leader, status->leader) != 0;
    bool grace_ended = services->grace_end_ms != 0 && now_ms >= services->grace_end_ms;
    if (services->count > 0 && !leader_changed && !grace_ended &&
        services->members_version == status->members_version)
        return;
    services->members_version = status->members_version;
    memcpy(services->leader, status->leader, sizeof services->leader);
    if (leader_changed || grace_ended)
        services->grace_end_ms =
            leader_changed && status->leader[0] == '\0' ? now_ms + GRACE_MS : 0;

    const struct services old = *services;
    services->count = 0;
    carry_over(services, &old, "");
    for (size_t i = 0; i < status->member_count; i++)
        carry_over(services, &old, status->members[i].member.zone);
    for (size_t i = 0; i < services->count; i++)
        update(&services->items[i], status, services->grace_end_ms != 0, announcer);
}
