package config

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"go.yaml.in/yaml/v3"

	"github.com/berth/berth/internal/filelock"
)

// Set writes one key to the profile's config.yaml, and keeps the rest of the
// file with its comments. It checks only that key, so it can repair a bad value.
func Set(home Home, name, text string) error {
	c := newDefaultConfig(home)
	k, err := c.Key(name)
	if err == nil {
		err = c.setText(k, text, Source{Layer: FromFile})
	}
	if err != nil {
		return err
	}
	if len(c.Warnings) > 0 {
		return Errorf("", "%s", strings.TrimSuffix(c.Warnings[0], ", and is skipped"))
	}
	var node yaml.Node
	if err := node.Encode(k.Value()); err != nil {
		return err
	}

	blockName, key, _ := strings.Cut(k.Name, ".")
	return editBlock(home, blockName, func(_, block *yaml.Node) (isChanged bool) {
		if isNull(block) {
			*block = yaml.Node{Kind: yaml.MappingNode, Anchor: block.Anchor, LineComment: block.LineComment}
		}
		old := findOrAddChild(block, key)
		node.Anchor = old.Anchor
		node.LineComment = old.LineComment
		*old = node
		return true
	})
}

// Unset deletes one key from the profile's config.yaml, and keeps the rest of the file with its comments.
// A known key need not be in the file. An unknown one must be, as a misspelled key is.
func Unset(home Home, name string) error {
	k, unknownKeyErr := newDefaultConfig(home).Key(name)
	blockName, key, _ := strings.Cut(cmp.Or(k.Name, name), ".")
	if !slices.Contains(blockNames, blockName) {
		blockName = "terminal"
		key = name
	}
	isDeleted := false
	err := editBlock(home, blockName, func(blockKey, block *yaml.Node) bool {
		isDeleted = deleteEntry(blockKey, block, key)
		return isDeleted
	})
	if err != nil || isDeleted {
		return err
	}
	return unknownKeyErr
}

// deleteEntry deletes key from block, and moves the comment lines around it to the nearest key that stays.
func deleteEntry(blockKey, block *yaml.Node, key string) (isDeleted bool) {
	joinComments := func(comments ...string) string {
		return strings.Join(slices.DeleteFunc(comments, func(comment string) bool { return comment == "" }), "\n")
	}
	for index := findKeyIndex(block, key); index >= 0; index = findKeyIndex(block, key) {
		isDeleted = true
		comments := joinComments(block.Content[index].HeadComment, block.Content[index].FootComment)
		block.Content = slices.Delete(block.Content, index, index+2)
		switch {
		case index < len(block.Content):
			block.Content[index].HeadComment = joinComments(comments, block.Content[index].HeadComment)
		case index > 0:
			block.Content[index-2].FootComment = joinComments(block.Content[index-2].FootComment, comments)
		default:
			blockKey.FootComment = joinComments(comments, blockKey.FootComment)
		}
	}
	if isDeleted && len(block.Content) == 0 && block.Anchor == "" { // an empty mapping would be written as {}
		*block = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	return isDeleted
}

// editBlock passes a top-level block of config.yaml, which is a mapping or null, to edit. It saves the file if that changes it.
func editBlock(home Home, blockName string, edit func(blockKey, block *yaml.Node) (isChanged bool)) error {
	unlock, err := filelock.LockDir(context.Background(), home.Dir())
	if err != nil {
		return err
	}
	defer unlock()
	path, err := RealPath(home.ConfigPath())
	if err != nil {
		return err
	}
	doc, err := readYAML(path)
	if err != nil {
		return err
	}
	root := doc.Content[0]
	if root.Kind != yaml.MappingNode {
		return Errorf("", "%s must be a map of `key: value` lines", path)
	}
	block := resolveAlias(findOrAddChild(root, blockName))
	if block.Kind != yaml.MappingNode && !isNull(block) {
		return Errorf(blockName, "must be a map of `key: value` lines in %s", path)
	}
	if !edit(root.Content[findKeyIndex(root, blockName)], block) {
		return nil
	}
	return writeYAML(path, doc)
}

// writeYAML replaces the file at path, unless nothing could read the result.
func writeYAML(path string, doc *yaml.Node) error {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(doc); err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	if out.Len() > maxFileBytes {
		return Errorf("", "the change would take %s over the limit of %d MiB", path, maxFileBytes>>20)
	}
	if err := yaml.Unmarshal(out.Bytes(), &yaml.Node{}); err != nil { // as when an alias has lost its anchor
		return Errorf("", "the change would make %s invalid; edit it by hand: %w", path, err)
	}
	return renameio.WriteFile(path, out.Bytes(), 0o600)
}

// findKeyIndex returns the index of key in mapping.Content, or -1.
func findKeyIndex(mapping *yaml.Node, key string) int {
	for index := 0; index < len(mapping.Content); index += 2 {
		if mapping.Content[index].Value == key {
			return index
		}
	}
	return -1
}

// findOrAddChild finds a key's value in a mapping, or adds it as null.
func findOrAddChild(mapping *yaml.Node, key string) *yaml.Node {
	if index := findKeyIndex(mapping, key); index >= 0 {
		return mapping.Content[index+1]
	}
	added := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, added)
	return added
}
