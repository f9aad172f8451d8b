/* The globals that a script may use: those of Lua, cjson and bit that reach nothing outside the
 * arena and give the same on every replica. math.random is left to the host. */
#pragma once

#include <lua5.1/lua.h>

void library_open(lua_State *lua);

/* From then on, it is an error to read or create a global that does not exist. */
void library_seal(lua_State *lua);
