/* Counting instructions does not bound a script. One of them can compare megabytes, walk a chain of
 * a million colliding keys, or pass a million arguments, and one library call can do so in a loop.
 *
 * So the linker sends the calls between Lua's own files that do such work through here (see
 * rules.mk). Each probe charges for what its call does and changes nothing else. Some charge after
 * the fact, which overshoots the budget by one call at most. */
#include <lua5.1/lauxlib.h>
#include <stdio.h>
#include <sys/param.h>

#include "node/scripting/lua/internals.h"
#include "node/scripting/lua/meter.h"

enum {
    LINKS_PER_STEP = 16, /* so that the chains which chance makes cost nothing */
    VALUES_PER_STEP = 4,
    BYTES_COMPARED = 128,
    SMALL_TABLE_SLOTS = 16,
    NUMBER_STEPS = 20, /* to read or print one */
    SCOPE_STEPS = 8,   /* to look for a name among the locals of one function */
};

static const struct vm_thread *thread_of(const lua_State *lua)
{
    return (const void *)lua;
}

/* ---- Strings ---- */

/* Lua's hash has no seed, and skips most bytes of a long string. */
INTERCEPT(luaS_newlstr,
          struct vm_string *probe_intern(lua_State *lua, const char *text, size_t size))
{
    struct vm_string *string = vm_intern(lua, text, size);
    const struct vm_strings *strings = thread_of(lua)->strings;
    uint64_t steps = 2 + size / BYTES_COPIED;
    for (const struct vm_string *other =
             strings->buckets[string->hash & (strings->bucket_count - 1)];
         other != NULL; other = other->next)
        steps += 1 + (other->size == size ? size / BYTES_COMPARED : 0);
    meter_charge(steps);
    return string;
}

/* By bytes, whatever the locale. */
INTERCEPT(strcoll, int probe_compare(const char *left, const char *right))
{
    size_t same = 0;
    while (left[same] == right[same] && left[same] != '\0')
        same++;
    meter_charge(1 + same / BYTES_EXAMINED);
    return (uint8_t)left[same] - (uint8_t)right[same];
}

/* The collector searches the __mode of each weak table. */
INTERCEPT(strchr, char *probe_search(const char *text, int byte))
{
    meter_charge(strlen(text) / BYTES_COPIED);
    return strchr(text, byte);
}

INTERCEPT(luaO_pushvfstring,
          const char *probe_message(lua_State *lua, const char *format, va_list arguments))
{
    meter_charge(running_meter->message_steps);
    return vm_push_message(lua, format, arguments);
}

/* ---- Numbers ---- */

INTERCEPT(luaO_str2d, int probe_read_number(const char *text, lua_Number *number))
{
    meter_charge(NUMBER_STEPS + strlen(text));
    return vm_read_number(text, number);
}

INTERCEPT(strtoul, unsigned long probe_read_integer(const char *text, char **end, int base))
{
    meter_charge(strlen(text));
    return c17_strtoul(text, end, base);
}

INTERCEPT(__sprintf_chk,
          __attribute__((format(printf, 4, 5))) int probe_print(char *out, int level, size_t room,
                                                                const char *format, ...))
{
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(out, MIN(room, INT_MAX), format, arguments);
    va_end(arguments);
    meter_charge(NUMBER_STEPS + 4 * (uint64_t)MAX(size, 0));
    return size;
}

INTERCEPT(fpconv_strtod, double probe_json_digits(const char *text, char **end))
{
    double number = json_read_number(text, end);
    meter_charge(NUMBER_STEPS + (uint64_t)(*end - text));
    return number;
}

INTERCEPT(fpconv_g_fmt, int probe_json_number(char *out, double number, int digits))
{
    meter_charge(3 * NUMBER_STEPS);
    return json_print_number(out, number, digits);
}

/* ---- Tables ----
 *
 * Reading a key is too common to probe. Instead, writes look for long chains, and from then on
 * every instruction is priced as if it walked the longest. */

static size_t node_count(const struct vm_table *table)
{
    return (size_t)1 << table->node_bits;
}

static size_t slot_count(const struct vm_table *table)
{
    return (size_t)table->array_size + node_count(table);
}

/* Returns NULL if the slot is not in the table's hashed part. */
static const struct vm_node *node_of(const struct vm_table *table, const struct vm_value *slot)
{
    uintptr_t offset = (uintptr_t)slot - (uintptr_t)table->nodes;
    return offset < node_count(table) * sizeof *table->nodes ? (const void *)slot : NULL;
}

static void measure_chain(const struct vm_node *node)
{
    uint64_t links = 0;
    for (; node != NULL; node = node->next)
        links++;
    meter_charge(links);
    running_meter->lookup_steps = MAX(running_meter->lookup_steps, 1 + links / LINKS_PER_STEP);
}

/* A new key is the first or second of its chain. New nodes mean that all keys were counted and
 * placed again. */
static struct vm_value *after_write(const struct vm_table *table, const struct vm_node *old_nodes,
                                    struct vm_value *slot)
{
    meter_charge_lookups(1);
    if (table->nodes == old_nodes) {
        measure_chain(node_of(table, slot));
        return slot;
    }
    meter_charge((uint64_t)table->array_size / VALUES_PER_STEP);
    for (size_t i = 0; i < node_count(table); i++)
        measure_chain(&table->nodes[i]);
    return slot;
}

INTERCEPT(luaH_set, struct vm_value *probe_set(lua_State *lua, struct vm_table *table,
                                               const struct vm_value *key))
{
    const struct vm_node *nodes = table->nodes;
    return after_write(table, nodes, vm_set(lua, table, key));
}

