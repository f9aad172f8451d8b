#include "cluster-tests/sim/agreement.h"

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

struct agreement {
    struct run *run;
    struct buffer lines; /* by index, from 0 */
    uint64_t applied_index;
    struct buffer leaders; /* by term: a node's number plus one, or 0 */
};

static struct line *line_at(const struct agreement *agreement, uint64_t index)
{
    return (struct line *)agreement->lines.data + index;
}

struct agreement *agreement_create(struct run *run)
{
    struct agreement *agreement = must_calloc(1, sizeof *agreement);
    agreement->run = run;
    buffer_append(&agreement->lines, &(struct line){0}, sizeof(struct line));
    return agreement;
}

void agreement_destroy(struct agreement *agreement)
{
    buffer_release(&agreement->lines);
    buffer_release(&agreement->leaders);
    free(agreement);
}

uint64_t agreement_last_index(const struct agreement *agreement)
{
    return agreement->lines.size / sizeof(struct line) - 1;
}

void agreement_see_entry(struct agreement *agreement, int node, const struct entry *entry)
{
    struct run *run = agreement->run;
    struct line line = {.term = entry->term, .checksum = XXH3_64bits(entry->data, entry->size)};
    if (entry->index == agreement_last_index(agreement) + 1)
        buffer_append(&agreement->lines, &line, sizeof line);
    REQUIRE(run, entry->index <= agreement_last_index(agreement), "%s skips to entry %" PRIu64,
            run_name(run, node), entry->index);
    const struct line *first = line_at(agreement, entry->index);
    REQUIRE(run, line.term == first->term && line.checksum == first->checksum,
            "committed entry %" PRIu64 " of term %" PRIu64 " was replaced on %s by one of term "
            "%" PRIu64,
            entry->index, first->term, run_name(run, node), line.term);
}

/* The entries up to that index changed nothing. */
static void pass_through(struct agreement *agreement, uint64_t index)
{
    for (struct line *line; agreement->applied_index < index;) {
        line = line_at(agreement, ++agreement->applied_index);
        line->digest = line[-1].digest;
    }
}

void agreement_see_state(struct agreement *agreement, int node, uint64_t index, uint64_t digest)
{
    struct run *run = agreement->run;
    REQUIRE(run, index <= agreement_last_index(agreement),
            "%s is at index %" PRIu64 ", past the commit", run_name(run, node), index);
    pass_through(agreement, index);
    REQUIRE(run, digest == line_at(agreement, index)->digest,
            "at index %" PRIu64 ", %s has digest %016" PRIx64 " where another had %016" PRIx64,
            index, run_name(run, node), digest, line_at(agreement, index)->digest);
}

bool agreement_see_proposal(struct agreement *agreement, int node,
                            const struct committed *committed, uint64_t digest)
{
    struct run *run = agreement->run;
    struct line *line = line_at(agreement, committed->index);
    bool is_first = committed->index > agreement->applied_index;
    if (is_first) {
        pass_through(agreement, committed->index);
        line->took_effect = true;
        line->time_ms = committed->time_ms;
        line->digest = digest;
    }
    REQUIRE(run, line->took_effect, "%s applied entry %" PRIu64 ", which another passed over",
            run_name(run, node), committed->index);
    REQUIRE(run, line->time_ms == committed->time_ms, "%s has another log time at index %" PRIu64,
            run_name(run, node), committed->index);
    agreement_see_state(agreement, node, committed->index, digest);
    return is_first;
}

void agreement_see_leader(struct agreement *agreement, int node, uint64_t term)
{
    struct run *run = agreement->run;
    while (agreement->leaders.size <= term)
        buffer_append(&agreement->leaders, "", 1);
    char *leader = &agreement->leaders.data[term];
    if (*leader == 0) {
        *leader = (char)(node + 1);
        run_count(run, TALLY_ELECTION);
    }
    REQUIRE(run, *leader == node + 1, "both %s and %s lead in term %" PRIu64,
            run_name(run, *leader - 1), run_name(run, node), term);
}
