$(BUILD)/node/tests/boards_model_test: $(BUILD)/node/tests/boards_model_test.o \
		$(call objects,$(wildcard node/tests/model/*.c)) $(BUILD)/libnode-tests.a $(node_LIBS)
	$(LINK) -lcmocka
