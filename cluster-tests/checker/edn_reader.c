#include "cluster-tests/checker/edn_reader.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "proto/base/memory.h"

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

/* The functions that return a value return NULL after setting the reader's error. */
static const struct edn *read_value(struct edn_reader *reader);

static const struct edn *refuse(struct edn_reader *reader, const char *problem, struct slice text)
{
    error_set(reader->error, 0, "line %zu: %s%s", reader->line, problem, edn_show_text(text).text);
    return NULL;
}

static const struct edn *refuse_unclosed(struct edn_reader *reader, size_t line, char closer)
{
    error_set(reader->error, 0, "line %zu: the file ends before the closing %c", line, closer);
    return NULL;
}

static const struct edn *make(struct edn_reader *reader, enum edn_kind kind, struct slice body)
{
    return edn_make(reader->store, &(struct edn){.kind = kind}, body);
}

static const struct edn *make_real(struct edn_reader *reader, double real)
{
    return edn_make(reader->store, &(struct edn){.kind = EDN_REAL, .real = real},
                    (struct slice){0});
}

static const struct edn *make_integer(struct edn_reader *reader, enum edn_kind kind, int64_t number)
{
    return edn_make(reader->store, &(struct edn){.kind = kind, .integer = number},
                    (struct slice){0});
}

/* Characters */

static bool is_one_of(char byte, const char *set)
{
    return byte != '\0' && strchr(set, byte) != NULL;
}

static bool take(struct edn_reader *reader, const char *text)
{
    size_t size = strlen(text);
    if ((size_t)(reader->end - reader->at) < size || memcmp(reader->at, text, size) != 0)
        return false;
    reader->at += size;
    return true;
}

/* A line ends with LF, CRLF or a lone CR. */
static char take_byte(struct edn_reader *reader)
{
    char byte = *reader->at++;
    if (byte == '\n' || (byte == '\r' && (reader->at == reader->end || *reader->at != '\n')))
        reader->line++;
    return byte;
}

static struct slice take_token(struct edn_reader *reader)
{
    const char *start = reader->at;
    while (reader->at < reader->end && (unsigned char)*reader->at > ' ' &&
           (isalnum((unsigned char)*reader->at) || !is_one_of(*reader->at, ",()[]{}\";\\")))
        reader->at++;
    return (struct slice){start, (size_t)(reader->at - start)};
}

/* Skips white space, commas, comments and discarded values. */
static bool skip_blanks(struct edn_reader *reader)
{
    while (reader->at < reader->end) {
        if (isspace((unsigned char)*reader->at) || *reader->at == ',') {
            take_byte(reader);
        } else if (*reader->at == ';') {
            while (reader->at < reader->end && !is_one_of(*reader->at, "\r\n"))
                reader->at++;
        } else if (take(reader, "#_")) {
            if (read_value(reader) == NULL)
                return false;
        } else if (!take(reader, BYTE_ORDER_MARK)) {
            break;
        }
    }
    return true;
}

/* Strings and characters */

