# make            build build/rankd
# make SANITIZE=1 the same under ASan and UBSan, in build/sanitize

MAKEFLAGS += --no-builtin-rules --no-print-directory
.SECONDARY:
.DELETE_ON_ERROR:

BUILD ?= build$(if $(SANITIZE),/sanitize)
GENERATED := $(BUILD)/generated

RAFT_CFLAGS := -isystem build/deps/usr/include
RAFT_LIBS := $(wildcard build/deps/usr/lib/*/libraft.a)
PACKAGES := libuv libprotobuf-c libxxhash

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
INCLUDES := -D_GNU_SOURCE -I. -isystem $(GENERATED) $(RAFT_CFLAGS)
COMPILE := $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) $(CFLAGS) -pthread -MD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(RAFT_LIBS) \
	$(shell pkg-config --libs $(PACKAGES)) -lstdc++ -lm

objects = $(patsubst %,$(BUILD)/%.o,$(basename $(1)))
sources = $(shell find $(1) \( -name '*.c' -o -name '*.cc' \) -not -path '*/tests/*' -not -name main.c)
test_support = $(filter-out %_test.c %_fuzz.c %_bench.c,$(wildcard $(1)/tests/*.c))

SCHEMAS := $(patsubst %.proto,$(GENERATED)/%.pb-c.c,$(wildcard proto/*.proto))

# Each module's archive, then the archives that it may use.
zset_LIBS := $(BUILD)/libzset.a
proto_LIBS := $(BUILD)/libproto.a
replication_LIBS := $(BUILD)/libreplication.a $(proto_LIBS)
node_LIBS := $(BUILD)/libnode.a $(zset_LIBS) $(replication_LIBS)
MODULES := zset proto replication node

.PHONY: all clean
all: $(BUILD)/rankd

$(BUILD)/rankd: $(BUILD)/node/main.o $(node_LIBS)
	$(LINK)

define module_rules
$(BUILD)/lib$(1).a: $(call objects,$(call sources,$(1)))
$(BUILD)/lib$(1)-tests.a: $(call objects,$(call test_support,$(1)))
$(BUILD)/$(1)/tests/%_test: $(BUILD)/$(1)/tests/%_test.o $(BUILD)/lib$(1)-tests.a $($(1)_LIBS)
	$$(LINK) -lcmocka
$(BUILD)/$(1)/tests/%_bench: $(BUILD)/$(1)/tests/%_bench.o $(BUILD)/lib$(1)-tests.a $($(1)_LIBS)
	$$(LINK)
endef
$(foreach module,$(MODULES),$(eval $(call module_rules,$(module))))
$(BUILD)/libproto.a: $(SCHEMAS:.c=.o)

$(BUILD)/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(SCHEMAS)
	@mkdir -p $(@D)
	$(CC) -std=gnu17 $(COMPILE) -c -o $@ $<

$(BUILD)/%.o: %.cc
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 -fno-exceptions $(COMPILE) -c -o $@ $<

$(GENERATED)/%.pb-c.o: $(GENERATED)/%.pb-c.c | $(SCHEMAS)
	$(CC) -std=gnu17 $(COMPILE) -c -o $@ $<

$(GENERATED)/%.pb-c.c: %.proto
	@mkdir -p $(GENERATED)
	protoc-c --c_out=$(GENERATED) $<

clean:
	rm -rf build

-include $(shell find $(addprefix $(BUILD)/,$(MODULES) generated) -name '*.d' 2>/dev/null)
