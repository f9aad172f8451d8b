#include "proto/tests/transcript.h"

#include <stdlib.h>

#include "proto/base/memory.h"

void describe_command(struct buffer *transcript, const struct slice *argv, size_t argc)
{
    for (size_t i = 0; i < argc; i++) {
        buffer_append(transcript, "[", 1);
        buffer_append(transcript, argv[i].data, argv[i].size);
        buffer_append(transcript, "]", 1);
    }
    buffer_append(transcript, ";", 1);
}

struct buffer transcribe(struct slice stream, const struct resp_limits *limits,
                         size_t largest_piece, struct random *random)
{
    struct buffer transcript = {0};
    struct resp_parser parser = {0};
    struct resp_command command = {0};
    struct error error;
    size_t used = 0;
    size_t received = 0;
    enum resp_status status = RESP_INCOMPLETE;
    while (status == RESP_COMPLETE || (status == RESP_INCOMPLETE && received < stream.size)) {
        if (status == RESP_INCOMPLETE) {
            received += largest_piece > 0 ? 1 + random_below(random, largest_piece) : stream.size;
            received = received < stream.size ? received : stream.size;
        }
        size_t size = received - used;
        char *moved = memcpy(must_malloc(size), stream.data + used, size);
        status = resp_parse(&parser, limits, (struct slice){moved, size}, &command, &error);
        if (status == RESP_COMPLETE) {
            describe_command(&transcript, command.argv, command.argc);
            used += command.size;
        }
        free(moved);
    }
    if (status == RESP_MALFORMED)
        buffer_printf(&transcript, "%s", error.text);
    resp_command_release(&command);
    return transcript;
}
