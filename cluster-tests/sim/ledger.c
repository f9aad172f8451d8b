#include "cluster-tests/sim/ledger.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

struct line {
    uint64_t term;
    uint64_t checksum;
    bool took_effect; /* it holds a proposal, and not a duplicate */
    int64_t time_ms;
    uint64_t digest; /* after it */
};

struct ledger {
    struct run *run;
    struct buffer lines; /* by index, from 0 */
    uint64_t applied_index;
    struct buffer leaders; /* by term: a node's number plus one, or 0 */
};

static struct line *line_at(const struct ledger *ledger, uint64_t index)
{
    return (struct line *)ledger->lines.data + index;
}

struct ledger *ledger_create(struct run *run)
{
    struct ledger *ledger = must_calloc(1, sizeof *ledger);
    ledger->run = run;
    buffer_append(&ledger->lines, &(struct line){0}, sizeof(struct line));
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    buffer_release(&ledger->lines);
    buffer_release(&ledger->leaders);
    free(ledger);
}

uint64_t ledger_last_index(const struct ledger *ledger)
{
    return ledger->lines.size / sizeof(struct line) - 1;
}

void ledger_see_entry(struct ledger *ledger, int node, const struct entry *entry)
{
    struct run *run = ledger->run;
    struct line line = {.term = entry->term, .checksum = XXH3_64bits(entry->data, entry->size)};
    if (entry->index == ledger_last_index(ledger) + 1)
        buffer_append(&ledger->lines, &line, sizeof line);
    REQUIRE(run, entry->index <= ledger_last_index(ledger), "%s skips to entry %" PRIu64,
            run_name(run, node), entry->index);
    const struct line *first = line_at(ledger, entry->index);
    REQUIRE(run, line.term == first->term && line.checksum == first->checksum,
            "committed entry %" PRIu64 " of term %" PRIu64 " was replaced on %s by one of term "
            "%" PRIu64,
            entry->index, first->term, run_name(run, node), line.term);
}

/* The entries up to that index changed nothing. */
static void pass_through(struct ledger *ledger, uint64_t index)
{
    for (struct line *line; ledger->applied_index < index;) {
        line = line_at(ledger, ++ledger->applied_index);
        line->digest = line[-1].digest;
    }
}

void ledger_see_state(struct ledger *ledger, int node, uint64_t index, uint64_t digest)
{
    struct run *run = ledger->run;
    REQUIRE(run, index <= ledger_last_index(ledger), "%s is at index %" PRIu64 ", past the commit",
            run_name(run, node), index);
    pass_through(ledger, index);
    REQUIRE(run, digest == line_at(ledger, index)->digest,
            "at index %" PRIu64 ", %s has digest %016" PRIx64 " where another had %016" PRIx64,
            index, run_name(run, node), digest, line_at(ledger, index)->digest);
}

bool ledger_see_proposal(struct ledger *ledger, int node, const struct committed *committed,
                         uint64_t digest)
{
    struct run *run = ledger->run;
    struct line *line = line_at(ledger, committed->index);
    bool is_first = committed->index > ledger->applied_index;
    if (is_first) {
        pass_through(ledger, committed->index);
        line->took_effect = true;
        line->time_ms = committed->time_ms;
        line->digest = digest;
    }
    REQUIRE(run, line->took_effect, "%s applied entry %" PRIu64 ", which another passed over",
            run_name(run, node), committed->index);
    REQUIRE(run, line->time_ms == committed->time_ms, "%s has another log time at index %" PRIu64,
            run_name(run, node), committed->index);
    ledger_see_state(ledger, node, committed->index, digest);
    return is_first;
}

void ledger_see_leader(struct ledger *ledger, int node, uint64_t term)
{
    struct run *run = ledger->run;
    while (ledger->leaders.size <= term)
        buffer_append(&ledger->leaders, "", 1);
    char *leader = &ledger->leaders.data[term];
    if (*leader == 0) {
        *leader = (char)(node + 1);
        run_count(run, EVENT_ELECTION);
    }
    REQUIRE(run, *leader == node + 1, "both %s and %s lead in term %" PRIu64,
            run_name(run, *leader - 1), run_name(run, node), term);
}
