package berth_test

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"

	"github.com/berth/berth/internal/testbed"
)

var update = flag.Bool("update", false, "write api.txt and program_sources.go again")

func TestExportedAPIIsAsListed(t *testing.T) {
	got := exportedAPI(t)
	if strings.Contains(got, "/internal/") {
		t.Errorf("an internal type is part of the API:\n%s", got)
	}
	if *update {
		testbed.Must(t, os.WriteFile("api.txt", []byte(got), 0o644))
	}
	expected, err := os.ReadFile("api.txt")
	testbed.Must(t, err)
	if got != string(expected) {
		t.Errorf("the API has changed. Lines may be added, with `go test -run API . -update`, but none changed or removed:\n%s",
			udiff.Unified("api.txt", "now", string(expected), got))
	}
}

// exportedAPI has a line for each constant, variable, function, type, field and method.
func exportedAPI(t *testing.T) string {
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	}).Import("github.com/berth/berth")
	testbed.Must(t, err)

	var list strings.Builder
	short := types.RelativeTo(pkg)
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		named, _ := object.Type().(*types.Named)
		fields, isStruct := object.Type().Underlying().(*types.Struct)
		_, isType := object.(*types.TypeName)
		if constant, is := object.(*types.Const); is {
			fmt.Fprintln(&list, types.ObjectString(object, short), "=", constant.Val())
		} else if isType && named != nil && isStruct {
			fmt.Fprintln(&list, "type", name, "struct")
			for i := range fields.NumFields() {
				if field := fields.Field(i); field.Exported() {
					fmt.Fprintln(&list, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", name, field.Name(), types.TypeString(field.Type(), short), fields.Tag(i))))
				}
			}
		} else {
			fmt.Fprintln(&list, types.ObjectString(object, short))
		}
		if isType && named != nil {
			for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
				if method.Obj().Exported() {
					fmt.Fprintln(&list, types.ObjectString(method.Obj(), short))
				}
			}
		}
	}
	return list.String()
}
