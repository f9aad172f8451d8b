# make released   build the previous release from this repository's history, for the upgrade tests
#                 and for PEERS=released. Every kind of build shares the one plain binary.

RELEASED_COMMIT := 7b9b766ac87897eee6d0c603e5320581f3d70217
RELEASED := $(PLAIN_BUILD)/released
export RELEASED_RANKD := $(abspath $(RELEASED)/rankd)

.PHONY: released
released programs cluster-tests: $(RELEASED)/rankd

$(RELEASED)/rankd:
	git cat-file -e '$(RELEASED_COMMIT)^{commit}' || { echo "cannot build the previous release:" \
		"commit $(RELEASED_COMMIT) is missing; use a full clone, or run 'git fetch --unshallow'" >&2; exit 1; }
	rm -rf $(RELEASED)/source
	mkdir -p $(RELEASED)/source/build
	git archive $(RELEASED_COMMIT) | tar -x -C $(RELEASED)/source
	ln -s $(abspath build/deps) $(RELEASED)/source/build/deps
	$(MAKE) -C $(RELEASED)/source build/rankd BUILD=build CFLAGS=-O2 LDFLAGS= SANITIZE= WERROR=
	mv $(RELEASED)/source/build/rankd $@
	rm -rf $(RELEASED)/source
