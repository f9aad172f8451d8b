/* The command line: picks a subcommand, parses its flags and runs it. */
#include <signal.h>
#include <stdlib.h>
#include <strings.h>

#include "node/cli/dev.h"
#include "node/server/log.h"
#include "node/server/server.h"
#include "node/version.h"
#include "proto/base/memory.h"

static bool serve(const struct settings *settings, struct error *error)
{
    const struct runtime_options replication = {
        .directory = settings->directory,
        .name = settings->name,
        .founders = settings->cluster,
        .contact = settings->join,
        .as_replica = strcasecmp(settings->role, "replica") == 0,
        .placement = {.peer_listen = settings->peer_listen,
                      .peer_advertise = settings->peer_advertise,
                      .client_address =
                          settings->advertise != NULL ? settings->advertise : settings->listen,
                      .zone = settings->zone,
                      .leader_zone = settings->leader_zone},
        .segment_size = settings->segment_size,
        .applier = {.request_timeout_ms = settings->request_timeout_ms,
                    .snapshot_log_size = settings->snapshot_log_size},
        .log = log_line,
    };
    const char **description = settings_describe(settings, SUBCOMMAND_SERVE);
    bool succeeded =
        server_run(settings->listen, settings->once_retention_ms, description, &replication, error);
    free(description);
    return succeeded;
}

static const struct tool {
    const char *name;
    enum subcommand subcommand;
    const char *summary;
    bool (*run)(const struct settings *settings, struct error *error);
} tools[] = {
    {"serve", SUBCOMMAND_SERVE, "Run one node: alone, or in a cluster.", serve},
    {"dev", SUBCOMMAND_DEV, "Run a whole cluster on this machine, to try it out.", dev_run},
};

static void print_overview(void)
{
    printf("rankd is a replicated sorted-set store that speaks the Redis protocol.\n\n"
           "Usage: rankd COMMAND [FLAGS]\n\n");
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        printf("  %-8s%s\n", tools[i].name, tools[i].summary);
    printf("\nrankd COMMAND --help lists its flags, and rankd --version prints the version.\n");
}

static bool has_flag(char **arguments, const char *flag)
{
    while (*arguments != NULL && strcmp(*arguments, flag) != 0)
        arguments++;
    return *arguments != NULL;
}

static const struct tool *find_tool(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (strcmp(name, tools[i].name) == 0)
            return &tools[i];
    }
    return NULL;
}

static bool run(char **arguments, struct error *error)
{
    const struct tool *tool = find_tool(arguments[0]);
    bool wants_help = has_flag(arguments, "--help") || has_flag(arguments, "-h");
    if (has_flag(arguments, "--version")) {
        printf("rankd " RANKD_VERSION "\n");
    } else if (wants_help && tool == NULL) {
        print_overview();
    } else if (wants_help) {
        printf("%s\n\nUsage: rankd %s [FLAGS]\n\n", tool->summary, tool->name);
        settings_print_help(tool->subcommand, stdout);
    } else if (tool == NULL) {
        return error_set(error, 0, "unknown command '%s'; rankd --help lists the commands",
                         arguments[0]);
    } else {
        struct settings settings;
        return settings_parse(&settings, tool->subcommand, arguments + 1, error) &&
               tool->run(&settings, error);
    }
    return true;
}

int main(int argc, char **argv)
{
    /* A write that fails is an error to report, not a reason to die without a word. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    struct error error;
    bool succeeded = argc > 1
                         ? run(argv + 1, &error)
                         : error_set(&error, 0, "no command given; try rankd dev, or rankd --help");
    return succeeded ? EXIT_SUCCESS : report_failure(&error);
}
