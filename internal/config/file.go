package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth/berth/internal/config/dotenv"
)

// maxFileBytes is the largest config.yaml or .env.
const maxFileBytes = dotenv.MaxSize

// readText returns a file as UTF-8 without a byte order mark, or nil if there is none.
func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, &Error{Location: path, Err: fmt.Errorf("the file is over the limit of %d MiB", maxFileBytes>>20)}
	}
	return text, err
}

// readYAML returns a document that holds one mapping.
func readYAML(path string) (*yaml.Node, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var doc, extra yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err = decoder.Decode(&doc); err == nil {
		if err = decoder.Decode(&extra); err == nil && !isNull(extra.Content[0]) {
			err = fmt.Errorf("line %d: a second document starts; keep all settings in one", extra.Line)
		}
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w%s", newYAMLError(path, err), diagnoseSyntaxError(text))
	case doc.Content == nil || isNull(doc.Content[0]):
		// The library drops the comments of a file that has nothing else.
		comments := strings.TrimSpace(strings.TrimPrefix(string(text), "---"))
		if !strings.HasPrefix(comments, "#") {
			comments = ""
		}
		return &yaml.Node{Kind: yaml.DocumentNode, HeadComment: comments, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}, nil
	}
	return &doc, nil
}

// diagnoseSyntaxError points out what an editor does not show, and the parser does not name.
func diagnoseSyntaxError(text []byte) string {
	for i, line := range strings.Split(string(text), "\n") {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf("; line %d is indented with a tab, where YAML needs spaces", i+1)
		case strings.Contains(line, "\u00a0"):
			return fmt.Sprintf("; line %d has a no-break space", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("; line %d is a Markdown fence", i+1)
		}
	}
	return ""
}

func newYAMLError(location string, err error) error {
	text := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), "unmarshal errors:")
	return &Error{Location: location, Err: errors.New(strings.Join(strings.Fields(text), " "))}
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

func resolveAlias(n *yaml.Node) *yaml.Node {
	for n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n
}

// decodeMapping decodes a mapping, with its merge keys, and refuses repeated keys.
func decodeMapping(n *yaml.Node) (map[string]yaml.Node, error) {
	var m map[string]yaml.Node
	if n = resolveAlias(n); n.Kind != yaml.MappingNode && !isNull(n) {
		return nil, errors.New("must be a map of `key: value` lines")
	}
	if err := n.Decode(&m); err != nil {
		return nil, errors.Unwrap(newYAMLError("", err))
	}
	return m, nil
}

func (c *Config) applyFile(path string) error {
	if err := checkFileName(path); err != nil {
		return err
	}
	doc, err := readYAML(path)
	if err != nil {
		return err
	}
	location := func(n yaml.Node) string { return fmt.Sprintf("%s:%d", path, n.Line) }
	blocks, err := decodeMapping(doc.Content[0])
	if err != nil {
		return &Error{Location: path, Err: err}
	}
	if node, found := blocks["timezone"]; found && !isUnset(resolveAlias(&node)) {
		if resolveAlias(&node).Kind != yaml.ScalarNode {
			return &Error{location(node), "timezone", fmt.Errorf("must be %v, not %s", scalarShape, describeNode(&node))}
		}
		c.Timezone = strings.TrimSpace(resolveAlias(&node).Value)
	}
	for _, block := range blockNames {
		blockNode, found := blocks[block]
		if !found {
			continue
		}
		settings, err := decodeMapping(&blockNode)
		if err != nil && resolveAlias(&blockNode).Kind != yaml.MappingNode {
			err = fmt.Errorf("%w, not %s", err, describeNode(&blockNode))
		}
		if err != nil {
			return &Error{location(blockNode), block, err}
		}
		for _, k := range c.Keys() {
			name, inBlock := strings.CutPrefix(k.Name, block+".")
			node, found := settings[name]
			if !inBlock || !found {
				continue
			}
			if isUnset(resolveAlias(&node)) {
				if k.Name == KeyNetwork {
					c.emptyNetworkLocation = location(node)
				}
				continue
			}
			in, err := parseNodeInput(resolveAlias(&node), k)
			if err != nil {
				return &Error{location(node), k.Name, err}
			}
			if err := c.setKey(k, in, Source{FromFile, location(node)}); err != nil {
				return err
			}
		}
	}
	return c.checkPlacement(path, doc.Content[0])
}

// describeNode names what n holds, for an error. A collection is not quoted, since any entry may be a secret.
func describeNode(n *yaml.Node) string {
	switch n = resolveAlias(n); n.Kind {
	case yaml.SequenceNode:
		return listShape.String()
	case yaml.MappingNode:
		return mapShape.String()
	default:
		return quoteRejected(n.Value)
	}
}

func parseNodeInput(n *yaml.Node, k Key) (in input, err error) {
	s := k.value.shape
	item := func(n *yaml.Node) string {
		if n = resolveAlias(n); n.Kind != yaml.ScalarNode {
			err = fmt.Errorf("the entry on line %d must be a single value; put it in quotes if it holds a colon and a space", n.Line)
		}
		if isNull(n) {
			return ""
		}
		return n.Value
	}
	switch {
	case n.Kind == yaml.ScalarNode:
		return parseTextInput(n.Value, k)
	case n.Kind == yaml.SequenceNode && s == listShape:
		for _, child := range n.Content {
			in.list = append(in.list, item(child))
		}
	case n.Kind == yaml.MappingNode && (s == mapShape || s == listMapShape):
		var pairs map[string]yaml.Node
		pairs, err = decodeMapping(n)
		in.pairs = map[string]string{}
		for name, child := range pairs {
			nodes := []*yaml.Node{&child}
			if list := resolveAlias(&child); s == listMapShape && list.Kind == yaml.SequenceNode {
				nodes = list.Content
			}
			var items []string
			for _, node := range nodes {
				items = append(items, item(node))
			}
			in.pairs[name] = strings.Join(items, ",")
		}
	case len(n.Content) > 0 || s == scalarShape:
		err = fmt.Errorf("must be %v, not %s", s, describeNode(n))
	}
	return in, err
}

func newUnknownKeyError(name string, keys []Key) error {
	distance := func(k Key) int {
		_, short, _ := strings.Cut(k.Name, ".")
		_, typed, _ := strings.Cut(name, ".")
		if typed != "" && strings.HasSuffix(short, "_"+typed) || strings.HasSuffix(short, "_"+name) {
			return 1
		}
		return min(levenshtein.ComputeDistance(name, k.Name), levenshtein.ComputeDistance(name, short))
	}
	nearest := slices.MinFunc(keys, func(a, b Key) int { return distance(a) - distance(b) })
	return fmt.Errorf("unknown key; did you mean %s?", nearest.Name)
}
