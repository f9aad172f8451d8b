/* Prints each fact as soon as it has been checked, so that a damaged directory still tells what it
 * can. It takes no lock and writes nothing. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "node/cli/subcommands.h"
#include "node/tools/replay.h"
#include "replication/runtime/posix_disk.h"
#include "replication/storage/files.h"

static void print_fact(const char *label, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static void print_fact(const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("%-12s", label);
    vprintf(format, arguments);
    printf("\n");
    va_end(arguments);
    (void)fflush(stdout);
}

static void print_state(const struct store_state *state)
{
    print_fact("name", "%s",
               state->name[0] != '\0' ? state->name : "none: it is restored, and has not started");
    print_fact("node id", "%016" PRIx64, state->node_id);
    if (state->cluster_id != 0)
        print_fact("cluster id", "%016" PRIx64, state->cluster_id);
    else
        print_fact("cluster id", "none: it has not entered a cluster");
    print_fact("term", "%" PRIu64, state->term);
    if (state->torn_tail.index != 0)
        print_fact("dropped", "a damaged write up to index %" PRIu64 ", not yet received again",
                   state->torn_tail.index);
    if (state->removed_index != 0)
        print_fact("removed", "from its cluster by index %" PRIu64 ", so it will not start",
                   state->removed_index);
    if (state->diverged_index != 0)
        print_fact("diverged", "from its cluster at index %" PRIu64 ", %s", state->diverged_index,
                   state->divergence == DIVERGED_OLD_COPY    ? "as an old copy"
                   : state->divergence == DIVERGED_OVERRULED ? "which lost entries that it has"
                                                             : "in its data");
}

static bool print_log(const struct saved_data *saved, struct error *error)
{
    struct membership membership;
    if (!saved_data_membership(saved, &membership, error))
        return false;
    for (int i = 0; i < membership.count; i++) {
        const struct member *member = &membership.members[i];
        print_fact("member", "%s, %s%s%s", member->name, member_role_name(member->role),
                   member->address[0] != '\0' ? " at " : "", member->address);
    }
    if (saved->contents.snapshot != NULL)
        print_fact("snapshot", "%s at index %" PRIu64 ", in format %u",
                   size_text(snapshot_reader_file_size(saved->contents.snapshot)).text,
                   saved->snapshot.index,
                   snapshot_reader_header(saved->contents.snapshot)->version);
    if (saved->contents.term_count > 0)
        print_fact("log", "entries %" PRIu64 " to %" PRIu64, saved->contents.first_index,
                   saved->last.index);
    print_fact("last entry", "term %" PRIu64 ", index %" PRIu64, saved->last.term,
               saved->last.index);
    return true;
}

static bool print_data(struct replay *replay, struct saved_data *saved, struct error *error)
{
    if (!replay_run(replay, saved, error))
        return false;
    const struct keyspace *keyspace = replay->keyspace;
    print_fact("version", "%u", replay->status->cluster_version);
    print_fact("log time", "%s", time_text(replay->status->log_time_ms).text);
    for (unsigned number = 0; number < DATABASE_COUNT; number++) {
        if (database_size(&keyspace->databases[number]) > 0)
            print_fact(short_text("db%u", number).text, "%s",
                       replay_summary(replay, number, number).text);
    }
    print_fact("memory", "%s", size_text(keyspace_memory(keyspace)).text);
    print_fact("digest", "%016" PRIx64, keyspace->digest);
    return true;
}

static bool judge(const struct saved_data *saved, struct error *error)
{
    if (store_state_has_wrong_data(&saved->contents.state)) {
        error_set(error, EBADMSG, "the data in %s differs from its cluster's", saved->path);
        return advise_recovery(error);
    }
    if (saved->contents.dropped.text[0] != '\0')
        return error_set(error, EBADMSG,
                         "there is damage that the node repairs as it starts, and then reports "
                         "so: %s",
                         saved->contents.dropped.text);
    print_fact("verdict", "intact");
    return true;
}

static bool inspect(struct replay *replay, struct saved_data *saved, const char *path,
                    struct error *error)
{
    bool ok = saved_data_open(saved, path, error);
    struct error user;
    bool in_use =
        saved->is_directory && saved->disk != NULL && !posix_disk_check_unused(saved->disk, &user);
    if (saved->contents.state.node_id != 0)
        print_state(&saved->contents.state);
    if (in_use)
        print_fact("in use", "%s", user.text);
    if (ok && print_log(saved, error) && print_data(replay, saved, error) && judge(saved, error))
        return true;
    if (in_use)
        error_wrap(error, "%s, so this may only be a write under way", user.text);
    return false;
}

bool inspect_run(const struct settings *settings, struct error *error)
{
    struct interruption interruption = {.consequence = "the check is not complete"};
    interruption_watch(&interruption);
    struct saved_data saved;
    struct replay replay = {0};
    bool ok = inspect(&replay, &saved, settings->path, error);
    interruption_end(&interruption);
    replay_release(&replay);
    saved_data_close(&saved);
    return ok;
}
