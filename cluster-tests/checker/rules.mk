# build/rankd-check, the history checker. `make checker-tests` runs its unit tests.

CHECKER := cluster-tests/checker
checker_programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $(CHECKER)/tests/*_$(1).c))
CHECKER_LIBS := $(BUILD)/libchecker.a $(proto_LIBS)
CHECKER_TEST_RUNS := $(addsuffix .run,$(call checker_programs,test))

all: $(BUILD)/rankd-check
$(BUILD)/rankd-check: $(BUILD)/$(CHECKER)/main.o $(CHECKER_LIBS)
	$(LINK)
$(BUILD)/libchecker.a: $(call objects,$(filter-out %/main.c,$(wildcard $(CHECKER)/*.c)))
