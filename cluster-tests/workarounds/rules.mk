# make workarounds             take out each workaround of docs/libraft.md, and see its test fail
# make workarounds ONLY=name   only those whose function has that in its name

TRIAL := $(BUILD)/workarounds

.PHONY: workarounds
workarounds:
	+$(PYTHON) cluster-tests/workarounds/take_out.py $(TRIAL) $(ONLY)

# take_out.py puts edited copies of sources in TRIAL. They come before the archives, so they win.
$(TRIAL)/%_test: cluster-tests/workarounds/one_test.c $(wildcard $(TRIAL)/*.c) \
		$(BUILD)/replication/tests/%_test.o $(BUILD)/libreplication-tests.a $(replication_LIBS)
	$(LINK) $(C_DIALECT) $(INCLUDES) -w -lcmocka
