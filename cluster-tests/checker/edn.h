/* EDN values. Each is stored once, so two are equal exactly when their addresses are. As in
 * Clojure, a list equals the vector of the same items, 1N equals 1, and 1.0 does not. */
#pragma once

#include "cluster-tests/checker/table.h"
#include "proto/base/buffer.h"

enum edn_kind {
    EDN_NIL,
    EDN_BOOLEAN, /* `integer` is 0 or 1 */
    EDN_INTEGER,
    EDN_REAL,
    /* These have `count` bytes of text. */
    EDN_BIG,   /* an integer beyond 64 bits; `real` is near it */
    EDN_RATIO, /* `real` is near it */
    EDN_STRING,
    EDN_CHARACTER,
    EDN_SYMBOL,
    EDN_KEYWORD, /* with its colon */
    /* These have `count` items. */
    EDN_VECTOR,
    EDN_SET,
    EDN_MAP,    /* key, value, key, value... */
    EDN_TAGGED, /* the tag's symbol, then the value */
};

struct edn {
    uint64_t serial; /* from 1, in order of first appearance */
    enum edn_kind kind;
    uint32_t count;
    union {
        int64_t integer;
        double real;
    };
    const struct edn *items[];
};

/* Owns values. */
struct edn_store {
    struct table table;
    struct buffer scratch;
};

struct edn_store edn_store_make(struct budget *budget);
void edn_store_release(struct edn_store *store);

/* The value with the kind and number of `head`, and `body` as its text or its array of items. */
const struct edn *edn_make(struct edn_store *store, const struct edn *head, struct slice body);

static inline struct slice edn_text(const struct edn *value)
{
    return (struct slice){(const char *)value->items, value->count};
}

bool edn_is_keyword(const struct edn *value, const char *keyword);
bool edn_is_number(const struct edn *value); /* NaN is not */
bool edn_is_whole(const struct edn *value);  /* 3 and 3.0 are, if they fit 64 bits */
double edn_number(const struct edn *value);
int64_t edn_whole(const struct edn *value); /* nil is 0 */

/* A map's value for `keyword`, or NULL. */
const struct edn *edn_get(const struct edn *map, const char *keyword);

/* A value in printable ASCII, cut short with "...", for a message: `edn_show(value).text`. */
struct edn_shown {
    char text[160];
};
struct edn_shown edn_show(const struct edn *value);
struct edn_shown edn_show_text(struct slice text);
