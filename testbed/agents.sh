#!/usr/bin/env bash
# Claude Code and Codex, which the tests run against a scripted model to drive `berth mcp`.
#
#   agents.sh up   DIR    install them from npm, and print the variable that points at their commands
#   agents.sh down DIR    delete them
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

D=$(realpath -m "$2")/agents
packages=(@anthropic-ai/claude-code@2.1.361 @openai/codex@0.182.0)

case $1 in
up)
	# No install script runs. The tests start the native executables, which come in platform packages.
	npm ls --prefix "$D" "${packages[@]}" >/dev/null 2>&1 ||
		npm install --prefix "$D" --silent --no-audit --no-fund --ignore-scripts --save-exact "${packages[@]}" >&2
	mkdir -p "$D/bin"
	ln -sf "$D"/node_modules/@anthropic-ai/claude-code-linux-*/claude "$D"/node_modules/@openai/codex-linux-*/vendor/*/bin/codex "$D/bin/"
	echo "export BERTH_TEST_AGENTS=$D/bin"
	;;
down) rm -rf "$D" ;;
*) die "usage: $0 up|down DIR" ;;
esac
