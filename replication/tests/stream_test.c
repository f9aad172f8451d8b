/* Each test runs on a pair of sockets with small buffers, first plain and then with TLS. */
#include "replication/runtime/stream.h"

#include <stdlib.h>

#include "proto/base/memory.h"
#include "proto/base/random.h"
#include "proto/tests/checks.h"

enum {
    LARGE = 3 << 20
};

struct end {
    struct stream stream;
    struct buffer received;
    int established, input_ended, returned, closed;
    bool closes_on_input;
};

struct pair {
    uv_loop_t loop;
    struct throttle throttle;
    struct stream_buffers buffers;
    struct tls_context *tls;
    struct end near, far;
    struct buffer large;
};

static struct end *end_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct end, stream);
}

static void on_established(struct stream *stream)
{
    end_of(stream)->established++;
}

static void on_received(struct stream *stream, struct slice bytes)
{
    buffer_append(&end_of(stream)->received, bytes.data, bytes.size);
    if (end_of(stream)->closes_on_input)
        stream_close(stream);
}

static void on_input_ended(struct stream *stream)
{
    end_of(stream)->input_ended++;
}

static void on_tls_failed(struct stream *stream, enum tls_status why, struct buffer *answer)
{
    (void)stream, (void)answer;
    fail_msg("TLS failed with status %d", why);
}

static void on_returned(struct stream *stream)
{
    end_of(stream)->returned++;
}

static void on_closed(struct stream *stream)
{
    end_of(stream)->closed++;
}

static const struct stream_events events = {
    NULL, on_established, on_received, on_input_ended, on_tls_failed, on_returned, on_closed,
};

/* Nothing here waits for another process, so a bounded number of turns is enough. */
static void settle(struct pair *pair)
{
    for (int turn = 0; turn < 2000; turn++)
        uv_run(&pair->loop, UV_RUN_NOWAIT);
}

static int open_pair(void **state, struct tls_context *tls)
{
    struct pair *pair = *state = must_calloc(1, sizeof *pair);
    pair->tls = tls;
    struct random random = {1};
    while (pair->large.size < LARGE)
        buffer_append(&pair->large, &(uint64_t){random_next(&random)}, sizeof(uint64_t));

    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    setsockopt(sockets[0], SOL_SOCKET, SO_SNDBUF, &(int){16 << 10}, sizeof(int));
    uv_loop_init(&pair->loop);
    throttle_init(&pair->throttle, &pair->loop);
    struct stream *streams[] = {&pair->near.stream, &pair->far.stream};
    for (int i = 0; i < 2; i++) {
        stream_init(streams[i], &pair->throttle, &events, &pair->buffers);
        uv_tcp_open(&streams[i]->tcp, sockets[i]);
        stream_lend(streams[i], slice_of("too early, and so never sent in the clear"));
        stream_start(streams[i], tls, i == 0);
    }
    settle(pair);
    assert_true(pair->near.established == 1 && pair->far.established == 1);
    assert_int_equal(pair->far.received.size, 0);
    return 0;
}

static int open_plain(void **state)
{
    return open_pair(state, NULL);
}

static int open_sealed(void **state)
{
    struct error error;
    struct tls_context *tls = tls_context_with_secret(slice_of("secret"), &error);
    assert_non_null(tls);
    return open_pair(state, tls);
}

static int close_pair(void **state)
{
    struct pair *pair = *state;
    stream_close(&pair->near.stream);
    stream_close(&pair->far.stream);
    throttle_close(&pair->throttle);
    uv_run(&pair->loop, UV_RUN_DEFAULT);
    assert_true(pair->near.closed == 1 && pair->far.closed == 1);
    assert_int_equal(uv_loop_close(&pair->loop), 0);
    buffer_release(&pair->near.received);
    buffer_release(&pair->far.received);
    buffer_release(&pair->large);
    stream_buffers_release(&pair->buffers);
    tls_context_destroy(pair->tls);
    free(pair);
    return 0;
}

static void assert_received(const struct end *end, struct slice expected)
{
    assert_true(slice_equal(buffer_slice(&end->received), expected));
}

static void lent_bytes_are_kept_until_a_slow_reader_has_taken_them(void **state)
{
    struct pair *pair = *state;
    stream_set_reading(&pair->far.stream, false);
    assert_false(stream_lend(&pair->near.stream, buffer_slice(&pair->large)));
    assert_true(stream_lend(&pair->far.stream, slice_of("through the same buffers")));
    settle(pair);
    assert_int_equal(pair->near.returned, 0);
    assert_true(pair->buffers.sealed.capacity < LARGE / 10);

    stream_set_reading(&pair->far.stream, true);
    settle(pair);
    assert_true(pair->near.returned == 1 && pair->far.returned == 0);
    assert_received(&pair->far, buffer_slice(&pair->large));
    assert_received(&pair->near, slice_of("through the same buffers"));
}

static void given_bytes_queue_up_in_order(void **state)
{
    struct pair *pair = *state;
    struct buffer piece = {0};
    for (size_t start = 0; start < LARGE; start += LARGE / 3) {
        buffer_append(&piece, pair->large.data + start, LARGE / 3);
        stream_give(&pair->near.stream, &piece);
        assert_int_equal(piece.size, 0);
    }
    buffer_release(&piece);
    assert_true(stream_backlog(&pair->near.stream) > LARGE / 2);
    settle(pair);
    assert_int_equal(stream_backlog(&pair->near.stream), 0);
    assert_received(&pair->far, buffer_slice(&pair->large));
}

static void a_stream_whose_output_has_ended_still_reads(void **state)
{
    struct pair *pair = *state;
    stream_end_output(&pair->near.stream);
    settle(pair);
    assert_true(pair->far.input_ended > 0 && pair->far.closed == 0);
    assert_true(stream_lend(&pair->far.stream, slice_of("reply")));
    settle(pair);
    assert_received(&pair->near, slice_of("reply"));
}

static void only_closed_follows_a_close_within_an_event(void **state)
{
    struct pair *pair = *state;
    pair->far.closes_on_input = true;
    assert_true(stream_lend(&pair->near.stream, slice_of("last words")));
    stream_close_politely(&pair->near.stream);
    settle(pair);
    assert_received(&pair->far, slice_of("last words"));
    assert_true(pair->far.input_ended == 0 && pair->far.closed == 1);
}

static void a_failed_write_is_reported_from_the_loop(void **state)
{
    struct pair *pair = *state;
    stream_close(&pair->far.stream);
    assert_false(stream_lend(&pair->near.stream, slice_of("to nobody")));
    assert_int_equal(pair->near.closed, 0);
    settle(pair);
    assert_true(pair->near.closed == 1 && pair->near.returned == 0);
}

#define BOTH_WAYS(test)                                                                            \
    cmocka_unit_test_setup_teardown(test, open_plain, close_pair),                                 \
        cmocka_unit_test_setup_teardown(test, open_sealed, close_pair)

int main(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(lent_bytes_are_kept_until_a_slow_reader_has_taken_them),
        BOTH_WAYS(given_bytes_queue_up_in_order),
        BOTH_WAYS(a_stream_whose_output_has_ended_still_reads),
        BOTH_WAYS(only_closed_follows_a_close_within_an_event),
        BOTH_WAYS(a_failed_write_is_reported_from_the_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
