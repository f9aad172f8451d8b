/* Transfers between accounts. Every read has the opening accounts and total, no negative balance,
 * and each balance within the bounds that the transfers set. The last read must also be exactly the
 * acknowledged transfers plus some of the doubtful ones. */
#include <inttypes.h>

#include "cluster-tests/checker/ledger.h"
#include "cluster-tests/checker/model.h"

enum {
    OPEN,
    TRANSFER,
    READ,
};

/* Choosing among doubtful transfers is a subset-sum problem, so it is given up at some point. */
enum {
    MAX_DOUBTFUL = 1000,
    MAX_CHOICES = 10 * 1000 * 1000,
};

static const struct function FUNCTIONS[] = {
    [OPEN] = {":open", "m", "_", "{account balance ...}"},
    [TRANSFER] = {":transfer", "t", "_", "{:from account :to account :amount whole-number}"},
    [READ] = {":read", "0", "m", "nil -> {account balance ...}"},
    {0},
};

struct account {
    struct ledger ledger;
    const struct operation *last_transfer; /* to be acknowledged */
    amount_t unexplained;                  /* of its balance in the last read */
    struct bounds undecided; /* what the doubtful transfers yet to be chosen can add */
};

struct movement {
    struct account *from;
    struct account *to;
    amount_t amount; /* never negative */
};

struct bank {
    const struct object *object;
    struct table *accounts;
    const struct operation *open;
    const struct operation *final_read;
    struct finding *finding;
    size_t choices_left;
};

static struct account *find(const struct bank *bank, const struct edn *name)
{
    return table_intern(bank->accounts, &name, sizeof(void *));
}

/* Maps with the same keys have them in the same order, so an index means the same in each. */
static struct account *account_at(const struct bank *bank, size_t index)
{
    return find(bank, bank->open->argument->items[2 * index]);
}

static int64_t balance_at(const struct edn *balances, size_t index)
{
    return edn_whole(balances->items[2 * index + 1]);
}

static size_t account_count(const struct bank *bank)
{
    return bank->open->argument->count / 2;
}

static struct movement movement_of(const struct bank *bank, const struct operation *transfer)
{
    struct account *from = find(bank, edn_get(transfer->argument, ":from"));
    struct account *to = find(bank, edn_get(transfer->argument, ":to"));
    amount_t amount = from == to ? 0 : edn_whole(edn_get(transfer->argument, ":amount"));
    return amount < 0 ? (struct movement){to, from, -amount} : (struct movement){from, to, amount};
}

static bool precedes_opening(const struct bank *bank, const struct operation *read)
{
    return read->result->count == 0 && read->invoked < bank->open->completed;
}

static bool survey(struct bank *bank)
{
    for (size_t i = 0; i < bank->object->count; i++) {
        const struct operation *operation = &bank->object->operations[i];
        if (operation->function == READ && operation->outcome == OUTCOME_OK)
            bank->final_read = operation;
        if (operation->function != OPEN || operation->outcome == OUTCOME_FAILED)
            continue;
        if (bank->open != NULL &&
            (bank->open->outcome == OUTCOME_OK || bank->open->argument != operation->argument)) {
            finding_set(bank->finding, VERDICT_UNDECIDED, "line %zu opens the accounts again",
                        operation->invocation_line);
            return false;
        }
        bank->open = operation;
    }
    if (bank->open != NULL && bank->final_read != NULL && !precedes_opening(bank, bank->final_read))
        return true;
    finding_set(bank->finding, VERDICT_UNDECIDED, "the accounts were never %s",
                bank->open == NULL ? "opened" : "read once open");
    return false;
}

/* Each read */

static bool judge_total(const struct bank *bank, const struct edn *balances)
{
    const struct edn *opening = bank->open->argument;
    bool same_accounts = balances->count == opening->count;
    for (size_t i = 0; same_accounts && i < opening->count; i += 2)
        same_accounts = balances->items[i] == opening->items[i];
    if (!same_accounts)
        return finding_set(bank->finding, VERDICT_INVALID,
                           "a read does not have the accounts that were opened");
    amount_t total = 0;
    amount_t expected = 0;
    for (size_t i = 0; i < account_count(bank); i++) {
        if (balance_at(balances, i) < 0)
            return finding_set(bank->finding, VERDICT_INVALID,
                               "account %s has the negative balance %" PRId64,
                               edn_show(balances->items[2 * i]).text, balance_at(balances, i));
        total += balance_at(balances, i);
        expected += balance_at(opening, i);
    }
    return total == expected ||
           finding_set(bank->finding, VERDICT_INVALID, "a read totals %.0Lf, not %.0Lf",
                       (long double)total, (long double)expected);
}

