/* Cuts a client's bytes into commands: RESP arrays of bulk strings, and inline commands.
 *
 * The caller owns the input, and passes it from the first byte of the next command:
 *
 *     while (resp_parse(&parser, &limits, input, &command, &error) == RESP_COMPLETE) {
 *         if (command.argc > 0)
 *             run(command.argv, command.argc);
 *         input = (struct slice){input.data + command.size, input.size - command.size};
 *     }
 *
 * A parser holds four numbers and no memory, and there is one per connection. The argument lists
 * live in `struct resp_command`s, which belong to no connection: keep as many as should be live at
 * once, and reuse them. */
#pragma once

#include <stddef.h>

#include "proto/base/buffer.h"
#include "proto/base/error.h"

/* Each is the largest value allowed. An array is refused as soon as a header announces too much. */
struct resp_limits {
    size_t argument_bytes;
    size_t argument_count;
    size_t command_bytes; /* a whole array, framing included */
    size_t inline_bytes;  /* an inline command or a length line, line end included */
};

/* How far an unfinished command has been checked. All zeros is a parser between commands. */
struct resp_parser {
    size_t checked_bytes;
    size_t checked_arguments;
    size_t announced_arguments;
    size_t searched_bytes; /* for the end of a line */
};

/* All zeros is ready for use. The arguments point into the input, or into `unquoted` for an inline
 * command. They are valid until the input moves or this struct is parsed into again. */
struct resp_command {
    struct slice *argv;
    size_t argc; /* 0 for a blank line or an empty array, which get no reply */
    size_t size; /* the bytes of input that it took */

    size_t argv_capacity;
    struct buffer unquoted;
};

enum resp_status {
    /* `command` is filled in, and the parser is between commands. The input is never written to, so
     * a command that cannot run yet may be left there and parsed again later: zero the parser
     * before going back to it. */
    RESP_COMPLETE,
    /* Call again with the same bytes, at any address, followed by any new ones. Only the new ones
     * cost time. */
    RESP_INCOMPLETE,
    /* `error` reads "Protocol error: ...". Reply "ERR " and that, then close the connection. */
    RESP_MALFORMED,
};

enum resp_status resp_parse(struct resp_parser *parser, const struct resp_limits *limits,
                            struct slice input, struct resp_command *command, struct error *error);

/* Frees the memory, which is that of the largest command so far, and leaves it ready for use. */
void resp_command_release(struct resp_command *command);
