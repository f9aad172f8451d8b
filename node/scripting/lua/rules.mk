# The interpreter is the system's static Lua, cjson and bit, linked into one object in which each
# call that probes.c or exact_math.c intercepts goes there instead. The rest of rankd is not
# affected, and the io, os, debug and package libraries are not even linked.

LUA_PACKAGES := 'lua5.1 = 5.1.5' lua5.1-cjson lua5.1-bitop
LUA_INTERCEPTORS := $(call objects,node/scripting/lua/probes.c node/scripting/lua/exact_math.c)
LUA_ENTRIES := lua_newstate $(addprefix luaopen_,base string table math cjson bit)

$(BUILD)/libnode.a: $(BUILD)/node/scripting/lua/interpreter.o
$(BUILD)/node/scripting/lua/interpreter.o: $(LUA_INTERCEPTORS)
	$(CC) -r -nostdlib -o $@ $(addprefix -u ,$(LUA_ENTRIES)) \
		$$(nm $^ | sed -n 's/.* T __wrap_/-Wl,--wrap=/p') \
		-l:liblua5.1-cjson.a -l:liblua5.1-bitop.a -l:liblua5.1.a