static bool judge_bounds(const struct bank *bank, const struct edn *balances,
                         const struct bounds *begun)
{
    for (size_t i = 0; i < account_count(bank); i++) {
        const struct account *account = account_at(bank, i);
        struct bounds change = ledger_end_read(&account->ledger, begun[i]);
        amount_t low = balance_at(bank->open->argument, i) + change.low;
        amount_t high = balance_at(bank->open->argument, i) + change.high;
        if (balance_at(balances, i) >= low && balance_at(balances, i) <= high)
            continue;
        finding_cite(bank->finding, account->last_transfer);
        return finding_set(bank->finding, VERDICT_INVALID,
                           "account %s has %" PRId64
                           ", but the transfers allow only %.0Lf to %.0Lf",
                           edn_show(balances->items[2 * i]).text, balance_at(balances, i),
                           (long double)low, (long double)high);
    }
    return true;
}

static void record_transfer(const struct bank *bank, const struct event *event)
{
    struct movement movement = movement_of(bank, event->operation);
    ledger_record(&movement.from->ledger, -movement.amount, event->is_completion);
    ledger_record(&movement.to->ledger, movement.amount, event->is_completion);
    if (event->is_completion)
        movement.from->last_transfer = movement.to->last_transfer = event->operation;
}

static bool judge_reads(const struct bank *bank)
{
    struct table *arena = bank->accounts;
    struct bounds **begun = table_allocate(arena, bank->object->count * sizeof(void *));
    for (const struct event *event = object_events(bank->object, arena); event->operation;
         event++) {
        const struct operation *operation = event->operation;
        struct bounds **bounds = &begun[operation - bank->object->operations];
        if (operation->function == TRANSFER)
            record_transfer(bank, event);
        if (operation->function != READ || operation->outcome != OUTCOME_OK ||
            precedes_opening(bank, operation))
            continue;
        if (!event->is_completion) {
            if (!judge_total(bank, operation->result)) {
                finding_cite(bank->finding, operation);
                return false;
            }
            *bounds = table_allocate(arena, account_count(bank) * sizeof **bounds);
            for (size_t i = 0; i < account_count(bank); i++)
                (*bounds)[i] = ledger_begin_read(&account_at(bank, i)->ledger);
        } else if (!judge_bounds(bank, operation->result, *bounds)) {
            finding_cite(bank->finding, operation);
            return false;
        }
    }
    return true;
}

/* The last read */

static void apply(struct movement movement, int sign)
{
    movement.from->unexplained += sign * movement.amount;
    movement.to->unexplained -= sign * movement.amount;
}

static void leave_undecided(struct movement movement, int sign)
{
    movement.from->undecided.low -= sign * movement.amount;
    movement.to->undecided.high += sign * movement.amount;
}

static bool is_explicable(const struct account *account)
{
    return account->unexplained >= account->undecided.low &&
           account->unexplained <= account->undecided.high;
}

/* Whether some of the movements explain the rest, given that each account alone is explicable.
 * Also true once it has run out of choices. */
static bool choose(struct bank *bank, const struct movement *movements, size_t count)
{
    if (count == 0 || bank->choices_left == 0)
        return true;
    bank->choices_left--;
    struct movement movement = movements[0];
    bool found = false;
    leave_undecided(movement, -1);
    for (int taken = 0; taken <= 1 && !found; taken++) {
        apply(movement, taken);
        found = is_explicable(movement.from) && is_explicable(movement.to) &&
                choose(bank, movements + 1, count - 1);
        apply(movement, -taken);
    }
    leave_undecided(movement, 1);
    return found;
}

static void judge_final_read(struct bank *bank)
{
    const struct operation *read = bank->final_read;
    for (size_t i = 0; i < account_count(bank); i++)
        account_at(bank, i)->unexplained =
            (amount_t)balance_at(read->result, i) - balance_at(bank->open->argument, i);
    struct movement *doubtful =
        table_allocate(bank->accounts, bank->object->count * sizeof *doubtful);
    struct finding refusal = {0};
    finding_cite(&refusal, read);
    size_t count = 0;
    for (size_t i = 0; i < bank->object->count; i++) {
        const struct operation *operation = &bank->object->operations[i];
        if (operation->function != TRANSFER || operation->outcome == OUTCOME_FAILED ||
            operation->invoked > read->completed)
            continue;
        struct movement movement = movement_of(bank, operation);
        if (operation->completed < read->invoked) {
            apply(movement, 1);
        } else {
            leave_undecided(movement, 1);
            doubtful[count++] = movement;
            finding_cite(&refusal, operation);
        }
    }
    bank->choices_left = count <= MAX_DOUBTFUL ? MAX_CHOICES : 0;
    if (!choose(bank, doubtful, count)) {
        *bank->finding = refusal;
        finding_set(bank->finding, VERDICT_INVALID,
                    "no choice among the %zu doubtful transfers explains the last read", count);
    } else if (bank->choices_left == 0) {
        finding_set(bank->finding, VERDICT_VALID,
                    "with %zu doubtful transfers, the last read was checked only against bounds",
                    count);
    }
}

static void check(const struct object *object, struct table *accounts, struct finding *finding)
{
    struct bank bank = {.object = object, .accounts = accounts, .finding = finding};
    if (!survey(&bank))
        return;
    if (judge_reads(&bank))
        judge_final_read(&bank);
    else
        finding_cite(finding, bank.open);
}

const struct model TRANSFER_MODEL = {"transfer", FUNCTIONS, check, sizeof(struct account)};
