package idmap

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
)

var errNoUserNamespaces = fmt.Errorf("user namespaces need Linux: %w", errors.ErrUnsupported)

// DetectMapping returns NewSingleMapping, since macOS has no user namespaces.
func DetectMapping() Mapping { return NewSingleMapping() }

// Configure does nothing on macOS.
func (Mapping) Configure(*syscall.SysProcAttr) {}

// Apply fails on macOS.
func (Mapping) Apply(int) error { return errNoUserNamespaces }

// Start fails on macOS.
func (Mapping) Start(*exec.Cmd) error { return errNoUserNamespaces }
