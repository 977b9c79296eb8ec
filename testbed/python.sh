#!/usr/bin/env bash
# The Python interpreter and tools of the linters and the tests, in one environment from conda-forge.
#
#   python.sh up   DIR        install it, and print the variable that names its bin directory
#   python.sh down DIR        do nothing: the environment stays cached
#   python.sh run  TOOL...    install it in $BERTH_TESTBED, and run one of its tools
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

# 3.14 is the latest Python for which conda-forge has mypy and matplotlib.
packages=(python=3.14 'ruff=0.16' mypy pytest hatchling pip httptools matplotlib-base)

# The environment's name includes a checksum, so that a change of the packages installs a new one.
install_environment() { conda "$(realpath -m "$1")" "python-$(cksum <<<"${packages[*]}" | cut -d' ' -f1)" "${packages[@]}"; }

case $1 in
up)
	bin_directory=$(install_environment "$2")
	echo "export BERTH_TEST_PYTHON=$bin_directory"
	;;
down) ;;
run)
	bin_directory=$(install_environment "${BERTH_TESTBED:-/var/tmp/berth-testbed}")
	PATH=$bin_directory:$PATH exec "${@:2}"
	;;
*) die "usage: $0 up|down DIR, or $0 run TOOL..." ;;
esac
