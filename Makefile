# The tests install the programs that they need. docs/development/testing.md has the details.
CARGO_TEST := cargo test --locked
# The tests on simulated time are limited only by the CPU, and run five times as fast when optimised.
SIMULATED := $(CARGO_TEST) --config profile.dev.package.two-node-remediation.opt-level=1 --test simulated
# The other tests that need no root.
UNOPTIMISED := $(CARGO_TEST) --lib --test architecture --test model --test real
CARGO_DENY := "$$(.ci/install-tool.sh cargo-deny)" --locked
# How many whole sites run at once.
SITES ?= 4
# How many tests of `tnr collect` and `tnr rescue` run at once. They mostly wait for their next round.
HOST_TESTS ?= 48
TEST_IMAGE := target/test-image.tar

.PHONY: demo test-fast test-build test sweep test-pacemaker test-host test-image test-kubelet verify bench bench-rescue lint deny advisories generate
.PHONY: dist dist-build dist-assemble dist-push dist-announce

## Three stories against a real API server. `make demo KEEP=1` leaves it running for kubectl.
demo:
	$(CARGO_TEST) --test demo -- $(if $(KEEP),--keep)

## The tests that need no servers.
test-fast:
	$(CARGO_TEST) --lib --test model --test architecture

## Builds what `make test` and `make sweep` run.
test-build:
	$(UNOPTIMISED) --test pacemaker --test demo --no-run
	$(SIMULATED) --no-run

## Everything that needs no root. With TNR_SHARED, the conformance tests too.
test:
	$(SIMULATED) -- $(if $(TNR_SHARED),--include-ignored --skip every_fault_at_every_step)
	$(UNOPTIMISED) --no-fail-fast -- $(if $(TNR_SHARED),--include-ignored)
	$(CARGO_TEST) --test pacemaker -- collect:: rescue:: --skip site:: --skip installer:: --test-threads $(HOST_TESTS) $(if $(TNR_SHARED),--include-ignored)

## Every fault at every step of an attempt, on simulated time. `make test` has only the main ones.
sweep:
	$(SIMULATED) -- --ignored every_fault_at_every_step --nocapture

## Whole sites, with real Pacemaker and etcd, in network namespaces. Needs root. With TNR_VERIFY=1, every case.
## Also the tests of `tnr host` that need root but no systemd.
test-pacemaker:
	$(CARGO_TEST) --test pacemaker -- site:: installer:: --test-threads $(SITES) $(if $(TNR_VERIFY),--include-ignored)

## `tnr host` and the chart's pod under real systemd, Pacemaker 3 and a kubelet, in QEMU guests. Needs root.
test-host:
	$(CARGO_TEST) --test host -- --nocapture --test-threads 1

## Builds the image with the manual's command, and a builder made from this machine's toolchain. Needs root.
test-image: $(TEST_IMAGE)
$(TEST_IMAGE): $(shell find src crds e2e/image -type f) Cargo.toml Cargo.lock docs/operations.md $(wildcard deploy/*/*.service) deploy/Containerfile deploy/rootfs.sh
	e2e/image/run.sh $@

## That image and the chart's pod under a real kubelet. Needs root.
test-kubelet: $(TEST_IMAGE)
	e2e/kubelet/run.sh $<

## The long form of the model check and the fault tests, the sweep, proof that they can fail, every whole site and the guest. Needs root.
verify:
	TNR_VERIFY=1 $(CARGO_TEST) --release --test model -- --nocapture
	TNR_VERIFY=1 $(CARGO_TEST) --lib
	TNR_VERIFY=1 $(SIMULATED) faults::
	$(MAKE) sweep
	e2e/model/mutate.sh
	$(MAKE) test-pacemaker TNR_VERIFY=1
	$(MAKE) test-host

## The release binary beside fence_redfish, and then bench-rescue.
bench:
	cargo bench --locked --bench bench
	$(MAKE) bench-rescue

## The API's outage on whole sites, with and without `tnr rescue`. Needs root.
bench-rescue:
	cargo bench --locked --bench rescue

## Formatting, clippy, shellcheck, actionlint and the rules for dependencies.
lint: deny
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test pacemaker --test host --test demo -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	"$$(.ci/install-tool.sh actionlint)"

## The dependencies' licences, bans and sources, against deny.toml.
deny:
	$(CARGO_DENY) check licenses bans sources

## Known vulnerabilities in the dependencies. Fetches the RustSec database.
advisories:
	$(CARGO_DENY) check advisories

## Rewrites crds/ from the Rust types, and the manifests and the OLM bundle from the chart.
generate:
	TNR_GENERATE=1 $(CARGO_TEST) --lib crds_directory
	PATH="$$(e2e/harness/install-tools.sh):$$PATH" deploy/generate.sh

## All of a release that one machine can build, into dist/. docs/development/releasing.md has the variables.
dist:
	rm -rf dist
	$(MAKE) dist-build
	$(MAKE) dist-assemble

## The host binary, its SBOM and the image, for this machine's architecture.
dist-build:
	release/build.sh

## One image from those of all architectures, the chart, install.yaml, the bundle and the checksums.
dist-assemble:
	release/assemble.sh

## Pushes the images and the chart.
dist-push:
	release/push.sh

## Creates the GitHub release of TAG, with the files attached.
dist-announce:
	gh release create "$(TAG)" --verify-tag --generate-notes dist/files/*
