#include "cluster-tests/checker/edn.h"

#include <inttypes.h>
#include <math.h>

#include "proto/resp/number.h"

enum {
    SHOWN_SIZE = sizeof(struct edn_shown) - sizeof "..."
};

struct edn_store edn_store_make(struct budget *budget)
{
    return (struct edn_store){
        .table = {.budget = budget, .payload_size = offsetof(struct edn, kind)}};
}

void edn_store_release(struct edn_store *store)
{
    table_release(&store->table);
    buffer_release(&store->scratch);
}

const struct edn *edn_make(struct edn_store *store, const struct edn *head, struct slice body)
{
    struct edn filled = *head;
    filled.count = (uint32_t)(head->kind >= EDN_VECTOR ? body.size / sizeof(void *) : body.size);
    size_t skipped = offsetof(struct edn, kind);
    store->scratch.size = 0;
    buffer_append(&store->scratch, (const char *)&filled + skipped, sizeof filled - skipped);
    buffer_append(&store->scratch, body.data, body.size);
    struct edn *value = table_intern(&store->table, store->scratch.data, store->scratch.size);
    if (value->serial == 0)
        value->serial = store->table.count;
    return value;
}

bool edn_is_keyword(const struct edn *value, const char *keyword)
{
    return value->kind == EDN_KEYWORD && slice_equal(edn_text(value), slice_of(keyword));
}

bool edn_is_number(const struct edn *value)
{
    return value->kind >= EDN_INTEGER && value->kind <= EDN_RATIO && !isnan(edn_number(value));
}

bool edn_is_whole(const struct edn *value)
{
    return value->kind == EDN_INTEGER || (value->kind == EDN_REAL && fabs(value->real) < 0x1p63 &&
                                          value->real == trunc(value->real));
}

double edn_number(const struct edn *value)
{
    return value->kind == EDN_INTEGER ? (double)value->integer : value->real;
}

int64_t edn_whole(const struct edn *value)
{
    return value->kind == EDN_REAL ? (int64_t)value->real : value->integer;
}

const struct edn *edn_get(const struct edn *map, const char *keyword)
{
    for (size_t i = 0; i < map->count; i += 2) {
        if (edn_is_keyword(map->items[i], keyword))
            return map->items[i + 1];
    }
    return NULL;
}

static void print_text(struct buffer *out, struct slice text)
{
    for (size_t i = 0; i < text.size && out->size <= SHOWN_SIZE; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte < ' ' || byte > '~')
            buffer_printf(out, "\\x%02x", byte);
        else
            buffer_printf(out, "%s%c", byte == '"' || byte == '\\' ? "\\" : "", byte);
    }
}

static void print_real(struct buffer *out, double real)
{
    char digits[RESP_NUMBER_ROOM + 1];
    digits[resp_print_double(digits, real)] = '\0';
    if (isfinite(real))
        buffer_printf(out, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
    else
        buffer_printf(out, "##%s", isnan(real) ? "NaN" : real > 0 ? "Inf" : "-Inf");
}

static void print(struct buffer *out, const struct edn *value)
{
    static const char *const AROUND[EDN_TAGGED + 1][2] = {
        [EDN_STRING] = {"\"", "\""}, [EDN_CHARACTER] = {"\\", ""}, [EDN_VECTOR] = {"[", "]"},
        [EDN_SET] = {"#{", "}"},     [EDN_MAP] = {"{", "}"},       [EDN_TAGGED] = {"#", ""},
    };
    const char *const *around = AROUND[value->kind];
    buffer_printf(out, "%s", around[0] ? around[0] : "");
    if (value->kind == EDN_NIL) {
        buffer_printf(out, "nil");
    } else if (value->kind == EDN_BOOLEAN) {
        buffer_printf(out, "%s", value->integer ? "true" : "false");
    } else if (value->kind == EDN_INTEGER) {
        buffer_printf(out, "%" PRId64, value->integer);
    } else if (value->kind == EDN_REAL) {
        print_real(out, value->real);
    } else if (value->kind < EDN_VECTOR) {
        print_text(out, edn_text(value));
    } else {
        for (size_t i = 0; i < value->count && out->size <= SHOWN_SIZE; i++) {
            buffer_append(out, " ", i > 0);
            print(out, value->items[i]);
        }
    }
    buffer_printf(out, "%s", around[1] ? around[1] : "");
}

static struct edn_shown cut_and_release(struct buffer *out)
{
    struct edn_shown shown = {0};
    if (out->size > 0)
        memcpy(shown.text, out->data, out->size < SHOWN_SIZE ? out->size : SHOWN_SIZE);
    if (out->size > SHOWN_SIZE)
        memcpy(shown.text + SHOWN_SIZE, "...", sizeof "...");
    buffer_release(out);
    return shown;
}

struct edn_shown edn_show(const struct edn *value)
{
    struct buffer out = {0};
    print(&out, value);
    return cut_and_release(&out);
}

struct edn_shown edn_show_text(struct slice text)
{
    struct buffer out = {0};
    print_text(&out, text);
    return cut_and_release(&out);
}
