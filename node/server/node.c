/* Joins replication's calls to the state machine and the clients. */
#include "node/server/node.h"

#include <inttypes.h>
#include <stdlib.h>

#include "node/clients/audit.h"
#include "node/clients/frontend.h"
#include "node/keyspace/loader.h"
#include "node/keyspace/walker.h"
#include "node/server/certificate.h"
#include "node/server/families.h"
#include "node/server/ticker.h"

enum {
    MAX_GARBAGE_BYTES = 16 << 20 /* while a snapshot is loaded */
};

struct node {
    struct state_machine machine;
    struct node_owner *owner;
    struct instance instance;
    struct frontend *frontend;
    struct ticker ticker;
    struct records_loader *loader;
    struct read_index_request probe;
    bool probing; /* that request is open or has passed */
    bool has_been_ready;
    bool stopping;
    struct error why_broken; /* an entry could not be applied, so the node stops */
};

static struct node *node_of(struct state_machine *machine)
{
    return CONTAINER_OF(machine, struct node, machine);
}

static void apply(struct state_machine *machine, const struct committed *committed)
{
    struct node *node = node_of(machine);
    struct instance *instance = &node->instance;
    struct write_request *own = (struct write_request *)committed->request;
    if (!instance->broken) {
        struct sink *sink = own != NULL && own->open_sink != NULL ? own->open_sink(own) : NULL;
        if (!machine_apply(instance->machine, committed, sink, &node->why_broken)) {
            assert(sink == NULL); /* this node has parsed its own writes before */
            error_wrap(&node->why_broken, "log entry %" PRIu64 " needs a newer rankd",
                       committed->index);
            instance->broken = instance->refusing = true;
        } else if (node->has_been_ready) { /* a replay is no news */
            audit_entry(instance, committed->index);
        }
    }
    if (own != NULL)
        own->request.ended(&own->request, instance->broken ? OUTCOME_UNKNOWN : OUTCOME_DONE);
}

static bool may_rewind(struct state_machine *machine)
{
    return !keyspace_holds_due_keys(node_of(machine)->instance.keyspace);
}

static void end_probe(struct read_index_request *request, bool passed)
{
    struct node *node = CONTAINER_OF(request, struct node, probe);
    node->probing = passed;
    if (!passed || node->stopping || node->instance.broken)
        return;
    freshness_confirm(&node->instance.freshness, 0);
    node->has_been_ready = true;
    node->owner->ready(node->owner);
}

/* A node that is behind does not know how far. It is ready once a read would get through. */
static void probe_readiness(struct node *node)
{
    struct applier *applier = node->instance.applier;
    if (node->probing || node->stopping || applier_status(applier)->leader[0] == '\0')
        return;
    node->probing = true;
    applier_request_read_index(applier, &node->probe);
}

static void end_turn(struct state_machine *machine)
{
    struct node *node = node_of(machine);
    if (node->instance.broken)
        node_stop(node);
    frontend_turn(node->frontend);
    probe_readiness(node);
    if (!node->stopping)
        ticker_turn(&node->ticker, &node->instance);
}

static uint64_t digest(struct state_machine *machine)
{
    return node_of(machine)->instance.keyspace->digest;
}

static uint64_t size(struct state_machine *machine)
{
    return keyspace_memory(node_of(machine)->instance.keyspace);
}

static struct memory_use memory(struct state_machine *machine)
{
    const struct instance *instance = &node_of(machine)->instance;
    return (struct memory_use){(uint64_t)instance->max_memory, instance_used_bytes(instance),
                               instance->keyspace->charged_bytes};
}

static void begin_save(struct state_machine *machine, struct record_list *out, size_t max_bytes)
{
    struct keyspace *keyspace = node_of(machine)->instance.keyspace;
    keyspace->walker = walker_create(keyspace, out, max_bytes);
}

static enum save_result save(struct state_machine *machine, size_t bytes, struct error *error)
{
    struct node *node = node_of(machine);
    if (node->instance.broken) {
        *error = node->why_broken;
        return SAVE_FAILED;
    }
    return walker_step(node->instance.keyspace->walker, bytes, error);
}

static void end_save(struct state_machine *machine)
{
    struct keyspace *keyspace = node_of(machine)->instance.keyspace;
    if (keyspace->walker != NULL)
        walker_destroy(keyspace->walker);
    keyspace->walker = NULL;
}

static void drop_loader(struct node *node)
{
    if (node->loader != NULL)
        records_loader_destroy(node->loader);
    node->loader = NULL;
}

static void begin_load(struct state_machine *machine)
{
    struct node *node = node_of(machine);
    frontend_prepare_for_load(node->frontend);
    drop_loader(node);
    node->loader = records_loader_create(node->instance.keyspace);
}

