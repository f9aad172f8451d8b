/* A command that arrives whole is read in one pass. Of one that does not, the parser keeps only
 * offsets, and checks each new piece without storing arguments; when the last piece is in, a second
 * pass collects them. So the input may move, a slow sender costs two passes in all, and an
 * announced length allocates nothing.
 *
 * Redis skips the two bytes after an argument unread. Here they must be CRLF, because a client that
 * miscounts a length would otherwise have its data silently cut. */
#include "proto/resp/parser.h"

#include <stdint.h>
#include <stdlib.h>

#include "proto/base/memory.h"
#include "proto/resp/number.h"
#include "proto/resp/words.h"

/* What one call of resp_parse() was given. */
struct scan {
    struct resp_parser *parser;
    const struct resp_limits *limits;
    struct slice input;
    struct error *error;
};

/* "*3\r\n" or "$5\r\n". */
struct length_line {
    enum resp_status status;
    int64_t length;
    size_t end;
};

static const char INVALID_COUNT[] = "invalid multibulk length";
static const char INVALID_SIZE[] = "invalid bulk length";

static enum resp_status malformed(const struct scan *scan, const char *reason)
{
    error_set(scan->error, 0, "Protocol error: %s", reason);
    return RESP_MALFORMED;
}

static enum resp_status too_large(const struct scan *scan, const char *reason, size_t limit)
{
    error_set(scan->error, 0, "Protocol error: %s (the limit is %zu bytes)", reason, limit);
    return RESP_MALFORMED;
}

static inline bool is_crlf(const char *at)
{
    return memcmp(at, "\r\n", 2) == 0;
}

static inline void add_argument(struct resp_command *command, struct slice argument)
{
    if (command->argc == command->argv_capacity) {
        command->argv_capacity = command->argc > 0 ? 2 * command->argc : 8;
        command->argv = must_realloc(command->argv, command->argv_capacity * sizeof *command->argv);
    }
    command->argv[command->argc++] = argument;
}

/* Finds `terminator` in the line that begins at `start`, searching no byte twice in vain. */
static enum resp_status find_line_end(const struct scan *scan, size_t start, char terminator,
                                      const char *too_long, size_t *end)
{
    bool at_limit = scan->input.size - start >= scan->limits->inline_bytes;
    size_t stop = at_limit ? start + scan->limits->inline_bytes : scan->input.size;
    size_t from = scan->parser->searched_bytes > start ? scan->parser->searched_bytes : start;
    const char *found = memchr(scan->input.data + from, terminator, stop - from);
    if (found == NULL) {
        scan->parser->searched_bytes = stop;
        return at_limit ? malformed(scan, too_long) : RESP_INCOMPLETE;
    }
    *end = (size_t)(found - scan->input.data);
    return RESP_COMPLETE;
}

static struct length_line read_any_length(const struct scan *scan, size_t start)
{
    const char *data = scan->input.data;
    bool is_count = data[start] == '*';
    const char *too_long = is_count ? "too big mbulk count string" : "too big bulk count string";
    size_t cr = 0;
    struct length_line line = {.status = find_line_end(scan, start, '\r', too_long, &cr)};
    if (line.status != RESP_COMPLETE)
        return line;
    line.end = cr + 2;
    if (line.end > scan->input.size)
        line.status = RESP_INCOMPLETE;
    else if (!is_crlf(data + cr) ||
             !resp_parse_integer((struct slice){data + start + 1, cr - start - 1}, &line.length))
        line.status = malformed(scan, is_count ? INVALID_COUNT : INVALID_SIZE);
    return line;
}

/* Nearly every length has one digit or two. */
static inline struct length_line read_length(const struct scan *scan, struct slice input,
                                             size_t start)
{
    if (input.size - start >= sizeof "$99\r\n" - 1) {
        const char *digits = input.data + start + 1;
        unsigned first = (unsigned char)digits[0] - '0';
        unsigned second = (unsigned char)digits[1] - '0';
        if (first <= 9 && is_crlf(digits + 1))
            return (struct length_line){RESP_COMPLETE, first, start + 4};
        if (first >= 1 && first <= 9 && second <= 9 && is_crlf(digits + 2))
            return (struct length_line){RESP_COMPLETE, 10 * first + second, start + 5};
    }
    return read_any_length(scan, start);
}

static enum resp_status not_a_bulk_string(const struct scan *scan, char type)
{
    error_set(scan->error, 0, "Protocol error: expected '$', got '%c'", type != '\0' ? type : ' ');
    return RESP_MALFORMED;
}

