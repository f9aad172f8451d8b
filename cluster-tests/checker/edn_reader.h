/* Reads EDN text as a sequence of records: either its top-level values, or the items of the vectors
 * or lists that enclose them. It also takes what Clojure's printer adds to EDN: ratios, hexadecimal
 * integers, ##Inf and #:namespace{...}. */
#pragma once

#include "cluster-tests/checker/edn.h"
#include "proto/base/error.h"

enum {
    EDN_MAX_DEPTH = 200
};

struct edn_reader {
    struct edn_store *store;
    struct error *error;
    const char *at;
    const char *end;
    size_t line;
    size_t depth;
    char closer;         /* of the enclosing vector or list, or 0 */
    struct buffer items; /* of the collections that are open */
    struct buffer text;
};

struct edn_reader edn_reader_make(struct edn_store *store, struct slice text, struct error *error);
void edn_reader_release(struct edn_reader *reader);

/* Gives the next record and the line where it starts, or NULL at the end. Returns false, with an
 * error that names the line, on bad syntax or when the store's budget runs out. */
bool edn_read_record(struct edn_reader *reader, const struct edn **record, size_t *line);
