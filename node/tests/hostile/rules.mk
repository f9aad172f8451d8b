# make hostile-test   check real memory and work against the meter, for SEEDS seeds from SEED on
#
# The replicated part is built once more, with a hook in each basic block. These objects come before
# the archives, so the linker takes them. The sanitizers have their own malloc, so they skip it.

HOSTILE := $(BUILD)/node/tests/hostile
HOSTILE_COUNTED := $(filter-out node/scripting/lua/%,\
	$(call sources,zset proto/resp/writer.c proto/resp/number.c node/keyspace node/commands node/scripting node/machine))
HOSTILE_WRAPPED := memcpy memmove memset memcmp XXH3_64bits XXH3_64bits_withSeed \
	call_run_read keyspace_keep_up memory_claim_idle slabs_take slabs_give

$(HOSTILE)/counted/%.o: %.c | prerequisites $(SCHEMAS)
	@mkdir -p $(@D)
	$(CC) $(C_DIALECT) $(COMPILE) -O1 -g0 -fno-lto -U_FORTIFY_SOURCE -fsanitize-coverage=trace-pc -c -o $@ $<

$(HOSTILE)/meter_test: $(call objects,$(wildcard node/tests/hostile/*.c)) \
		$(HOSTILE_COUNTED:%.c=$(HOSTILE)/counted/%.o) $(BUILD)/libnode-tests.a $(node_LIBS)
	$(LINK) -lcmocka $(HOSTILE_WRAPPED:%=-Wl,--wrap=%)

.PHONY: hostile-test
hostile-test: $(HOSTILE)/meter_test
	echo $<
	$< $(or $(SEED),1) $(or $(SEEDS),2)

ifndef SANITIZE
unit-tests: hostile-test
endif
