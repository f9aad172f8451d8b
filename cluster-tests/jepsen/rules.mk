# make jepsen   install what is missing, and run workloads on real processes under faults
#
# Each of these, if set, becomes the option of that name. JEPSEN_FLAGS=--help explains them.
JEPSEN_SETTINGS := WORKLOAD FAULTS NODES REPLICAS READS TIME SEED RATE PACE SYSTEM ADDRESSES OUT

.PHONY: jepsen
jepsen:
	deploy/install-deps.sh test
	$(MAKE) $(PARALLEL) all preload
	PYTHONPATH=cluster-tests exec $(PYTHON) -m jepsen \
		--rankd $(BUILD)/rankd --checker $(BUILD)/rankd-check \
		$(foreach setting,$(JEPSEN_SETTINGS),$(call command_line_option,$(setting))) $(JEPSEN_FLAGS)
