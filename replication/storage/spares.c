/* A chore works on a file that nothing else knows of, which is why it
 * may run beside the store's other calls. */
#include "replication/storage/spares.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/memory.h"
#include "replication/storage/file_stream.h"

struct store_chore {
    enum {
        CHORE_MAKE_SPARE,
        CHORE_REMOVE,
    } kind;
    struct spares *spares; /* the run reads only its disk and size, which never change */
    struct file_name name;
    bool made;
};

static void push(struct buffer *names, struct file_name name)
{
    buffer_append(names, &name, sizeof name);
}

static struct file_name pop(struct buffer *names)
{
    struct file_name name;
    names->size -= sizeof name;
    memcpy(&name, names->data + names->size, sizeof name);
    return name;
}

bool spares_take(struct spares *spares, uint64_t size, struct file_name *name)
{
    spares->demand++;
    spares->stalled = false;
    if (spares->ready.size == 0 || size > spares->segment_size)
        return false;
    *name = pop(&spares->ready);
    return true;
}

void spares_retire(struct spares *spares, struct file_name name, uint64_t size)
{
    push(size == spares->segment_size ? &spares->ready : &spares->garbage, name);
}

static void keep_at_most(struct spares *spares, size_t count)
{
    while (spares->ready.size / sizeof(struct file_name) > count)
        push(&spares->garbage, pop(&spares->ready));
}

void spares_trim(struct spares *spares)
{
    keep_at_most(spares, MAX(spares->demand, 1));
    spares->demand = 0;
}

void spares_add_garbage(struct spares *spares, struct file_name name)
{
    push(&spares->garbage, name);
}

struct store_chore *spares_next_chore(struct spares *spares)
{
    keep_at_most(spares, spares->max_ready);
    bool needs_spare = spares->ready.size == 0 && spares->max_ready > 0 && !spares->stalled;
    if (!needs_spare && spares->garbage.size == 0)
        return NULL;
    struct store_chore *chore = must_malloc(sizeof *chore);
    *chore = (struct store_chore){.spares = spares};
    /* Garbage goes first: a log that always needs another spare must not keep it waiting. */
    if (spares->garbage.size > 0) {
        chore->kind = CHORE_REMOVE;
        chore->name = pop(&spares->garbage);
    } else {
        chore->kind = CHORE_MAKE_SPARE;
        chore->name = spare_file_name(++spares->next_number);
    }
    return chore;
}

void store_chore_run(struct store_chore *chore)
{
    struct error ignored; /* if the trouble lasts, the append that needs the segment reports it */
    if (chore->kind == CHORE_MAKE_SPARE)
        chore->made = spare_create(chore->spares->disk, chore->name.text,
                                   chore->spares->segment_size, &ignored);
    else
        file_discard(chore->spares->disk, chore->name.text);
}

void store_chore_finish(struct store_chore *chore)
{
    struct spares *spares = chore->spares;
    if (chore->made)
        push(&spares->ready, chore->name);
    spares->stalled = chore->kind == CHORE_MAKE_SPARE && !chore->made;
    free(chore);
}

void spares_release(struct spares *spares)
{
    buffer_release(&spares->ready);
    buffer_release(&spares->garbage);
}

bool spare_create(struct disk *disk, const char *name, uint64_t size, struct error *error)
{
    static const char zeros[64 << 10];
    struct file_writer writer;
    file_writer_start(&writer, disk, name);
    while (writer.ok && writer.offset < size)
        file_writer_add(&writer, (struct slice){zeros, MIN(sizeof zeros, size - writer.offset)});
    return file_writer_finish(&writer, error);
}
