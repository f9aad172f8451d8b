/* Bounds on a sum that concurrent operations add to. A read must see every addition that was
 * acknowledged before it began, and may see any other that was invoked before it ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Wide enough that no history overflows it, and aligned as a table's memory is. */
typedef __int128 amount_t __attribute__((aligned(8)));

struct ledger {
    amount_t invoked[2]; /* the sums of the negative and of the positive additions */
    amount_t acknowledged[2];
};

struct bounds {
    amount_t low;
    amount_t high;
};

static inline void ledger_record(struct ledger *ledger, amount_t amount, bool acknowledged)
{
    (acknowledged ? ledger->acknowledged : ledger->invoked)[amount > 0] += amount;
}

/* A read's bounds are the sum of these two, taken when it begins and when it ends. */
static inline struct bounds ledger_begin_read(const struct ledger *ledger)
{
    return (struct bounds){ledger->acknowledged[1], ledger->acknowledged[0]};
}

static inline struct bounds ledger_end_read(const struct ledger *ledger, struct bounds begun)
{
    return (struct bounds){begun.low + ledger->invoked[0], begun.high + ledger->invoked[1]};
}
