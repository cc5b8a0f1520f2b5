# Shortcuts for what takes more than one Cargo command.

PREFIX ?= /usr/local
# PROFILE=dev builds in a fraction of the time.
PROFILE ?= release
# Arguments for the script behind a test target, such as TESTS="--abi mpich pt2pt coll/bcast*".
TESTS ?=

# The shell reads these from its environment, so they may hold any character.
export PREFIX DESTDIR PROFILE

.PHONY: all test test-aarch64 test-flang survival-test install dist wheel check-installs conformance conformance-quick clients clients-quick cluster-test shared-fs-test gpu-test scale-test cluster-quick

all:
	scripts/stage "$$PROFILE"

test:
	scripts/setup
	cargo test --workspace $(TESTS)

test-aarch64:
	scripts/test-aarch64 $(TESTS)

test-flang:
	scripts/setup flang-new-19:flang-19
	MPICH_FC=flang-new-19 cargo test --workspace --test fortran -- --ignored flang

survival-test:
	TRANSOM_TEST_SEEDS=200 cargo test --workspace --test heat --test failures -- --nocapture same_bytes random_moments

# A shell does not expand the tilde in PREFIX=~/DIR for make.
install:
	@case $$PREFIX in "~"|"~/"*) PREFIX=$$HOME$${PREFIX#?};; "") echo "PREFIX is empty" >&2; exit 2;; esac; \
	scripts/stage "$$PROFILE" "$$DESTDIR$$PREFIX"

dist:
	scripts/package tarball "$$(scripts/stage "$$PROFILE")" target/dist

wheel:
	scripts/package wheel "$$(scripts/stage "$$PROFILE")" target/dist

check-installs:
	scripts/check-installs $(TESTS)

conformance:
	set -f; tests/conformance/run --profile "$$PROFILE" $(TESTS)

conformance-quick:
	set -f; tests/conformance/run --profile "$$PROFILE" --quick $(TESTS)

clients:
	set -f; tests/clients/run --profile "$$PROFILE" $(TESTS)

clients-quick:
	tests/clients/run --profile "$$PROFILE" --quick

cluster-test:
	scripts/setup ip:iproute2 sshd:openssh-server munged:munge srun:slurm-client slurmd:slurmd slurmctld:slurmctld
	set -f; tests/cluster/test "$$(scripts/stage "$$PROFILE")" $(TESTS)

cluster-quick:
	tests/cluster/quick "$$(scripts/stage "$$PROFILE")"

scale-test:
	TRANSOM_TEST_RANKS_PER_HOST=100 cargo test --workspace --lib --test cluster -- --nocapture simulation:: scale::

shared-fs-test:
	set -f; tests/shared-fs/test "$$(scripts/stage "$$PROFILE")" $(TESTS)

gpu-test:
	tests/gpu/test "$$(scripts/stage "$$PROFILE")"
