#include "cluster-tests/sim/servers.h"

#include <errno.h>
#include <sys/param.h>

#include "cluster-tests/sim/agreement.h"
#include "cluster-tests/sim/excuses.h"
#include "cluster-tests/sim/history.h"
#include "cluster-tests/sim/memory.h"
#include "cluster-tests/sim/roster.h"
#include "cluster-tests/sim/versions.h"
#include "cluster-tests/sim/workloads/workloads.h"
#include "replication/log/log.h"

enum {
    /* Of a snapshot's walk. */
    MAX_SMALL_STEPS = 100,
    STEP_US = 1000,
};

/* ---- The tap ---- */

static struct sim_server *server_at(struct state_machine *tap)
{
    return CONTAINER_OF(tap, struct sim_server, tap);
}

static struct state_machine *behind(struct state_machine *tap)
{
    return node_machine(server_at(tap)->node);
}

/* Log time is a median of the voters' clocks, so it takes two that are ahead, or an only voter's.
 */
static int64_t explained_lead_ms(const struct run *run)
{
    int64_t explained_ms = 0;
    for (int node = 0; node < run_node_count(run); node++) {
        for (int other = 0; other < run_node_count(run); other++) {
            if (other != node || roster_was_only_voter(run, node))
                explained_ms = MAX(explained_ms, MIN(server_of(run, node)->clock_lead_ms,
                                                     server_of(run, other)->clock_lead_ms));
        }
    }
    return explained_ms;
}

/* The cluster's clock is carried forward on monotonic ones, which may be a tenth fast. */
static int64_t latest_log_time_ms(const struct run *run)
{
    int64_t time_ms = sim_true_wall_ms(&run->world->clock) + 2;
    if (run->servers->steps_are_short)
        return time_ms;
    return time_ms + (int64_t)(run_now_us(run) / US_PER_MS / 10) + explained_lead_ms(run);
}

static void check_log_time(const struct run *run, int64_t time_ms)
{
    int64_t lead_ms = time_ms - sim_true_wall_ms(&run->world->clock);
    REQUIRE(run, lead_ms <= 0 || time_ms <= latest_log_time_ms(run),
            "one wrong clock or a short step has put log time %" PRId64 " ms ahead", lead_ms);
}

int64_t server_latest_time_ms(const struct run *run, int node)
{
    int64_t own_lead_ms = run->servers->steps_are_short ? 0 : server_of(run, node)->clock_lead_ms;
    return MAX(latest_log_time_ms(run), sim_true_wall_ms(&run->world->clock) + own_lead_ms);
}

void server_set_clock(struct run *run, int node, int64_t error_ms)
{
    run_node(run, node)->machine.wall_error_ms = error_ms;
    server_of(run, node)->clock_lead_ms = MAX(server_of(run, node)->clock_lead_ms, error_ms);
}

static void apply(struct state_machine *tap, const struct committed *committed)
{
    struct sim_server *server = server_at(tap);
    struct run *run = server->run;
    const struct keyspace *keyspace = node_keyspace(server->node);
    versions_see_proposal(run, server->number, committed);
    behind(tap)->apply(behind(tap), committed);
    memory_check_use(run, server->number);
    if (!server->has_diverged &&
        agreement_see_proposal(run->agreement, server->number, committed, keyspace->digest)) {
        check_log_time(run, committed->time_ms);
        history_apply(run->history, committed, keyspace);
    }
}

static bool may_rewind(struct state_machine *tap)
{
    return behind(tap)->may_rewind(behind(tap));
}

static void end_turn(struct state_machine *tap)
{
    struct sim_server *server = server_at(tap);
    struct run *run = server->run;
    behind(tap)->end_turn(behind(tap));
    if (server->has_diverged || applier_is_loading(run_node(run, server->number)->applier))
        return;
    uint64_t index = server_status(run, server->number)->applied_index;
    REQUIRE(run, index >= server->applied_index, "%s went back from index %" PRIu64 " to %" PRIu64,
            run_name(run, server->number), server->applied_index, index);
    if (server->applied_index < SNAPSHOT_FIRST_INDEX)
        server->blank_until_us = run_now_us(run);
    server->applied_index = index;
    versions_see_status(run, server->number);
    agreement_see_state(run->agreement, server->number, index, node_keyspace(server->node)->digest);
}

