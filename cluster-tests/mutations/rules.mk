# make mutations    show that the simulator catches each of the patches here

.PHONY: mutations
mutations: $(BUILD)/rankd-sim
	+cluster-tests/mutations/run.sh $(BUILD) \
		$(addsuffix .o,$(basename $(SIM_SOURCES) $(call sources,$(MODULES))))

check: $(if $(SANITIZE),,mutations)
