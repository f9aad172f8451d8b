/* What SCAN, HSCAN and ZSCAN share: their arguments, and a reply of a cursor and a page.
 *
 * A row names scan_parse() as its parser. Its handler finds the key, if there is one, and then
 * calls scan_begin(), scan_add() for what passes scan_matches(), and scan_end(). The options are
 * read that late because in Redis a key of the wrong type, or an absent one, wins over their
 * errors. */
#pragma once

#include "node/commands/command.h"

/* The word that a command takes beside MATCH and COUNT. */
enum scan_word {
    SCAN_TYPE,
    SCAN_NOSCORES,
    SCAN_NOVALUES,
};

struct scan {
    uint64_t cursor;
    size_t count; /* at least 1, and as large as the client likes */
    struct slice pattern;
    bool has_type;
    struct slice type; /* any text, in any case */
    bool names_only;   /* NOSCORES or NOVALUES */

    /* Private. */
    struct reply *reply;
    struct buffer page;
    size_t page_count;
};

/* Checks the cursor, which follows the key if the command has one. */
bool scan_parse(struct call *call, struct error *error);

/* The whole reply for an absent key. */
void scan_reply_empty(struct reply *reply);

/* Fills in `scan`, or replies with an error and returns false. */
bool scan_begin(struct scan *scan, const struct call *call, enum scan_word word);

bool scan_matches(const struct scan *scan, struct slice name);

/* Copies one element, a name or a value, to the page. */
void scan_add(struct scan *scan, struct slice element);

/* A visitor whose argument is the scan. Adds a member that matches, with its score if wanted. */
void scan_visit_member(void *argument, const struct zset_entry *entry);

/* Replies, and frees the page. The cursor must be below 2^63. */
void scan_end(struct scan *scan, uint64_t next_cursor);
