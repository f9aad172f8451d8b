#include "node/scripting/cache.h"

#include <stdlib.h>

#include "node/commands/command.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_CACHE_BYTES = 32 << 20
};

/* ---- What the text of a script says about it ---- */

static bool skip_prefix(struct slice *text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0)
        return false;
    *text = (struct slice){text->data + size, text->size - size};
    return true;
}

static bool is_among(char byte, const char *bytes)
{
    return byte != '\0' && strchr(bytes, byte) != NULL;
}

/* Takes the first word off the text, and the separators after it. */
static struct slice take_word(struct slice *text, const char *separators)
{
    struct slice word = {text->data, 0};
    while (word.size < text->size && !is_among(text->data[word.size], separators))
        word.size++;
    size_t taken = word.size;
    while (taken < text->size && is_among(text->data[taken], separators))
        taken++;
    *text = (struct slice){text->data + taken, text->size - taken};
    return word;
}

static bool read_flag(struct script *script, struct slice flag, struct error *error)
{
    static const char *const known[] = {"no-writes", "allow-oom", "allow-stale", "no-cluster",
                                        "allow-cross-slot-keys"};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (slice_equal(flag, slice_of(known[i]))) {
            script->no_writes |= i == 0;
            script->allows_oom |= i == 1;
            return true;
        }
    }
    return error_set(error, 0, "ERR Unexpected flag in script shebang: %.*s", quoted_size(flag),
                     flag.data);
}

/* Takes a line such as "#!lua flags=no-writes" off the source, but for its end, which keeps the
 * numbers of the other lines. */
static bool read_shebang(struct script *script, struct slice *source, struct error *error)
{
    static const char spaces[] = " \t\r";
    skip_prefix(source, BYTE_ORDER_MARK);
    if (!skip_prefix(source, "#!"))
        return true;
    const char *end = memchr(source->data, '\n', source->size);
    if (end == NULL)
        return error_set(error, 0, "ERR Invalid script shebang");
    struct slice line = {source->data, (size_t)(end - source->data)};
    *source = (struct slice){end, source->size - line.size};
    script->has_flags = true;

    struct slice engine = take_word(&line, spaces);
    if (!slice_equal(engine, slice_of("lua")))
        return error_set(error, 0, "ERR Unexpected engine in script shebang: #!%.*s",
                         quoted_size(engine), engine.data);
    while (line.size > 0) {
        struct slice option = take_word(&line, spaces);
        if (!skip_prefix(&option, "flags="))
            return error_set(error, 0, "ERR Unknown lua shebang option: %.*s", quoted_size(option),
                             option.data);
        while (option.size > 0) {
            if (!read_flag(script, take_word(&option, ","), error))
                return false;
        }
    }
    return true;
}

/* ---- The cache ---- */

void script_cache_init(struct script_cache *cache, uint64_t seed)
{
    *cache = (struct script_cache){.scripts = {.seed = seed}};
    TAILQ_INIT(&cache->by_use);
}

static void shrink_to(struct script_cache *cache, size_t bytes)
{
    for (struct script *next, *script = TAILQ_FIRST(&cache->by_use);
         script != NULL && cache->bytes > bytes; script = next) {
        next = TAILQ_NEXT(script, in_cache);
        TAILQ_REMOVE(&cache->by_use, script, in_cache);
        table_remove(&cache->scripts, &script->entry);
        cache->bytes -= script->image.bytes.size;
        buffer_release(&script->image.bytes);
        free(script);
    }
}

void script_cache_clear(struct script_cache *cache)
{
    shrink_to(cache, 0);
}

struct script *script_cache_find(struct script_cache *cache, const struct script_name *name)
{
    struct slice text = script_name_text(name);
    struct table_entry *entry =
        table_find(&cache->scripts, text, table_hash(&cache->scripts, text));
    if (entry == NULL)
        return NULL;
    struct script *script = CONTAINER_OF(entry, struct script, entry);
    TAILQ_REMOVE(&cache->by_use, script, in_cache);
    TAILQ_INSERT_TAIL(&cache->by_use, script, in_cache);
    return script;
}

struct script *script_cache_compile(struct script_cache *cache, struct sandbox *sandbox,
                                    const struct script_name *name, struct slice source,
                                    uint64_t *steps, struct error *error)
{
    struct script compiled = {0};
    *steps = source.size;
    if (!read_shebang(&compiled, &source, error))
        return NULL;
    bool is_valid = sandbox_compile(sandbox, source, &compiled.image, error);
    *steps = compiled.image.steps;
    if (!is_valid) {
        error_wrap(error, "ERR Error compiling script (new function)");
        return NULL;
    }

    shrink_to(cache, MAX_CACHE_BYTES);
    struct script *script = must_malloc(sizeof *script + SCRIPT_NAME_SIZE);
    *script = compiled;
    table_entry_init(&script->entry, (struct slice){name->digits, SCRIPT_NAME_SIZE});
    table_insert(&cache->scripts, &script->entry);
    TAILQ_INSERT_TAIL(&cache->by_use, script, in_cache);
    cache->bytes += script->image.bytes.size;
    return script;
}
