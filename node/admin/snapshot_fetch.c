#include "node/admin/snapshot_fetch.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "node/clients/budget.h"
#include "node/clients/resends.h"

enum {
    PIECE_BYTES = 1 << 20
};

struct OPTIONS_LAYOUT fetch_options {
    int64_t offset;
};
OPTIONS_FIT(struct fetch_options);

/* While its job runs, the connection is suspended, and so outlives it. */
struct snapshot_fetch {
    struct job job;
    struct instance *instance;
    struct connection *connection;
    uint64_t index;
    struct snapshot_reader *reader;
    uint64_t offset;
    size_t piece_bytes; /* at most */
    struct buffer piece;
    bool failed;
    struct error error;
};

static struct snapshot_fetch *fetch_of(struct job *job)
{
    return CONTAINER_OF(job, struct snapshot_fetch, job);
}

/* Closing the last descriptor of a large file that has been removed takes long. */
static void close_file(struct job *job)
{
    snapshot_reader_close(fetch_of(job)->reader);
}

static void free_fetch(struct job *job)
{
    free(fetch_of(job));
}

static void snapshot_fetch_end(struct connection *connection)
{
    struct snapshot_fetch *fetch = connection->fetch;
    if (fetch == NULL || fetch->job.is_running)
        return;
    connection->fetch = NULL;
    fetch->job = (struct job){.run = close_file, .done = free_fetch};
    host_start_job(fetch->instance->host, &fetch->job);
}

static bool read_piece(struct snapshot_fetch *fetch, struct error *error)
{
    if (fetch->reader == NULL)
        fetch->reader = applier_open_snapshot(fetch->instance->applier, fetch->index, error);
    if (fetch->reader == NULL)
        return false;
    uint64_t file_size = snapshot_reader_file_size(fetch->reader);
    if (fetch->offset >= file_size)
        return error_set(error, 0, "it has only %" PRIu64 " bytes", file_size);
    size_t size = MIN(fetch->piece_bytes, file_size - fetch->offset);
    char *room = buffer_reserve(&fetch->piece, size);
    fetch->piece.size = size;
    return snapshot_reader_copy(fetch->reader, fetch->offset, room, size, error);
}

static void run_job(struct job *job)
{
    struct snapshot_fetch *fetch = fetch_of(job);
    fetch->failed = !read_piece(fetch, &fetch->error);
}

static void answer(struct job *job)
{
    struct snapshot_fetch *fetch = fetch_of(job);
    struct connection *connection = fetch->connection;
    bool is_over = fetch->failed || connection->reply.out == NULL;
    if (fetch->failed) {
        /* A newer snapshot may have replaced it just before it was to be opened. */
        error_wrap(&fetch->error, "%s cannot read the snapshot",
                   fetch->error.code == ENOENT ? "TRYAGAIN" : "ERR");
        connection_fail(connection, fetch->error.text);
    } else {
        uint64_t file_size = snapshot_reader_file_size(fetch->reader);
        is_over |= fetch->offset + fetch->piece.size == file_size;
        reply_array(&connection->reply, 2);
        reply_integer(&connection->reply, (int64_t)file_size);
        reply_bulk(&connection->reply, buffer_slice(&fetch->piece));
    }
    buffer_release(&fetch->piece);
    budget_release(connection, fetch->piece_bytes);
    if (is_over)
        snapshot_fetch_end(connection);
    connection->suspended = false;
    connection_attend(connection);
}

bool snapshot_fetch_parse(struct call *call, struct error *error)
{
    struct fetch_options *options = (void *)&call->options;
    return parse_integer(call->argv[2], &options->offset, error) &&
           (options->offset >= 0 || error_set(error, 0, "ERR the offset is negative"));
}

void snapshot_fetch_run(struct call *call, struct connection *connection)
{
    const struct fetch_options *options = (const void *)&call->options;
    uint64_t index = applier_status(connection->instance->applier)->snapshot_index;
    if (options->offset == 0 && index != 0) {
        snapshot_fetch_end(connection);
        connection->end_fetch = snapshot_fetch_end;
        connection->fetch = must_malloc(sizeof *connection->fetch);
        *connection->fetch = (struct snapshot_fetch){
            .instance = connection->instance, .connection = connection, .index = index};
    }
    struct snapshot_fetch *fetch = connection->fetch;
    if (fetch == NULL) {
        reply_error(call->reply, index == 0 ? "ERR this node has no snapshot; see RAFT SNAPSHOT"
                                            : "ERR no snapshot is open; start at offset 0");
        return;
    }
    for (fetch->piece_bytes = PIECE_BYTES; !budget_reserve(connection, fetch->piece_bytes);)
        fetch->piece_bytes /= 2;
    fetch->offset = (uint64_t)options->offset;
    fetch->job = (struct job){.run = run_job, .done = answer};
    connection->suspended = true;
    host_start_job(connection->instance->host, &fetch->job);
}
