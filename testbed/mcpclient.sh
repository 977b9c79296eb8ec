#!/usr/bin/env bash
# The TypeScript MCP SDK, with which tests drive `berth mcp` as an independent client.
#
#   mcpclient.sh up   DIR    install it from npm, and print the variable that points at it
#   mcpclient.sh down DIR    delete it
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

D=$(realpath -m "$2")/mcpclient
package=@modelcontextprotocol/client@2.6.0

case $1 in
up)
	command -v npm >/dev/null || die "npm is not on the PATH; install Node.js 26"
	npm ls --prefix "$D" "$package" >/dev/null 2>&1 ||
		npm install --prefix "$D" --silent --no-audit --no-fund --ignore-scripts --save-exact "$package" >&2
	echo "export BERTH_TEST_MCPCLIENT=$D/node_modules"
	;;
down) rm -rf "$D" ;;
*) die "usage: $0 up|down DIR" ;;
esac