/* Reads the bulk string at `*at`, and moves `*at` past it if it is complete. */
static inline enum resp_status read_argument(const struct scan *scan, struct slice input,
                                             size_t *at, struct slice *argument)
{
    if (*at == input.size)
        return RESP_INCOMPLETE;
    if (input.data[*at] != '$')
        return not_a_bulk_string(scan, input.data[*at]);
    struct length_line line = read_length(scan, input, *at);
    if (line.status != RESP_COMPLETE)
        return line.status;
    if (line.length < 0)
        return malformed(scan, INVALID_SIZE);
    if ((uint64_t)line.length > scan->limits->argument_bytes)
        return too_large(scan, INVALID_SIZE, scan->limits->argument_bytes);
    size_t end = line.end + (size_t)line.length + 2;
    if (end > scan->limits->command_bytes)
        return too_large(scan, "too big multibulk request", scan->limits->command_bytes);
    if (end > input.size)
        return RESP_INCOMPLETE;
    if (!is_crlf(input.data + end - 2))
        return malformed(scan, "expected CRLF after bulk data");
    *argument = (struct slice){input.data + line.end, (size_t)line.length};
    *at = end;
    return RESP_COMPLETE;
}

/* Carries on from where an earlier call ran out of input. */
static enum resp_status check_rest_of_array(const struct scan *scan)
{
    struct resp_parser *parser = scan->parser;
    for (; parser->checked_arguments < parser->announced_arguments; parser->checked_arguments++) {
        struct slice argument;
        enum resp_status status =
            read_argument(scan, scan->input, &parser->checked_bytes, &argument);
        if (status != RESP_COMPLETE)
            return status;
    }
    *parser = (struct resp_parser){0};
    return RESP_COMPLETE;
}

static enum resp_status parse_array(const struct scan *scan, struct resp_command *command)
{
    struct slice input = scan->input;
    struct length_line line = read_length(scan, input, 0);
    if (line.status != RESP_COMPLETE)
        return line.status;
    size_t count = line.length > 0 ? (size_t)line.length : 0;
    if (count > scan->limits->argument_count)
        return malformed(scan, INVALID_COUNT);
    size_t at = line.end;
    for (size_t i = 0; i < count; i++) {
        struct slice argument = {0};
        enum resp_status status = read_argument(scan, input, &at, &argument);
        if (status != RESP_COMPLETE) {
            scan->parser->checked_bytes = at;
            scan->parser->checked_arguments = i;
            scan->parser->announced_arguments = count;
            return status;
        }
        add_argument(command, argument);
    }
    command->size = at;
    return RESP_COMPLETE;
}

static enum resp_status parse_inline(const struct scan *scan, struct resp_command *command)
{
    static const char TOO_BIG[] = "too big inline request";
    size_t lf = 0;
    enum resp_status status = find_line_end(scan, 0, '\n', TOO_BIG, &lf);
    if (status != RESP_COMPLETE)
        return status;
    command->size = lf + 1;
    struct resp_words words = {
        .at = scan->input.data,
        .end = scan->input.data + lf,
        .out = buffer_reserve(&command->unquoted, lf),
    };
    while (resp_words_remain(&words)) {
        struct slice word;
        if (!resp_words_take(&words, &word))
            return malformed(scan, "unbalanced quotes in request");
        if (word.size > scan->limits->argument_bytes ||
            command->argc == scan->limits->argument_count)
            return malformed(scan, TOO_BIG);
        add_argument(command, word);
    }
    return RESP_COMPLETE;
}

enum resp_status resp_parse(struct resp_parser *parser, const struct resp_limits *limits,
                            struct slice input, struct resp_command *command, struct error *error)
{
    if (input.size == 0)
        return RESP_INCOMPLETE;
    struct scan scan = {parser, limits, input, error};
    enum resp_status status =
        parser->checked_bytes > 0 ? check_rest_of_array(&scan) : RESP_COMPLETE;
    if (status == RESP_COMPLETE) {
        command->argc = 0;
        status = input.data[0] == '*' ? parse_array(&scan, command) : parse_inline(&scan, command);
    }
    if (status != RESP_INCOMPLETE)
        *parser = (struct resp_parser){0};
    return status;
}

void resp_command_release(struct resp_command *command)
{
    free(command->argv);
    buffer_release(&command->unquoted);
    *command = (struct resp_command){0};
}
