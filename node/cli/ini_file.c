/* inih cuts a line at 200 bytes, which a list of nodes easily passes, and takes an indented line to
 * continue the last value. So it is given each line without its indentation, and the value is taken
 * from the whole line. */
#include "node/cli/ini_file.h"

#include <ini.h>
#include <stdio.h>
#include <string.h>

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0"

struct parser {
    ini_visitor *visit;
    void *argument;
    struct error *error;
    char *rest;
    char *line;
    int line_number;
    int refused_line_number;
};

static char *next_line(char *out, int room, void *context)
{
    struct parser *parser = context;
    if (parser->rest[0] == '\0' || parser->refused_line_number != 0)
        return NULL;
    parser->line = parser->rest + strspn(parser->rest, BLANKS);
    parser->line_number++;
    char *end = parser->line + strcspn(parser->line, "\r\n");
    parser->rest = end + (end[0] != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    (void)snprintf(out, (size_t)room - 1, "%s", parser->line);
    return out;
}

static bool ends_value(const char *text)
{
    size_t blanks = strspn(text, BLANKS);
    return text[blanks] == '\0' || (blanks > 0 && strchr("#;", text[blanks]) != NULL);
}

/* `text` is what follows the equals sign. Returns NULL if its quotes do not match. */
static char *cut_value(char *text)
{
    char *value = text + strspn(text, BLANKS);
    if (value[0] == '"' || value[0] == '\'') {
        char *quote = strchr(value + 1, value[0]);
        if (quote == NULL || !ends_value(quote + 1))
            return NULL;
        *quote = '\0';
        return value + 1;
    }
    char *end = text;
    while (!ends_value(end))
        end++;
    *end = '\0';
    return end < value ? end : value;
}

/* As in "a=host:1 ; b=host:2", which would leave a list of one. */
static bool comment_continues_list(const char *text)
{
    for (const char *at = strchr(text, ';'); at != NULL; at = strchr(at + 1, ';')) {
        const char *word = at + 1 + strspn(at + 1, BLANKS);
        if (ends_value(at - 1) && memchr(text, '=', (size_t)(at - text)) != NULL &&
            memchr(text, '#', (size_t)(at - text)) == NULL &&
            word[strcspn(word, BLANKS "=")] == '=')
            return true;
    }
    return false;
}

static bool visit(struct parser *parser, const char *key, char *text)
{
    if (comment_continues_list(text))
        return error_set(parser->error, 0,
                         "%s: ';' starts a comment, so the rest of the list would be ignored; "
                         "separate its items with commas",
                         key);
    const char *value = cut_value(text);
    if (value == NULL)
        return error_set(parser->error, 0, "%s: its quotes do not match", key);
    if (strstr(parser->line, NO_BREAK_SPACE) != NULL)
        return error_set(parser->error, 0,
                         "it has a no-break space, as from a web page; retype it");
    return parser->visit(parser->argument, key, value, parser->error);
}

static int take_pair(void *context, const char *heading, const char *key, const char *cut_short)
{
    (void)heading;
    (void)cut_short;
    struct parser *parser = context;
    if (visit(parser, key, strpbrk(parser->line, "=:") + 1))
        return true;
    parser->refused_line_number = parser->line_number;
    return false;
}

bool ini_file_parse(char *text, ini_visitor *visitor, void *argument, struct error *error)
{
    struct parser parser = {.visit = visitor, .argument = argument, .error = error};
    parser.rest = text;
    int bad_line_number = ini_parse_stream(next_line, &parser, take_pair, &parser);
    if (bad_line_number == 0)
        return true;
    if (bad_line_number != parser.refused_line_number)
        error_set(error, 0, "it is not KEY = VALUE, a [heading] or a # comment");
    return error_wrap(error, "line %d", bad_line_number);
}
