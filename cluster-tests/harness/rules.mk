# make preload   build the library with which tests slow a node's calls and move its clocks.
#                It is never sanitized.

export PRELOAD_LIBRARY := $(abspath $(PLAIN_BUILD)/preload.so)

.PHONY: preload
preload programs cluster-tests threaded-cluster: $(PRELOAD_LIBRARY)

$(PRELOAD_LIBRARY): cluster-tests/harness/preload.c
	@mkdir -p $(@D)
	$(CC) $(C_DIALECT) -D_GNU_SOURCE $(WARNINGS) -O2 -shared -fPIC -o $@ $< -ldl
