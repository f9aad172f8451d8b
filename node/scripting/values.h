/* Replies as Lua values, and Lua values as replies, by Redis's rules. */
#pragma once

#include <lua5.1/lua.h>

#include "node/commands/reply.h"

/* Takes one whole reply off the front of `replies`. */
void script_push_reply(lua_State *lua, struct slice *replies);

/* Pushes a table with one field, such as {err = text}. */
void script_push_tagged(lua_State *lua, const char *tag, struct slice text);

/* Replies with the value on top of the stack, and runs none of the script's code. Booleans are
 * RESP3's only if the script has chosen that version. */
void script_reply_with_value(lua_State *lua, enum resp_version chosen, struct reply *reply);
