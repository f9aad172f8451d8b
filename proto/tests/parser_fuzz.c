/* Whatever the bytes, the parser stays inside them, and gives the same commands
 * and the same error however they are cut into reads. The first byte chooses limits and cuts. */
#include <assert.h>
#include <stdint.h>

#include "proto/base/memory.h"
#include "proto/tests/transcript.h"

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct resp_limits LIMITS[] = {
        {.argument_bytes = 12, .argument_count = 4, .command_bytes = 50, .inline_bytes = 24},
        {1 << 30, 1 << 30, 1 << 30, 1 << 30},
    };
    if (size == 0)
        return 0;
    const struct resp_limits *limits = &LIMITS[data[0] % COUNT_OF(LIMITS)];
    size_t largest_piece = 1 + data[0] / 8;
    struct random random = {data[0]};
    struct slice stream = {(const char *)data + 1, size - 1};

    struct buffer whole = transcribe(stream, limits, 0, &random);
    struct buffer in_pieces = transcribe(stream, limits, largest_piece, &random);
    assert(slice_equal(buffer_slice(&whole), buffer_slice(&in_pieces)));
    buffer_release(&whole);
    buffer_release(&in_pieces);
    return 0;
}