static uint64_t digest(struct state_machine *tap)
{
    return behind(tap)->digest(behind(tap));
}

static uint64_t size(struct state_machine *tap)
{
    return behind(tap)->size(behind(tap));
}

static struct memory_use memory(struct state_machine *tap)
{
    return behind(tap)->memory(behind(tap));
}

static void begin_save(struct state_machine *tap, struct record_list *out, size_t max_bytes)
{
    struct sim_server *server = server_at(tap);
    struct random *random = &server->run->world->clock.random;
    server->step_bytes = 1 + random_below(random, 1 << random_below(random, 12));
    server->steps_left = MAX_SMALL_STEPS;
    behind(tap)->begin_save(behind(tap), out, random_below(random, 16) == 0 ? 256 : max_bytes);
}

/* The data here would fit in one step. Small ones that take time let writes in between. */
static enum save_result save(struct state_machine *tap, size_t bytes, struct error *error)
{
    struct sim_server *server = server_at(tap);
    struct sim_loop *loop = &run_node(server->run, server->number)->applier_loop;
    if (server->steps_left > 0) {
        server->steps_left--;
        bytes = server->step_bytes;
        loop->stuck_until_us = MAX(loop->stuck_until_us, run_now_us(server->run) + STEP_US);
    }
    return behind(tap)->save(behind(tap), bytes, error);
}

static void end_save(struct state_machine *tap)
{
    behind(tap)->end_save(behind(tap));
}

static void begin_load(struct state_machine *tap)
{
    server_at(tap)->loaded_us = run_now_us(server_at(tap)->run);
    behind(tap)->begin_load(behind(tap));
}

static bool load_record(struct state_machine *tap, struct slice record, struct error *error)
{
    return behind(tap)->load_record(behind(tap), record, error);
}

static bool end_load(struct state_machine *tap, struct error *error)
{
    return behind(tap)->end_load(behind(tap), error);
}

static void stopped(struct state_machine *tap, const struct error *error)
{
    behind(tap)->stopped(behind(tap), error);
}

static const struct state_machine tap = {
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
    .load_record = load_record,
    .end_load = end_load,
    .stopped = stopped,
};

static struct sim_server *server_on(struct sim_application *application,
                                    const struct sim_node *node)
{
    return &CONTAINER_OF(application, struct servers, application)->each[node->number];
}

static void see_mail(struct sim_application *application, struct sim_node *node,
                     const struct mail *mail)
{
    struct run *run = server_on(application, node)->run;
    if (mail->kind == MAIL_COMMITTED) {
        agreement_see_entry(run->agreement, node->number, mail->entry);
        roster_see_entry(run->roster, mail->entry);
    } else if (mail->kind == MAIL_VIEW) {
        const struct replication_status *status = &mail->view->status;
        if (status->role == ROLE_LEADER)
            agreement_see_leader(run->agreement, node->number, status->term);
        uint64_t *counted = &server_of(run, node->number)->early_commits;
        run->tally.counts[TALLY_EARLY_COMMIT] +=
            status->early_commits - MIN(*counted, status->early_commits);
        *counted = status->early_commits;
    } else if (mail->kind == MAIL_READ_ANSWER && mail->position.term == 0) {
        run_count(run, TALLY_PROVISIONAL_READ);
    } else if (mail->kind == MAIL_LOAD && applier_status(node->applier)->node_id != 0) {
        run_count(run, TALLY_SNAPSHOT_INSTALLED);
    } else if (mail->kind == MAIL_SNAPSHOT_STORED) {
        run_count(run, TALLY_SNAPSHOT_TAKEN);
        run_note(run, "%s: has a snapshot at index %" PRIu64, node->machine.name,
                 mail->position.index);
    }
    versions_see_mail(run, node->number, mail);
}

