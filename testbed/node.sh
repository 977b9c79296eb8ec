#!/usr/bin/env bash
# The JavaScript tools of the root package.json, with which tests build the TypeScript SDK.
#
#   node.sh up   DIR    install them, and print the variable that names their node_modules
#   node.sh down DIR    do nothing: they stay in the checkout
set -euo pipefail
[ "$1" = up ] || exit 0
root=$(realpath "$(dirname "$0")/..")
make --silent -C "$root" node_modules >&2
echo "export BERTH_TEST_NODE_MODULES=$root/node_modules"
