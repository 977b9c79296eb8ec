package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	asyncDirectory = pythonDirectory + "/_async"
	syncDirectory  = pythonDirectory + "/_sync"
	routesModule   = "routes.py"
)

var (
	asyncReplacer = strings.NewReplacer(
		"async def ", "def ", "async with ", "with ", "async for ", "for ", "await ", "",
		"__aenter__", "__enter__", "__aexit__", "__exit__", "__aiter__", "__iter__", "__anext__", "__next__",
		"StopAsyncIteration", "StopIteration", "aclosing", "closing", "_nonblocking", "_blocking",
	)
	asyncClassPrefix   = regexp.MustCompile(`\bAsync([A-Z])`)
	asyncGeneratorType = regexp.MustCompile(`\bAsyncGenerator\[([\w.]+), None\]`)
)

// convertAsyncSource returns the blocking form of Python source that uses asyncio only through the module _nonblocking.
func convertAsyncSource(text string) string {
	text = asyncGeneratorType.ReplaceAllString(text, "Generator[$1, None, None]")
	return asyncClassPrefix.ReplaceAllString(asyncReplacer.Replace(text), "$1")
}

// convertAsyncPackage returns the files of syncDirectory by path. routes is the source of routesModule.
func convertAsyncPackage(root, routes string) (map[string]string, error) {
	paths, err := filepath.Glob(filepath.Join(root, asyncDirectory, "*.py"))
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		name := filepath.Base(path)
		files[syncDirectory+"/"+name] = fmt.Sprintf("# "+generatedNotice+"\n", "_async/"+name) + convertAsyncSource(string(text))
	}
	files[syncDirectory+"/"+routesModule] = convertAsyncSource(routes)
	return files, nil
}
