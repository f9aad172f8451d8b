/* A mailbox is a sorted set in the internal database, named by its node's id. A member is the
 * round, the number of the attempt, an offset in its reply, and the piece of the reply that starts
 * there. Scores keep the pieces in order. */
#include "node/commands/waiter_mail.h"

#include <sys/param.h>

#include "node/commands/families.h"
#include "node/commands/proposal.h"
#include "node/keyspace/sorted_set.h"

#define MAILBOX_PREFIX "mailbox:"

/* Places in argv. Each attempt is its protocol version and then its call. */
enum {
    MAILBOX = 1,
    ROUND = 2,
    FIRST_ATTEMPT = 3,
};

enum {
    /* A reply may be of any size, but a member must fit in a snapshot's record. */
    PIECE_BYTES = 1 << 20
};

static struct database *mailboxes(const struct instance *instance)
{
    return &instance->keyspace->databases[INTERNAL_DATABASE];
}

static struct buffer own_mailbox_name(const struct instance *instance)
{
    struct buffer name = {0};
    buffer_printf(&name, MAILBOX_PREFIX);
    pack_word(&name, applier_status(instance->applier)->node_id);
    return name;
}

static bool open_attempt(const struct call *round, size_t at, struct nested_call *attempt,
                         enum resp_version *version, struct error *error)
{
    struct unpacker in = unpacker_of(round->argv[at]);
    *version = unpack_varint(&in) == RESP3 ? RESP3 : RESP2;
    return nested_call_open(attempt, round->instance, unpack_raw(&in, in.left), COMMAND_BLOCKS,
                            error);
}

static bool parse_round(struct call *call, struct error *error)
{
    for (size_t at = FIRST_ATTEMPT; at < call->argc; at++) {
        struct nested_call attempt;
        enum resp_version version;
        if (!open_attempt(call, at, &attempt, &version, error))
            return false;
        nested_call_close(&attempt);
    }
    return true;
}

static bool is_null(struct slice reply)
{
    return slice_equal(reply, slice_of("*-1\r\n")) || slice_equal(reply, slice_of("_\r\n"));
}

static void post(const struct call *round, struct key *mailbox, size_t attempt, struct slice reply)
{
    struct buffer letter = {0};
    for (size_t offset = 0; offset < reply.size; offset += PIECE_BYTES) {
        letter.size = 0;
        pack_bytes(&letter, round->argv[ROUND]);
        pack_varint(&letter, attempt);
        pack_varint(&letter, offset);
        buffer_append(&letter, reply.data + offset, MIN(reply.size - offset, PIECE_BYTES));
        sorted_set_upsert(mailboxes(round->instance), mailbox, buffer_slice(&letter),
                          (double)zset_size(&mailbox->zset), 0);
    }
    buffer_release(&letter);
}

static void run_round(struct call *call)
{
    struct database *database = mailboxes(call->instance);
    struct key *mailbox = database_find(database, call->argv[MAILBOX]);
    if (mailbox != NULL)
        database_remove(database, mailbox);
    mailbox = database_add(database, call->argv[MAILBOX], KEY_SORTED_SET);

    struct buffer answer = {0};
    for (size_t at = FIRST_ATTEMPT; at < call->argc; at++) {
        struct nested_call attempt;
        struct reply reply = {.out = &answer, .limit = SIZE_MAX};
        struct error error;
        if (!open_attempt(call, at, &attempt, &reply.version, &error))
            continue;
        answer.size = 0;
        nested_call_run(&attempt, &reply);
        nested_call_close(&attempt);
        if (!is_null(buffer_slice(&answer)))
            post(call, mailbox, at - FIRST_ATTEMPT, buffer_slice(&answer));
    }
    buffer_release(&answer);
    sorted_set_drop_if_empty(database, mailbox);
}

const struct command waiter_commands[] = {
    {
        .name = "serve-waiters",
        .arity = -FIRST_ATTEMPT,
        .flags = COMMAND_WRITE | COMMAND_INTERNAL,
        .code = WAITER_CODES + 0,
        .parse = parse_round,
        .run = run_round,
    },
    {0},
};

void waiter_mail_propose(struct instance *instance, uint64_t round, const struct attempt *attempts,
                         size_t count, struct buffer *proposal)
{
    struct buffer name = own_mailbox_name(instance);
    struct buffer encoded = {0};
    call_encode_head(&waiter_commands[0], 0, FIRST_ATTEMPT + count, &encoded);
    pack_bytes(&encoded, buffer_slice(&name));
    pack_bytes(&encoded, (struct slice){(const char *)&round, sizeof round});
    for (size_t i = 0; i < count; i++) {
        pack_varint(&encoded, 1 + attempts[i].encoded_call.size);
        pack_varint(&encoded, attempts[i].version);
        buffer_append(&encoded, attempts[i].encoded_call.data, attempts[i].encoded_call.size);
    }
    proposal_add(proposal, buffer_slice(&encoded));
    buffer_release(&encoded);
    buffer_release(&name);
}

size_t waiter_mail_read(struct instance *instance, uint64_t round, mail_reader *read,
                        void *argument)
{
    struct buffer name = own_mailbox_name(instance);
    const struct key *mailbox = database_find(mailboxes(instance), buffer_slice(&name));
    buffer_release(&name);
    if (mailbox == NULL)
        return 0;

    struct zset_interval all = {0, zset_size(&mailbox->zset)};
    struct zset_cursor cursor = zset_walk(&mailbox->zset, all, false);
    for (struct zset_entry letter; zset_next(&cursor, &letter);) {
        struct unpacker in = unpacker_of((struct slice){letter.member, letter.size});
        if (!slice_equal(unpack_bytes(&in), (struct slice){(const char *)&round, sizeof round}))
            break;
        size_t attempt = unpack_varint(&in);
        unpack_varint(&in); /* the offset only tells equal pieces apart */
        read(argument, attempt, unpack_raw(&in, in.left));
    }
    return zset_memory(&mailbox->zset);
}

static void note_if_mailbox(void *mailbox_list, const struct key *key)
{
    struct slice name = key_name(key);
    name.size = MIN(name.size, strlen(MAILBOX_PREFIX));
    if (slice_equal(name, slice_of(MAILBOX_PREFIX)))
        buffer_append(mailbox_list, &key, sizeof(struct key *));
}

void waiter_mail_discard_all(struct keyspace *keyspace)
{
    struct database *database = &keyspace->databases[INTERNAL_DATABASE];
    struct buffer found = {0};
    database_scan(database, 0, SIZE_MAX, note_if_mailbox, &found);
    for (size_t i = 0; i < found.size / sizeof(struct key *); i++)
        database_remove(database, ((struct key **)found.data)[i]);
    buffer_release(&found);
}
