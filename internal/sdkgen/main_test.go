package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

const repositoryRoot = "../.."

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generateFiles(repositoryRoot)
	if err != nil {
		t.Fatal(err)
	}
	for path, expected := range files {
		if actual, err := os.ReadFile(filepath.Join(repositoryRoot, path)); err != nil || string(actual) != expected {
			t.Errorf("%s is out of date; run `make sdk`", path)
		}
	}
}

func TestEveryOperationIsInTheSDKs(t *testing.T) {
	spec, err := loadSpec(filepath.Join(repositoryRoot, openAPIPath))
	if err != nil {
		t.Fatal(err)
	}
	knownIDs := slices.Clone(unboundOperations)
	for _, r := range resourceBindings {
		for _, m := range r.methods {
			knownIDs = append(knownIDs, m.operationID)
		}
	}
	for id, op := range spec.operations {
		isDashboardOnly := len(op.Security) == 1 && op.Security[0]["session"] != nil
		if !isDashboardOnly && !slices.Contains(knownIDs, id) {
			t.Errorf("add the operation %s to internal/sdkgen/bindings.go, and run `make sdk`", id)
		}
	}
}
