# The interpreter is the system's static Lua, cjson and bit, linked into one object in which each
# call that probes.c or exact_math.c intercepts goes there instead. The rest of rankd is not
# affected, and the io, os, debug and package libraries are not even linked.

LUA_PACKAGES := 'lua5.1 = 5.1.5' lua5.1-cjson lua5.1-bitop
LUA_BUILD := $(BUILD)/node/scripting/lua
LUA_INTERCEPTORS := $(LUA_BUILD)/probes.o $(LUA_BUILD)/exact_math.o
LUA_WRAPPED = $(shell nm $(LUA_INTERCEPTORS) | sed -n 's/.* T __wrap_//p')
LUA_ENTRIES := lua_newstate $(addprefix luaopen_,base string table math cjson bit)

# The linker says nothing of a --wrap that matches no call, as when a compiler has inlined or
# renamed it. That work would then go uncharged.
$(BUILD)/libnode.a: $(LUA_BUILD)/interpreter.o
$(LUA_BUILD)/interpreter.o: $(LUA_INTERCEPTORS)
	$(CC) -r -nostdlib -o $@ $(addprefix -u ,$(LUA_ENTRIES)) $(LUA_WRAPPED:%=-Wl,--wrap=%) \
		-l:liblua5.1-cjson.a -l:liblua5.1-bitop.a -l:liblua5.1.a
	unmatched=$$(printf '%s\n' $(LUA_WRAPPED) | grep -vxF "$$(nm -u $@ | sed -n 's/.* __wrap_//p')"); \
	[ -z "$$unmatched" ] || { echo "--wrap matches no call in this build of Lua:" $$unmatched \
		"(build with Debian's Lua; see docs/scripts.md)" >&2; exit 1; }

# No rankd is linked until the sandbox has shown the format's fingerprint.
$(BUILD)/rankd: | $(LUA_BUILD)/fingerprint-check
$(LUA_BUILD)/fingerprint-check: $(call objects,$(wildcard node/scripting/lua/*.c)) \
		$(LUA_BUILD)/interpreter.o $(proto_LIBS)
	$(LINK)
	$@
