// Package sdk holds the source of Berth's Python SDK, for `berth hermes install`. Go programs use package berth.
package sdk

import "embed"

// PythonSources has the Python package under python/src/berth.
//
//go:embed python/src/berth/*.py python/src/berth/*/*.py
var PythonSources embed.FS