static void see_log(struct sim_machine *machine, const char *line)
{
    struct sim_node *node = CONTAINER_OF(machine, struct sim_node, machine);
    struct sim_server *server = server_on(node->world->application, node);
    versions_see_log(server->run, node->number, line);
    if (strstr(line, "repairing this node") != NULL) {
        REQUIRE(server->run, server->is_damaged || server->has_diverged || server->was_put_back,
                "%s gives up sound files", machine->name);
        server->has_begun_repair = true;
        server->has_diverged = false;
    } else if (strstr(line, "replacing the lost directory") != NULL) {
        run_count(server->run, TALLY_REPLACEMENT);
    }
}

/* ---- Starts and ends ---- */

static void judge_failure(struct sim_server *server, const struct error *error,
                          enum tally_item if_disk)
{
    struct run *run = server->run;
    /* As the real server does, it starts again in the hope of a repair. */
    bool tries_again = server->node != NULL && error->code == EBADMSG &&
                       strcmp(error->text, server->failure.text) != 0;
    server->failure = *error;
    if (roster_explains(run, server->number, error) || versions_explain(run, server->number, error))
        return;
    enum failure_cause cause = failure_cause(run, server->number, error);
    REQUIRE(run, cause != CAUSE_UNKNOWN, "%s gave up for no good reason: %s",
            run_name(run, server->number), error->text);
    server->is_ruined = cause == CAUSE_DAMAGE && !tries_again;
    run_count(run, server->is_ruined ? TALLY_RUINED : if_disk);
}

static void on_ready(struct node_owner *owner)
{
    struct sim_server *server = CONTAINER_OF(owner, struct sim_server, owner);
    run_note(server->run, "%s: is ready", run_name(server->run, server->number));
}

static void on_stopped(struct node_owner *owner, const struct error *error)
{
    struct sim_server *server = CONTAINER_OF(owner, struct sim_server, owner);
    struct run *run = server->run;
    run_note(run, "%s: stops: %s", run_name(run, server->number),
             error != NULL ? error->text : "on request");
    server->accepts = false;
    server->has_stopped = true;
    if (error != NULL)
        judge_failure(server, error, TALLY_DISK_STOP);
    else
        run_count(run, TALLY_CLEAN_STOP);
}

static struct process_usage measure_nothing(void)
{
    return (struct process_usage){0};
}

static struct state_machine *create_node(struct sim_application *application, struct sim_node *node)
{
    static const char *const no_settings[] = {NULL};
    struct sim_server *server = server_on(application, node);
    const struct node_options options = {
        .request_timeout_ms = node->world->options.applier.request_timeout_ms,
        .once_retention_ms = (uint64_t)once_retention_ms(node->number),
        .max_memory = (int64_t)server->run->servers->max_memory,
        .process = {.max_clients = MAX_CLIENTS,
                    .measure = measure_nothing,
                    .settings = no_settings},
    };
    server->node = node_create(&options, &server->owner);
    server->applied_index = 0;
    server->has_stopped = false;
    return &server->tap;
}

static void start_node(struct sim_application *application, struct sim_node *node)
{
    struct sim_server *server = server_on(application, node);
    node_start(server->node, &node->applier_loop.host, node->applier);
    server->accepts = true;
}

static void plan_restart(struct sim_server *server)
{
    struct run *run = server->run;
    uint64_t bits = run->servers->restart_bits;
    if (bits != 0)
        run_set_timer(run, &server->restart, run_now_us(run) + draw(run, UINT64_C(1) << bits));
}

static void destroy_node(struct sim_application *application, struct sim_node *node)
{
    struct sim_server *server = server_on(application, node);
    if (!server->has_stopped)
        run_count(server->run, TALLY_CRASH);
    server->ended_us = run_now_us(server->run);
    server->faults_at_end = sim_disk_faults_met(node->disk);
    node_destroy(server->node);
    server->node = NULL;
    server->accepts = false;
    while (!LIST_EMPTY(&server->clients))
        LIST_FIRST(&server->clients)->disconnect(LIST_FIRST(&server->clients));
    plan_restart(server);
}

