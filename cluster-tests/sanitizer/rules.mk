ifdef SANITIZE
$(BUILD)/rankd: $(BUILD)/cluster-tests/sanitizer/fork_guard.o
endif
