/* Joins replication's calls to the sessions, the commands and the keyspace. */
#include "node/core/node.h"

#include <inttypes.h>
#include <stdlib.h>

#include "node/commands/proposal.h"
#include "node/commands/scripts.h"
#include "node/commands/table.h"
#include "node/core/ticker.h"
#include "node/keyspace/records.h"
#include "node/session/sessions.h"

struct node {
    struct state_machine machine;
    struct node_owner *owner;
    struct instance instance;
    struct sessions *sessions;
    struct window window; /* for the proposals that no client waits for */
    struct ticker ticker;
    struct records_loader *loader;
    struct read_index_request probe;
    bool probing; /* the probe is open or has passed */
    bool has_been_ready;
    bool stopping;

    /* An entry could not be applied. While the node stops, its state is neither served nor saved.
     */
    bool stuck;
    struct error why_stuck;
};

static struct node *node_of(struct state_machine *machine)
{
    return CONTAINER_OF(machine, struct node, machine);
}

static void apply(struct state_machine *machine, const struct committed *committed)
{
    struct node *node = node_of(machine);
    struct proposal_request *request = committed->request;
    /* A batch of clients' commands runs from their sessions, with the reads in between. */
    bool is_batch = request != NULL && request != &node->ticker.request &&
                    request != sessions_round_request(node->sessions);
    node->instance.keyspace->memory_stamp = committed->memory;
    if (!node->stuck)
        keyspace_advance(node->instance.keyspace, committed->time_ms);
    if (!node->stuck && !is_batch &&
        !proposal_apply(&node->window, committed->commands, &node->why_stuck)) {
        error_wrap(&node->why_stuck, "log entry %" PRIu64 " needs a newer rankd", committed->index);
        node->stuck = true;
        sessions_note_broken(node->sessions);
    }
    if (request != NULL)
        request->failed(request, node->stuck ? OUTCOME_UNKNOWN : OUTCOME_DONE);
}

static void become_ready(struct node *node)
{
    sessions_note_caught_up(node->sessions);
    node->has_been_ready = true;
    node->owner->ready(node->owner);
}

static void probe_ended(struct read_index_request *request, bool passed)
{
    struct node *node = CONTAINER_OF(request, struct node, probe);
    if (!passed)
        node->probing = false;
    else if (!node->stopping && !node->stuck)
        become_ready(node);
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
    if (node->stuck)
        node_stop(node);
    sessions_end_turn(node->sessions);
    probe_readiness(node);
    if (!node->stopping)
        ticker_turn(&node->ticker, &node->instance);
}

static uint64_t digest(struct state_machine *machine)
{
    return node_of(machine)->instance.keyspace->digest;
}

/* With the garbage, or dropping a large key would at once start a snapshot, whose fork would have
 * to share all the pages that are being freed. */
static uint64_t size(struct state_machine *machine)
{
    const struct keyspace *keyspace = node_of(machine)->instance.keyspace;
    return keyspace_memory(keyspace) + keyspace_garbage(keyspace);
}

static struct memory_use memory(struct state_machine *machine)
{
    const struct instance *instance = &node_of(machine)->instance;
    return (struct memory_use){(uint64_t)instance->max_memory, instance_used_bytes(instance),
                               instance->keyspace->charged_bytes};
}

static void write_record(void *writer, struct slice record)
{
    snapshot_writer_add(writer, record);
}

static bool save(struct state_machine *machine, struct snapshot_writer *writer, struct error *error)
{
    struct node *node = node_of(machine);
    if (node->stuck) {
        *error = node->why_stuck;
        return false;
    }
    return records_save(node->instance.keyspace, write_record, writer, error);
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
    sessions_prepare_for_load(node->sessions);
    drop_loader(node);
    node->loader = records_loader_create(node->instance.keyspace);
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
    sessions_finish(node->sessions);
    node->owner->stopped(node->owner, node->stuck ? &node->why_stuck : error);
}

struct node *node_create(const struct node_options *options, struct node_owner *owner)
{
    struct node *node = must_calloc(1, sizeof *node);
    node->machine = (struct state_machine){
        .apply = apply,
        .end_turn = end_turn,
        .digest = digest,
        .size = size,
        .memory = memory,
        .save = save,
        .begin_load = begin_load,
        .load_record = load_record,
        .end_load = end_load,
        .stopped = stopped,
    };
    node->owner = owner;
    node->probe.ended = probe_ended;
    node->instance.commands = command_table_create();
    node->instance.process = options->process;
    node->instance.once_retention_ms = options->once_retention_ms;
    node->instance.default_staleness_ms = options->staleness_ms;
    node->instance.max_memory = options->max_memory;
    node->instance.max_client_memory = options->max_client_memory;
    slowlog_init(&node->instance.activity.slowlog, options->slow_us, options->slowlog_length);
    node->sessions = sessions_create(&node->instance, options->request_timeout_ms);
    node->window.instance = &node->instance;
    return node;
}

struct state_machine *node_machine(struct node *node)
{
    return &node->machine;
}

void node_start(struct node *node, struct host *host, struct applier *applier)
{
    node->instance.host = host;
    node->instance.applier = applier;
    node->instance.keyspace = keyspace_create(host);
    node->instance.random.state = host->random(host);
    node->instance.started_ms = host->monotonic_ms(host);
    sessions_start(node->sessions);
}

struct sessions *node_sessions(struct node *node)
{
    return node->sessions;
}

struct keyspace *node_keyspace(struct node *node)
{
    return node->instance.keyspace;
}

const struct instance *node_instance(const struct node *node)
{
    return &node->instance;
}

enum node_condition node_condition(const struct node *node)
{
    const struct replication_status *status = applier_status(node->instance.applier);
    if (node->stopping)
        return NODE_STOPPING;
    if (status->node_id != 0 && status->cluster_id == 0)
        return NODE_FORMING;
    if (status->leader[0] == '\0')
        return NODE_LEADERLESS;
    return node->has_been_ready && !applier_is_loading(node->instance.applier) ? NODE_READY
                                                                               : NODE_CATCHING_UP;
}

void node_stop(struct node *node)
{
    if (node->stopping)
        return;
    node->stopping = true;
    sessions_refuse_new_work(node->sessions);
    applier_stop(node->instance.applier);
}

void node_destroy(struct node *node)
{
    drop_loader(node);
    sessions_destroy(node->sessions);
    window_release(&node->window);
    if (node->instance.keyspace != NULL)
        keyspace_destroy(node->instance.keyspace);
    scripts_destroy(node->instance.scripts);
    slowlog_clear(&node->instance.activity.slowlog);
    command_table_destroy(node->instance.commands);
    free(node);
}
