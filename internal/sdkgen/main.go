// Sdkgen writes the generated files of the SDKs: their types and route methods from the OpenAPI file, and
// Python's blocking client from its asyncio one. `make sdk` runs it in the repository's root.
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

const (
	openAPIPath         = "internal/api/openapi.json"
	pythonDirectory     = "sdk/python/src/berth"
	typeScriptDirectory = "sdk/typescript/src"
)

func main() {
	if err := writeFiles(); err != nil {
		fmt.Fprintln(os.Stderr, "sdkgen:", err)
		os.Exit(1)
	}
}

func writeFiles() error {
	files, err := generateFiles(".")
	if err != nil {
		return err
	}
	if err := os.RemoveAll(syncDirectory); err != nil {
		return err
	}
	for path, content := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generateFiles returns the content of each generated file, by its path below root.
func generateFiles(root string) (map[string]string, error) {
	spec, err := loadSpec(filepath.Join(root, openAPIPath))
	if err != nil {
		return nil, err
	}
	api, err := buildInterface(spec, resourceBindings)
	if err != nil {
		return nil, err
	}
	pythonRoutes := renderPythonRoutes(api)
	files, err := convertAsyncPackage(root, pythonRoutes)
	if err != nil {
		return nil, err
	}
	files[asyncDirectory+"/"+routesModule] = pythonRoutes
	files[pythonDirectory+"/models.py"] = renderPythonModels(api)
	files[pythonDirectory+"/options.py"] = renderPythonOptions(api)
	files[typeScriptDirectory+"/generated/models.ts"] = renderTypeScriptModels(api)
	files[typeScriptDirectory+"/generated/decoders.ts"] = renderTypeScriptDecoders(api)
	files[typeScriptDirectory+"/generated/options.ts"] = renderTypeScriptOptions(api)
	files[typeScriptDirectory+"/generated/routes.ts"] = renderTypeScriptRoutes(api)
	return files, nil
}
