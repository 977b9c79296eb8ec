package wire

import (
	"regexp"
	"strings"
)

// Limits that the host and the guest share, in bytes.
const (
	MaxPath    = 4096
	MaxPattern = 64 << 10
	// maxVariableBytes is what Linux allows for one name and its value, and maxEnvironmentBytes for all of them by default.
	maxVariableBytes    = 128<<10 - 2
	maxEnvironmentBytes = 2 << 20
)

// MaxListLength bounds each list or map of inputs that has no limit of its own.
const MaxListLength = 10_000

// CheckLimit rejects a parameter that has more than limit of unit, which is a plural such as "bytes".
func CheckLimit(parameter string, count, limit int, unit string) error {
	if count > limit {
		return Errorf(TooLarge, "%s has %d %s, and the limit is %d", parameter, count, unit, limit)
	}
	return nil
}

// CheckPage rejects an invalid page of a directory or of search results.
func CheckPage(offset, limit int) error {
	if offset < 0 || limit < 1 || limit > MaxResults {
		return Errorf(Invalid, "offset is %d and limit is %d; offset cannot be negative, and limit must be from 1 to %d",
			offset, limit, MaxResults)
	}
	return nil
}

// CheckVariable rejects a variable that could not be passed to a program.
func CheckVariable(name, value string) error {
	if byteCount := len(name) + len(value); byteCount > maxVariableBytes {
		return Errorf(Invalid, "the variable %.80s has %d bytes with its name, and must be under 128 KiB", name, byteCount)
	}
	if strings.ContainsRune(value, 0) {
		return Errorf(Invalid, "the value of %.80s has a NUL, which no variable can hold", name)
	}
	return nil
}

// CheckVariables is CheckVariable for each entry of a parameter. It also bounds their number and total size.
func CheckVariables(parameter string, variables map[string]string) error {
	if err := CheckLimit(parameter, len(variables), MaxListLength, "variables"); err != nil {
		return err
	}
	byteCount := 0
	for name, value := range variables {
		if err := CheckVariable(name, value); err != nil {
			return err
		}
		byteCount += len(name) + len(value)
	}
	return CheckLimit(parameter, byteCount, maxEnvironmentBytes, "bytes")
}

// CheckPattern refuses a regular expression that is too long to compile quickly.
func CheckPattern(pattern string) error {
	if len(pattern) > MaxPattern {
		return Errorf(TooLarge, "the pattern is %d bytes, and the limit is %d", len(pattern), MaxPattern)
	}
	return nil
}

// CompilePattern is regexp.Compile for a caller's pattern.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	if err := CheckPattern(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile(pattern)
}