void server_start(struct run *run, int node)
{
    struct sim_server *server = server_of(run, node);
    struct sim_node *machine = run_node(run, node);
    if (server->node != NULL || server->is_ruined)
        return;
    run_set_timer(run, &server->restart, NEVER);
    sim_disk_forget_faults(machine->disk);
    versions_see_start(run, node);
    for (int other = 0; other < run_node_count(run); other++)
        server->known_moves[other] = run_node(run, other)->moves;
    machine->machine.see_log = see_log;
    uint64_t warning_count = machine->machine.warning_count;
    struct error error;
    if (!sim_node_start(machine, &error)) {
        judge_failure(server, &error, TALLY_FAILED_START);
        plan_restart(server);
        return;
    }
    if (machine->machine.warning_count > warning_count)
        run_count(run, TALLY_REPAIR);
    /* Its peers may hear from it before its applier has had a turn. */
    for (const struct mail *mail = machine->applier_loop.inbox.first; mail; mail = mail->next) {
        if (mail->kind == MAIL_VIEW)
            versions_see_id(run, node, mail->view->status.node_id);
    }
}

void servers_start_all(struct run *run)
{
    for (int node = 0; node < run_node_count(run); node++)
        server_start(run, node);
}

static void restart(struct sim_timer *timer)
{
    struct sim_server *server = CONTAINER_OF(timer, struct sim_server, restart);
    server_start(server->run, server->number);
}

void server_stop(struct run *run, int node)
{
    struct sim_server *server = server_of(run, node);
    if (server->node == NULL)
        return;
    server->accepts = false;
    node_stop(server->node);
    sim_loop_wake(&run_node(run, node)->applier_loop);
}

static void ignore_outcome(struct change_request *request, enum change_outcome outcome,
                           const struct error *reason)
{
    (void)request, (void)outcome, (void)reason;
}

void server_request_change(struct run *run, int node, const struct change *change)
{
    struct change_request *request = &server_of(run, node)->change;
    request->ended = ignore_outcome;
    applier_request_change(run_node(run, node)->applier, change, request);
    sim_loop_wake(&run_node(run, node)->applier_loop);
}

struct servers *servers_create(struct run *run)
{
    struct servers *servers = must_calloc(1, sizeof *servers);
    servers->application =
        (struct sim_application){create_node, start_node, destroy_node, see_mail};
    for (int node = 0; node < SIM_MAX_NODES; node++) {
        servers->each[node] = (struct sim_server){
            .run = run,
            .number = node,
            .tap = tap,
            .owner = {on_ready, on_stopped},
            .restart = {.fire = restart},
        };
    }
    return servers;
}

int servers_leader(const struct run *run)
{
    int leader = NO_PEER;
    uint64_t term = 0;
    for (int node = 0; node < run_node_count(run); node++) {
        if (server_of(run, node)->node == NULL || server_status(run, node)->role != ROLE_LEADER ||
            server_status(run, node)->term < term)
            continue;
        leader = node;
        term = server_status(run, node)->term;
    }
    return leader;
}

struct disk_summary disk_examine(const struct run *run, struct sim_disk *disk)
{
    struct store_contents contents;
    struct error error;
    struct store *store = store_examine(sim_disk_interface(disk), &contents, &error);
    struct disk_summary summary = {.state = contents.state, .is_readable = store != NULL};
    if (store == NULL)
        return summary;
    struct log log;
    log_init(&log, &contents);
    summary.last = log.last;
    summary.needs_recovery = contents.dropped.text[0] != '\0';
    if (log_membership(&log) != NULL)
        REQUIRE(run,
                membership_decode_formed(entry_payload(log_membership(&log)), &summary.membership,
                                         &error),
                "%s", error.text);
    log_release(&log);
    store_contents_release(&contents);
    store_close(store);
    return summary;
}
