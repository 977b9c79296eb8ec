package config

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/berth/berth/internal/config/dotenv"
	"github.com/berth/berth/internal/filelock"
)

func readDotenv(path string) (dotenv.File, error) {
	data, err := readText(path)
	if err != nil || data == nil {
		return dotenv.File{}, err
	}
	file, err := dotenv.Parse(data, os.Getenv)
	if syntaxErr, hasLine := errors.AsType[*dotenv.SyntaxError](err); hasLine {
		return file, &Error{Location: fmt.Sprintf("%s:%d", path, syntaxErr.Line), Err: syntaxErr.Err}
	}
	if err != nil {
		return file, &Error{Location: path, Err: err}
	}
	return file, nil
}

// AppendDotenv adds a variable at the end of the profile's .env, where it overrides an earlier line.
// value must be printable ASCII without spaces, quotes or backslashes, as API keys are.
func AppendDotenv(home Home, name, value string) error {
	if strings.ContainsFunc(value, func(character rune) bool { return character <= ' ' || character > '~' }) ||
		strings.ContainsAny(value, `'"\`) {
		return Errorf(name, "must be printable ASCII, without spaces, quotes or backslashes")
	}
	unlock, err := filelock.LockDir(context.Background(), home.Dir())
	if err != nil {
		return err
	}
	defer unlock()
	path, err := RealPath(home.DotenvPath())
	if err != nil {
		return err
	}
	text, err := readText(path)
	if err != nil {
		return err
	}
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, '\n')
	}
	if text = fmt.Appendf(text, "%s='%s'\n", name, value); len(text) > maxFileBytes {
		return Errorf(name, "would take %s over the limit of %d MiB", path, maxFileBytes>>20)
	}
	return renameio.WriteFile(path, text, 0o600)
}
