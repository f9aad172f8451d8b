/* What Lua keeps private, and the sandbox has to see: the fronts of a few structs, and a few
 * functions. They are those of 5.1.5, which is the last release of Lua 5.1. */
#pragma once

#include <lua5.1/lua.h>
#include <stdint.h>

/* Starts the definition of a function that the interpreter calls in place of `symbol`. */
#define INTERCEPT(symbol, head)                                                                    \
    head __asm__("__wrap_" #symbol);                                                               \
    head

struct vm_value {
    lua_Number payload;
    int type;
};

struct vm_node {
    struct vm_value value;
    struct vm_value key;
    const struct vm_node *next; /* in its chain */
};

struct vm_table {
    const void *next_object;
    uint8_t type, marks, flags;
    uint8_t node_bits;
    const struct vm_table *metatable;
    const struct vm_value *array;
    const struct vm_node *nodes;
    const void *last_free, *gray_list;
    int array_size;
};

struct vm_string {
    const struct vm_string *next; /* in its bucket */
    uint8_t type, marks, keyword;
    unsigned hash;
    size_t size;
};

struct vm_strings {
    const struct vm_string *const *buckets;
    uint32_t count;
    int bucket_count;
};

struct vm_c_closure {
    const void *next_object;
    uint8_t type, marks, is_c, upvalue_count;
    const void *gray_list, *environment;
    lua_CFunction function;
};

struct vm_thread {
    const void *next_object;
    uint8_t type, marks, status;
    const struct vm_value *top, *base;
    const struct vm_strings *strings; /* the front of the global state */
};

struct vm_token {
    int kind;
    lua_Number payload;
};

struct vm_lexer {
    int byte, line, last_line;
    struct vm_token token, next_token;
    const void *function;
    const lua_State *lua;
};

/* clang-format off */
struct vm_string *vm_intern(lua_State *, const char *, size_t) __asm__("luaS_newlstr");
struct vm_value *vm_get(struct vm_table *, const struct vm_value *) __asm__("luaH_get");
struct vm_value *vm_get_integer(struct vm_table *, int) __asm__("luaH_getnum");
struct vm_value *vm_get_string(struct vm_table *, struct vm_string *) __asm__("luaH_getstr");
struct vm_value *vm_set(lua_State *, struct vm_table *, const struct vm_value *) __asm__("luaH_set");
struct vm_value *vm_set_integer(lua_State *, struct vm_table *, int) __asm__("luaH_setnum");
struct vm_value *vm_set_string(lua_State *, struct vm_table *, struct vm_string *) __asm__("luaH_setstr");
int vm_equal(const struct vm_value *, const struct vm_value *) __asm__("luaO_rawequalObj");
int vm_next(lua_State *, struct vm_table *, struct vm_value *) __asm__("luaH_next");
int vm_length(struct vm_table *) __asm__("luaH_getn");
int vm_enter(lua_State *, struct vm_value *, int) __asm__("luaD_precall");
int vm_leave(lua_State *, struct vm_value *) __asm__("luaD_poscall");
void *vm_capture(lua_State *, struct vm_value *) __asm__("luaF_findupval");
void vm_read_token(struct vm_lexer *) __asm__("luaX_next");
int vm_read_number(const char *, lua_Number *) __asm__("luaO_str2d");
const char *vm_push_message(lua_State *, const char *, va_list) __asm__("luaO_pushvfstring");
double json_read_number(const char *, char **) __asm__("fpconv_strtod");
int json_print_number(char *, double, int) __asm__("fpconv_g_fmt");
/* clang-format on */

/* Since glibc 2.38, <stdlib.h> gives C23's, which also takes a prefix of "0b". */
unsigned long c17_strtoul(const char *, char **, int) __asm__("strtoul");
