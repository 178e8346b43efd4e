#!/bin/bash
# Installs shellcheck and what the tests need on a new Debian 12 machine that has Rust. Needs root.
set -euo pipefail
cd "$(dirname "$0")/.."

apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    corosync curl fence-agents iproute2 make openssl pacemaker pacemaker-cli-utils procps \
    prometheus python3-venv shellcheck
e2e/harness/install-tools.sh
e2e/real/redfish/install-sushy-tools.sh
