package recipe

import (
	"bytes"
	"os"
	"slices"

	filetext "github.com/berth/berth/internal/guest/files/text"
)

// HasServerArgument reports whether any client's files in project already start Berth's server with argument.
func HasServerArgument(project, argument string) bool {
	root, err := os.OpenRoot(project)
	if err != nil {
		return false
	}
	defer func() { _ = root.Close() }()
	for _, client := range Clients {
		files, _, _ := BuildRecipe(client, Server{}) // each of Clients has a recipe
		for _, file := range files {
			text, _ := root.ReadFile(file.Path) // Apply reports a file that cannot be read or decoded
			settings, _ := file.decode(bytes.TrimPrefix(text, []byte(filetext.BOM)))
			for _, section := range settings {
				servers, _ := section.(table)
				server, _ := servers["berth"].(table)
				if arguments, _ := server["args"].([]any); slices.Contains(arguments, any(argument)) {
					return true
				}
			}
		}
	}
	return false
}
