/* What the parser makes of a stream, as text that can be compared. */
#pragma once

#include "proto/base/random.h"
#include "proto/resp/parser.h"

/* Appends "[a][b];". */
void describe_command(struct buffer *transcript, const struct slice *argv, size_t argc);

/* Feeds `stream` in pieces of up to `largest_piece` bytes, or whole if that is 0. The input is at a
 * new address, of its exact size, for each call. Gives "[a][b];" for a command, and then any error.
 */
struct buffer transcribe(struct slice stream, const struct resp_limits *limits,
                         size_t largest_piece, struct random *random);
