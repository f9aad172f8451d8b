#include "node/cli/serve.h"

#include <stdlib.h>
#include <strings.h>

#include "node/cli/credentials.h"
#include "node/server/log.h"
#include "node/server/machine.h"
#include "node/server/server.h"

static struct runtime_options replication_options(const struct settings *settings,
                                                  struct tls_context *peer_tls)
{
    const char *advertised = settings->advertise != NULL ? settings->advertise : settings->listen;
    return (struct runtime_options){
        .directory = settings->directory,
        .founders = settings->cluster,
        .raft_node = {.name = settings->name,
                      .contact = settings->join,
                      .as_replica = strcasecmp(settings->role, "replica") == 0,
                      .placement = {.peer_listen = settings->peer_listen,
                                    .peer_advertise = settings->peer_advertise,
                                    .client_address = advertised,
                                    .zone = settings->zone,
                                    .leader_zone = settings->leader_zone},
                      .segment_size = settings->segment_size,
                      .max_cluster_version = (uint32_t)settings->max_cluster_version},
        .peer_tls = peer_tls,
        .insecure = settings->insecure,
        .applier = {.request_timeout_ms = settings->request_timeout_ms,
                    .snapshot_log_size = settings->snapshot_log_size,
                    .snapshot_replay_ms = SNAPSHOT_REPLAY_MS},
        .log = log_line,
    };
}

static struct node_options node_options(const struct settings *settings)
{
    uint64_t machine_bytes = machine_memory_bytes();
    return (struct node_options){
        .max_memory = (int64_t)(settings->max_memory != SETTING_AUTOMATIC
                                    ? settings->max_memory
                                    : default_max_memory(machine_bytes)),
        .max_client_memory = (int64_t)(settings->max_client_memory != SETTING_AUTOMATIC
                                           ? settings->max_client_memory
                                           : default_max_client_memory(machine_bytes)),
        .service_name = settings->sentinel_name,
        .slow_us = (int64_t)settings->slow_us,
        .slowlog_length = (int64_t)settings->slowlog_length,
        .request_timeout_ms = settings->request_timeout_ms,
        .staleness_ms = settings->staleness_ms,
        .once_retention_ms = settings->once_retention_ms,
    };
}

static void warn_of_stray_variable(struct slice name)
{
    struct error warning;
    error_set(&warning, 0, "ignoring %.*s, which is not a setting; --help lists them",
              (int)name.size, name.data);
    log_line(LOG_WARNING, warning.text);
}

static bool run(const struct settings *settings, const struct credentials *credentials,
                struct error *error)
{
    const char **description = settings_describe(settings, SUBCOMMAND_SERVE);
    const struct server_options options = {
        .listen = settings->listen,
        .sentinel_listen = settings->sentinel_listen,
        .metrics_listen = settings->metrics_listen,
        .client_tls = credentials->client_tls,
        .users = credentials->users,
        .insecure = settings->insecure,
        .settings = description,
        .packed_max_members = settings->packed_max_members,
        .packed_max_member_size = settings->packed_max_member_size,
        .node = node_options(settings),
        .replication = replication_options(settings, credentials->peer_tls),
    };
    bool succeeded = server_run(&options, error);
    free(description);
    return succeeded;
}

bool serve_run(const struct settings *settings, struct error *error)
{
    if (settings->stray_variable.size > 0)
        warn_of_stray_variable(settings->stray_variable);
    struct credentials credentials;
    bool succeeded =
        credentials_load(&credentials, settings, error) && run(settings, &credentials, error);
    credentials_release(&credentials);
    return succeeded;
}
