# make sim                  run the fixed set of seeds of every scenario
# make sim SEED=7           replay one seed, with its trace
# make sim SEEDS=100000     run that many; FIRST, JOBS, FAILURES and SCENARIO say which and how

SIM := $(BUILD)/rankd-sim
SIM_SOURCES := $(wildcard cluster-tests/sim/*.c cluster-tests/sim/*/*.c replication/tests/sim_*.c)
SIM_FLAGS = $(addprefix --seed=,$(SEED)) $(addprefix --seeds=,$(SEEDS)) \
	$(addprefix --first=,$(FIRST)) $(addprefix --jobs=,$(JOBS)) \
	$(addprefix --failures=,$(FAILURES)) $(addprefix --scenario=,$(SCENARIO))

$(SIM): $(call objects,$(SIM_SOURCES)) $(node_LIBS)
	$(LINK)

.PHONY: sim sim-tests
sim: $(SIM)
	$(SIM) $(SIM_FLAGS)

check: sim-tests
sim-tests: $(SIM)
	echo $(SIM)
	$(SIM) $(if $(SANITIZE),--thin=8)
