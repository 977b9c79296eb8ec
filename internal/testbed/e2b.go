package testbed

// E2BTemplate is Debian with sudo and the default user `user`, for Fixture.AddImage. It stands in for E2B's template `base`.
const E2BTemplate = "e2b-base"

// testbed/e2b.sh builds that image, and installs E2B's JavaScript SDKs in the directory $BERTH_TEST_E2B.
func init() { Engines = append(Engines, "e2b") }