/* The old data and the new do not fit side by side. */
static bool has_room_to_load(struct state_machine *machine)
{
    return keyspace_garbage(node_of(machine)->instance.keyspace) <= MAX_GARBAGE_BYTES;
}

static bool load_record(struct state_machine *machine, struct slice record, struct error *error)
{
    return records_loader_add(node_of(machine)->loader, record, error);
}

static bool end_load(struct state_machine *machine, struct error *error)
{
    struct node *node = node_of(machine);
    bool loaded = records_loader_finish(node->loader, error);
    drop_loader(node);
    return loaded;
}

static void stopped(struct state_machine *machine, const struct error *error)
{
    struct node *node = node_of(machine);
    node->stopping = true;
    frontend_finish(node->frontend);
    node->owner->stopped(node->owner, node->instance.broken ? &node->why_broken : error);
}

struct node *node_create(const struct node_options *options, struct node_owner *owner)
{
    struct node *node = must_calloc(1, sizeof *node);
    node->machine = (struct state_machine){
        .apply = apply,
        .may_rewind = may_rewind,
        .end_turn = end_turn,
        .digest = digest,
        .size = size,
        .memory = memory,
        .begin_save = begin_save,
        .save = save,
        .end_save = end_save,
        .begin_load = begin_load,
        .has_room_to_load = has_room_to_load,
        .load_record = load_record,
        .end_load = end_load,
        .stopped = stopped,
    };
    node->owner = owner;
    node->probe.ended = end_probe;
    node->instance.request_timeout_ms = options->request_timeout_ms;
    node->instance.process = options->process;
    node->instance.service_name = options->service_name;
    node->instance.context.once_retention_ms = (int64_t)options->once_retention_ms;
    node->instance.default_staleness_ms = options->staleness_ms;
    node->instance.max_memory = options->max_memory;
    node->instance.max_client_memory = options->max_client_memory;
    slowlog_init(&node->instance.activity.slowlog, options->slow_us, options->slowlog_length);
    return node;
}

struct state_machine *node_machine(struct node *node)
{
    return &node->machine;
}

void node_start(struct node *node, struct host *host, struct applier *applier)
{
    struct instance *instance = &node->instance;
    instance->host = host;
    instance->applier = applier;
    instance->machine = machine_create(host, command_families);
    instance->keyspace = instance->machine->keyspace;
    instance->context.commands = instance->machine->context.commands;
    instance->context.scripts = instance->machine->context.scripts;
    instance->context.microseconds = &instance->microseconds;
    instance->context.random.state = host->random(host);
    instance->context.cursor_tag = host->random(host);
    instance->started_ms = host->monotonic_ms(host);
    node->frontend = frontend_create(instance);
}

struct clients *node_clients(struct node *node)
{
    return frontend_clients(node->frontend);
}

struct keyspace *node_keyspace(struct node *node)
{
    return node->instance.keyspace;
}

const struct instance *node_instance(const struct node *node)
{
    return &node->instance;
}

struct process *node_process(struct node *node)
{
    return &node->instance.process;
}

static enum certificate_state certificate_state(const struct instance *instance)
{
    const struct process *process = &instance->process;
    if (process->certificate_until_s == 0)
        return CERTIFICATE_VALID;
    return certificate_state_at(process->certificate_from_s, process->certificate_until_s,
                                host_wall_ms(instance->host) / 1000);
}

enum node_condition node_condition(const struct node *node)
{
    const struct replication_status *status = applier_status(node->instance.applier);
    if (node->stopping)
        return NODE_STOPPING;
    enum certificate_state certificate = certificate_state(&node->instance);
    if (!certificate_is_usable(certificate))
        return certificate == CERTIFICATE_EXPIRED ? NODE_CERTIFICATE_EXPIRED
                                                  : NODE_CERTIFICATE_NOT_YET_VALID;
    if (status->node_id != 0 && status->cluster_id == 0)
        return NODE_FORMING;
    if (status->stall == STALL_DISK)
        return NODE_DISK_STALLED;
    if (status->stall == STALL_PROCESS)
        return NODE_PROCESS_STALLED;
    if (status->leader[0] == '\0')
        return NODE_LEADERLESS;
    if (!node->has_been_ready || applier_is_loading(node->instance.applier))
        return NODE_CATCHING_UP;
    return status->stall == STALL_MACHINE ? NODE_MACHINE_STALLED : NODE_READY;
}

void node_stop(struct node *node)
{
    if (node->stopping)
        return;
    node->stopping = true;
    frontend_refuse_new_work(node->frontend);
    applier_stop(node->instance.applier);
}

void node_destroy(struct node *node)
{
    drop_loader(node);
    if (node->frontend != NULL) {
        end_save(&node->machine);
        frontend_destroy(node->frontend);
        machine_destroy(node->instance.machine);
    }
    slowlog_clear(&node->instance.activity.slowlog);
    free(node);
}