static bool take_code_unit(struct edn_reader *reader, uint32_t *unit)
{
    char digits[5] = {0};
    if (reader->end - reader->at < 4)
        return false;
    memcpy(digits, reader->at, 4);
    if (strspn(digits, "0123456789abcdefABCDEF") != 4)
        return false;
    reader->at += 4;
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

static void append_utf8(struct buffer *out, uint32_t code)
{
    static const unsigned char LEAD[] = {0, 0xc0, 0xe0, 0xf0};
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    buffer_append(out, &(unsigned char){LEAD[tail] | code >> (6 * tail)}, 1);
    while (tail-- > 0)
        buffer_append(out, &(unsigned char){0x80 | (code >> (6 * tail) & 0x3f)}, 1);
}

/* What follows "\u": one UTF-16 unit, or the two of a surrogate pair. */
static bool take_unicode(struct edn_reader *reader)
{
    uint32_t code = 0;
    uint32_t low = 0;
    if (!take_code_unit(reader, &code))
        return false;
    const char *after = reader->at;
    if (code >> 10 == 0x36 && take(reader, "\\u") && take_code_unit(reader, &low) &&
        low >> 10 == 0x37)
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
    else
        reader->at = after;
    append_utf8(&reader->text, code);
    return true;
}

static bool take_escape(struct edn_reader *reader)
{
    static const char NAMES[] = "trnbf\\\"/";
    static const char BYTES[] = "\t\r\n\b\f\\\"/";
    if (take(reader, "u"))
        return take_unicode(reader);
    if (!is_one_of(*reader->at, NAMES))
        return false;
    buffer_append(&reader->text, &BYTES[strchr(NAMES, *reader->at++) - NAMES], 1);
    return true;
}

static const struct edn *read_string(struct edn_reader *reader)
{
    size_t line = reader->line;
    reader->text.size = 0;
    while (reader->at < reader->end) {
        char byte = take_byte(reader);
        const char *next = reader->at;
        if (byte == '"')
            return make(reader, EDN_STRING, buffer_slice(&reader->text));
        if (byte != '\\')
            buffer_append(&reader->text, &byte, 1);
        else if (next < reader->end && !take_escape(reader))
            return refuse(reader, "bad escape in a string: \\", (struct slice){next, 1});
    }
    return refuse_unclosed(reader, line, '"');
}

static const struct edn *read_character(struct edn_reader *reader)
{
    static const char *const NAMED[][2] = {{"newline", "\n"},  {"return", "\r"},
                                           {"space", " "},     {"tab", "\t"},
                                           {"formfeed", "\f"}, {"backspace", "\b"}};
    if (reader->at == reader->end)
        return refuse(reader, "the file ends after a backslash", (struct slice){0});
    const char *start = reader->at;
    take_byte(reader);
    while (reader->at < reader->end && (*reader->at & 0xc0) == 0x80)
        reader->at++;
    bool single = !isalpha((unsigned char)*start) || take_token(reader).size == 0;
    struct slice name = {start, (size_t)(reader->at - start)};
    if (single)
        return make(reader, EDN_CHARACTER, name);
    for (size_t i = 0; i < COUNT_OF(NAMED); i++) {
        if (slice_equal(name, slice_of(NAMED[i][0])))
            return make(reader, EDN_CHARACTER, slice_of(NAMED[i][1]));
    }
    reader->at = start;
    reader->text.size = 0;
    if (name.size == 5 && take(reader, "u") && take_unicode(reader))
        return make(reader, EDN_CHARACTER, buffer_slice(&reader->text));
    return refuse(reader, "unknown character \\", name);
}

/* Numbers and symbols */

static const struct edn *read_ratio(struct edn_reader *reader, struct slice token, char *slash)
{
    double divisor = strtod(slash + 1, NULL);
    if (slash[1 + strspn(slash + 1, "0123456789")] != '\0' || divisor == 0)
        return refuse(reader, "bad ratio ", token);
    struct edn head = {.kind = EDN_RATIO, .real = strtod(reader->text.data, NULL) / divisor};
    return edn_make(reader->store, &head, token);
}

static const struct edn *read_number(struct edn_reader *reader, struct slice token)
{
    reader->text.size = 0;
    buffer_append(&reader->text, token.data, token.size);
    buffer_append(&reader->text, "", 1);
    char *text = reader->text.data;
    char *rest = NULL;
    bool hexadecimal = strpbrk(text, "xX") != NULL;
    errno = 0;
    int64_t integer = strtoll(text, &rest, hexadecimal ? 16 : 10);
    if (*rest == '\0' || strcmp(rest, "N") == 0) {
        if (errno == 0)
            return make_integer(reader, EDN_INTEGER, integer);
        const char *digits = text + (*text == '+');
        return edn_make(reader->store, &(struct edn){.kind = EDN_BIG, .real = strtod(text, NULL)},
                        (struct slice){digits, (size_t)(rest - digits)});
    }
    if (*rest == '/' && !hexadecimal)
        return read_ratio(reader, token, rest);
    double real = strtod(text, &rest);
    if (hexadecimal || (*rest != '\0' && strcmp(rest, "M") != 0))
        return refuse(reader, "bad number ", token);
    return make_real(reader, real);
}

static const struct edn *read_token(struct edn_reader *reader)
{
    struct slice token = take_token(reader);
    if (token.size == 0)
        return refuse(reader, "unexpected ", (struct slice){reader->at, 1});
    bool has_sign = token.size > 1 && is_one_of(token.data[0], "+-");
    if (isdigit((unsigned char)token.data[has_sign]))
        return read_number(reader, token);
    if (token.data[0] == ':')
        return token.size > 1 ? make(reader, EDN_KEYWORD, token)
                              : refuse(reader, "no name after ", token);
    if (slice_equal(token, slice_of("nil")))
        return make_integer(reader, EDN_NIL, 0);
    if (slice_equal(token, slice_of("true")) || slice_equal(token, slice_of("false")))
        return make_integer(reader, EDN_BOOLEAN, token.data[0] == 't');
    return make(reader, EDN_SYMBOL, token);
}

/* Collections */

static int by_serial(const void *a, const void *b)
{
    uint64_t first = (*(const struct edn *const *)a)->serial;
    uint64_t second = (*(const struct edn *const *)b)->serial;
    return (first > second) - (first < second);
}

/* Sorts a set's items or a map's pairs, so that equal collections are stored alike. */
static bool put_in_order(struct edn_reader *reader, enum edn_kind kind, const struct edn **items,
                         size_t count)
{
    size_t stride = kind == EDN_MAP ? 2 : 1;
    if (count % stride != 0)
        return error_set(reader->error, 0, "line %zu: a map has a key with no value", reader->line);
    qsort(items, count / stride, stride * sizeof(void *), by_serial);
    for (size_t i = stride; i < count; i += stride) {
        if (items[i] == items[i - stride])
            return error_set(reader->error, 0, "line %zu: a %s has %s twice", reader->line,
                             kind == EDN_MAP ? "map" : "set", edn_show(items[i]).text);
    }
    return true;
}

static const struct edn *read_collection(struct edn_reader *reader, enum edn_kind kind, char closer)
{
    size_t line = reader->line;
    size_t base = reader->items.size;
    for (;;) {
        if (!skip_blanks(reader))
            return NULL;
        if (reader->at == reader->end)
            return refuse_unclosed(reader, line, closer);
        if (*reader->at == closer)
            break;
        const struct edn *item = read_value(reader);
        if (item == NULL)
            return NULL;
        buffer_append(&reader->items, &item, sizeof(void *));
    }
    reader->at++;
    size_t size = reader->items.size - base;
    reader->items.size = base;
    char *items = buffer_reserve(&reader->items, 0);
    if (kind != EDN_VECTOR && !put_in_order(reader, kind, (void *)items, size / sizeof(void *)))
        return NULL;
    return make(reader, kind, (struct slice){items, size});
}

/* What follows a "#" that opens neither a set nor a discarded value. */
static const struct edn *read_tagged(struct edn_reader *reader)
{
    if (reader->at < reader->end && *reader->at == '"')
        return refuse(reader, "a regular expression is not EDN", (struct slice){0});
    struct slice tag = take_token(reader);
    if (slice_equal(tag, slice_of("#Inf")) || slice_equal(tag, slice_of("#-Inf")))
        return make_real(reader, tag.data[1] == '-' ? -INFINITY : INFINITY);
    if (slice_equal(tag, slice_of("#NaN")))
        return make_real(reader, NAN);
    if (tag.size == 0 || !(isalpha((unsigned char)tag.data[0]) || tag.data[0] == ':'))
        return refuse(reader, "bad tag #", tag);
    const struct edn *pair[2] = {make(reader, EDN_SYMBOL, tag)};
    pair[1] = read_value(reader);
    return pair[1] ? make(reader, EDN_TAGGED, (struct slice){(char *)pair, sizeof pair}) : NULL;
}

static const struct edn *read_form(struct edn_reader *reader)
{
    if (!skip_blanks(reader))
        return NULL;
    if (reader->at == reader->end)
        return refuse(reader, "the file ends where a value should be", (struct slice){0});
    switch (*reader->at++) {
    case '(':
        return read_collection(reader, EDN_VECTOR, ')');
    case '[':
        return read_collection(reader, EDN_VECTOR, ']');
    case '{':
        return read_collection(reader, EDN_MAP, '}');
    case '#':
        return take(reader, "{") ? read_collection(reader, EDN_SET, '}') : read_tagged(reader);
    case '"':
        return read_string(reader);
    case '\\':
        return read_character(reader);
    default:
        reader->at--;
        return read_token(reader);
    }
}

static const struct edn *read_value(struct edn_reader *reader)
{
    const char *shortage = budget_shortage(reader->store->table.budget);
    if (shortage != NULL)
        return refuse(reader, shortage, (struct slice){0});
    if (reader->depth == EDN_MAX_DEPTH) {
        error_set(reader->error, 0, "line %zu: values are nested more than %d deep", reader->line,
                  EDN_MAX_DEPTH);
        return NULL;
    }
    reader->depth++;
    const struct edn *value = read_form(reader);
    reader->depth--;
    return value;
}

struct edn_reader edn_reader_make(struct edn_store *store, struct slice text, struct error *error)
{
    const char *start = text.size > 0 ? text.data : "";
    return (struct edn_reader){
        .store = store, .error = error, .at = start, .end = start + text.size, .line = 1};
}

void edn_reader_release(struct edn_reader *reader)
{
    buffer_release(&reader->items);
    buffer_release(&reader->text);
}

bool edn_read_record(struct edn_reader *reader, const struct edn **record, size_t *line)
{
    *record = NULL;
    if (take(reader, "\xff\xfe") || take(reader, "\xfe\xff"))
        return error_set(reader->error, 0, "line %zu: the file is UTF-16; save it as UTF-8",
                         reader->line);
    while (skip_blanks(reader)) {
        if (reader->at == reader->end)
            return reader->closer == 0 || refuse_unclosed(reader, reader->line, reader->closer);
        if (reader->closer == 0 && is_one_of(*reader->at, "[(")) {
            reader->closer = *reader->at++ == '[' ? ']' : ')';
        } else if (reader->closer != 0 && *reader->at == reader->closer) {
            reader->at++;
            reader->closer = 0;
        } else {
            *line = reader->line;
            *record = read_value(reader);
            return *record != NULL;
        }
    }
    return false;
}
