// Package fulldisk has only tests. They fill the disk at many points of each operation that writes much.
// They need the build tag fulldisk, and `testbed/extended.sh disk` runs them.
package fulldisk
