# build/rankd-check, the history checker, and the programs that test it.

CHECKER := $(BUILD)/cluster-tests/checker
CHECKER_LIBS := $(BUILD)/libchecker.a $(proto_LIBS)
CHECKER_TEST_LIBS := $(BUILD)/libchecker-tests.a $(CHECKER_LIBS)

all: $(BUILD)/rankd-check
$(BUILD)/rankd-check: $(CHECKER)/main.o $(CHECKER_LIBS)
	$(LINK)

$(BUILD)/libchecker.a: $(call objects,$(call sources,cluster-tests/checker))
$(BUILD)/libchecker-tests.a: $(call objects,$(call test_support,cluster-tests/checker))
$(CHECKER)/tests/%_test: $(CHECKER)/tests/%_test.o $(CHECKER_TEST_LIBS)
	$(LINK) -lcmocka
$(CHECKER)/tests/%_bench: $(CHECKER)/tests/%_bench.o $(CHECKER_TEST_LIBS)
	$(LINK)
$(CHECKER)/tests/%_fuzz: $(CHECKER)/tests/%_fuzz.o $(CHECKER_TEST_LIBS)
	$(LINK) -fsanitize=fuzzer