INTERCEPT(luaH_setnum,
          struct vm_value *probe_set_integer(lua_State *lua, struct vm_table *table, int key))
{
    const struct vm_node *nodes = table->nodes;
    return after_write(table, nodes, vm_set_integer(lua, table, key));
}

INTERCEPT(luaH_setstr, struct vm_value *probe_set_string(lua_State *lua, struct vm_table *table,
                                                         struct vm_string *key))
{
    const struct vm_node *nodes = table->nodes;
    return after_write(table, nodes, vm_set_string(lua, table, key));
}

/* Keys that were spread out can all collide when their table grows, within one write. Whole numbers
 * and strings are not compared here, but too few of those can. */
INTERCEPT(luaO_rawequalObj,
          int probe_equal(const struct vm_value *left, const struct vm_value *right))
{
    meter_charge(1);
    return vm_equal(left, right);
}

/* Every loop of the table library comes through here. */
INTERCEPT(luaH_getnum, struct vm_value *probe_get_integer(struct vm_table *table, int key))
{
    meter_charge_lookups(1);
    return vm_get_integer(table, key);
}

/* And every link of a chain of metatables. */
INTERCEPT(luaH_getstr,
          struct vm_value *probe_get_string(struct vm_table *table, struct vm_string *key))
{
    meter_charge_lookups(2);
    return vm_get_string(table, key);
}

/* Where a traversal has got to, or 0 if the key is absent. */
static size_t place_of(struct vm_table *table, const struct vm_value *key)
{
    const struct vm_value *slot = vm_get(table, key);
    const struct vm_node *node = node_of(table, slot);
    if (node != NULL)
        return (size_t)table->array_size + (size_t)(node - table->nodes);
    size_t index = ((uintptr_t)slot - (uintptr_t)table->array) / sizeof *slot;
    return index < (size_t)table->array_size ? index : 0;
}

/* A table keeps its size when it is emptied, and `next` passes over the gaps. */
INTERCEPT(luaH_next, int probe_next(lua_State *lua, struct vm_table *table, struct vm_value *key))
{
    meter_charge_lookups(4);
    if (slot_count(table) <= SMALL_TABLE_SLOTS)
        return vm_next(lua, table, key);
    size_t from = place_of(table, key);
    int found = vm_next(lua, table, key);
    size_t to = found ? place_of(table, key) : slot_count(table);
    meter_charge((MAX(to, from) - from) / VALUES_PER_STEP);
    return found;
}

/* Lua doubles an index until it finds a gap. If that would overflow, it counts from 1 instead. */
INTERCEPT(luaH_getn, int probe_length(struct vm_table *table))
{
    int length = vm_length(table);
    unsigned first_index = (unsigned)table->array_size + 1;
    int last_index = (int)(first_index << (__builtin_clz(first_index) - 1));
    if (vm_get_integer(table, last_index)->type != LUA_TNIL)
        meter_charge_lookups((uint64_t)length + 64);
    else
        meter_charge_lookups(length > table->array_size ? 16 : 2);
    return length;
}

/* ---- Calls ---- */

INTERCEPT(luaD_precall, int probe_enter(lua_State *lua, struct vm_value *function, int results))
{
    meter_charge(4 + (uint64_t)(thread_of(lua)->top - function) / VALUES_PER_STEP);
    return vm_enter(lua, function, results);
}

INTERCEPT(luaD_poscall, int probe_leave(lua_State *lua, struct vm_value *results))
{
    meter_charge((uint64_t)MAX(thread_of(lua)->top - results, 0) / VALUES_PER_STEP);
    return vm_leave(lua, results);
}

/* For each local that it captures, a new closure passes over the captured ones above it. */
INTERCEPT(luaF_findupval, void *probe_capture(lua_State *lua, struct vm_value *local))
{
    meter_charge(1 + (uint64_t)MAX(thread_of(lua)->top - local, 0) / VALUES_PER_STEP);
    return vm_capture(lua, local);
}

/* error() can blame any level. */
INTERCEPT(lua_getstack, int probe_level(lua_State *lua, int level, lua_Debug *frame))
{
    meter_charge((uint64_t)MAX(MIN(level, LUAI_MAXCALLS), 0));
    return lua_getstack(lua, level, frame);
}

/* A library function asks for room before it gives many results. */
INTERCEPT(lua_checkstack, int probe_room(lua_State *lua, int count))
{
    meter_charge((uint64_t)MAX(MIN(count, LUAI_MAXCSTACK), 0));
    return lua_checkstack(lua, count);
}

/* ---- The compiler ---- */

/* A name is looked for in every function around it, and each of those has two values on the stack.
 */
INTERCEPT(luaX_next, void probe_token(struct vm_lexer *lexer))
{
    const struct vm_thread *thread = thread_of(lexer->lua);
    meter_charge((uint64_t)(thread->top - thread->base) / 2 * SCOPE_STEPS);
    vm_read_token(lexer);
}

/* ---- cjson's buffers, which must be in the arena too. Each follows its size. ---- */

INTERCEPT(realloc, void *probe_realloc(void *block, size_t size))
{
    size_t *head = block != NULL ? (size_t *)block - 1 : NULL;
    head = meter_allocate(NULL, head, head != NULL ? *head : 0, sizeof *head + size);
    meter_charge(size / (2 * BYTES_EXAMINED));
    *head = sizeof *head + size;
    return head + 1;
}

INTERCEPT(malloc, void *probe_malloc(size_t size))
{
    return probe_realloc(NULL, size);
}

INTERCEPT(free, void probe_free(void *block))
{
    if (block != NULL)
        meter_allocate(NULL, (size_t *)block - 1, ((size_t *)block)[-1], 0);
}
