package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

type valueShape int

const (
	scalarShape valueShape = iota
	listShape
	mapShape
	// listMapShape is a map of lists. Its input has each list joined with commas.
	listMapShape
)

func (s valueShape) String() string {
	return [...]string{"a single value", "a list", "a map", "a map of lists"}[s]
}

// input is a value as typed, in the shape that its key takes.
type input struct {
	scalar string
	list   []string
	pairs  map[string]string
	// extend adds to a list or map.
	extend bool
}

// value binds a key to its field. set never changes a list or map in place,
// and returns the reasons for any entries that it skipped.
type value struct {
	shape valueShape
	set   func(input) (skipped []error, err error)
	get   func() any
}

// parseTextInput reads a variable or a flag, where lists and maps are JSON.
func parseTextInput(text string, k Key) (input, error) {
	s := k.value.shape
	var in input
	var err error
	switch s {
	case scalarShape:
		in.scalar = text
	case listShape:
		var items []scalarText
		err = json.Unmarshal([]byte(text), &items)
		for _, item := range items {
			in.list = append(in.list, string(item))
		}
	case listMapShape:
		return parseListMap(text)
	case mapShape:
		var pairs map[string]scalarText
		err = json.Unmarshal([]byte(text), &pairs)
		in.pairs = map[string]string{}
		for name, item := range pairs {
			in.pairs[name] = string(item)
		}
	}
	if err == nil {
		return in, nil
	}
	// The error of the JSON could quote a secret.
	err = fmt.Errorf("must be %v in JSON, such as %s", s, [...]string{listShape: `["a", "b"]`, mapShape: `{"NAME": "value"}`}[s])
	if k.Secret {
		return in, err
	}
	return in, fmt.Errorf("%s %w", quoteRejected(text), err)
}

// quoteRejected quotes text for an error, without what follows an equals sign, which may be a secret.
func quoteRejected(text string) string {
	if name, _, hasValue := strings.Cut(text, "="); hasValue {
		text = name + "=..."
	}
	return fmt.Sprintf("%.80q", text)
}

// QuoteURL quotes a rejected URL for an error, without its credentials, query and fragment.
func QuoteURL(text string) string {
	if index := strings.LastIndex(text, "@"); index >= 0 {
		text = "..." + text[index:]
	}
	if index := strings.IndexAny(text, "?#"); index >= 0 {
		text = text[:index+1] + "..."
	}
	return fmt.Sprintf("%.200q", text)
}

// scalarText is a JSON string, or a number or boolean as it was typed.
type scalarText string

func (t *scalarText) UnmarshalJSON(data []byte) error {
	if bytes.ContainsAny(data[:1], `"[{n`) {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = scalarText(data)
	return nil
}

func bindScalar[T any](field *T, parse func(string) (T, error)) value {
	return value{scalarShape, func(in input) ([]error, error) {
		parsed, err := parse(strings.TrimSpace(in.scalar))
		if err != nil {
			return nil, fmt.Errorf("%.80q %w", in.scalar, err)
		}
		*field = parsed
		return nil, nil
	}, func() any { return *field }}
}

func bindText(field *string) value {
	return bindScalar(field, func(s string) (string, error) { return s, nil })
}

// bindArgument binds text that is safe as a program's argument.
func bindArgument(field *string) value {
	return bindScalar(field, func(s string) (string, error) {
		if strings.HasPrefix(s, "-") || strings.ContainsAny(s, " \t\r\n\x00") {
			return "", errors.New("must be one word that does not start with a dash")
		}
		return s, nil
	})
}

func bindDirectory(field *string) value {
	return bindScalar(field, func(s string) (string, error) {
		switch {
		case s == "" || s == "." || s == "auto":
			return "", nil
		case !path.IsAbs(s) && s != "~" && !strings.HasPrefix(s, "~/"):
			return "", errors.New("must be an absolute path, or start with ~")
		}
		return path.Clean(s), nil
	})
}

func bindChoice(field *string, choices ...string) value {
	return bindScalar(field, func(s string) (string, error) {
		if s = strings.ToLower(s); !slices.Contains(choices, s) {
			return "", errors.New("must be one of " + strings.Join(choices, ", "))
		}
		return s, nil
	})
}

// ParseBool reads the words for yes and no that YAML and shell users type.
func ParseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("must be true or false")
}

func bindBool(field *bool) value { return bindScalar(field, ParseBool) }

func parseNumber(s string) (float64, error) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(n) || n < 0 || n > math.MaxInt32 {
		return 0, fmt.Errorf("must be a number from 0 to %d", math.MaxInt32)
	}
	return n, nil
}

func parseCount(s string) (int, error) {
	n, err := parseNumber(s)
	if err != nil || n != math.Trunc(n) {
		return 0, fmt.Errorf("must be a whole number from 0 to %d", math.MaxInt32)
	}
	return int(n), nil
}

func bindNumber(field *float64) value { return bindScalar(field, parseNumber) }
func bindCount(field *int) value      { return bindScalar(field, parseCount) }

func bindMegabytes(field *int) value {
	return bindScalar(field, func(s string) (int, error) {
		digits := strings.TrimRight(s, "mMgGtTiIbB ")
		unit := strings.TrimRight(strings.ToLower(strings.TrimSpace(s[len(digits):])), "ib")
		n, err := parseNumber(digits)
		n *= map[string]float64{"": 1, "m": 1, "g": 1 << 10, "t": 1 << 20}[unit]
		if err != nil || n > math.MaxInt32 || unit == "" && digits != s || len(unit) > 1 {
			return 0, errors.New("must be a size in MB, such as 512, or with a unit, such as 2g")
		}
		return int(math.Ceil(n)), nil
	})
}

// bindList refuses an entry that check, if there is one, finds wrong.
func bindList(field *[]string, check func(string) error) value {
	return value{listShape, func(in input) ([]error, error) {
		if err := wire.CheckLimit("the list", len(in.list), wire.MaxListLength, "entries"); err != nil {
			return nil, err
		}
		var items []string
		if in.extend {
			items = slices.Clone(*field)
		}
		for _, item := range in.list {
			if check != nil {
				if err := check(item); err != nil {
					return nil, err
				}
			}
			if !in.extend || !slices.Contains(*field, item) {
				items = append(items, item)
			}
		}
		*field = items
		return nil, nil
	}, func() any { return append([]string{}, *field...) }}
}

// maxVariableNameBytes is far above the length of any name in use.
const maxVariableNameBytes = 1024

// CheckVariableName refuses what a shell could not export.
func CheckVariableName(name string) error {
	if err := wire.CheckLimit("a variable's name", len(name), maxVariableNameBytes, "bytes"); err != nil {
		return err
	}
	if !shellword.IsName(name) {
		return fmt.Errorf("%s is not a variable's name", quoteRejected(name))
	}
	return nil
}

func bindVariableNames(field *[]string) value {
	v := bindList(field, nil)
	set := v.set
	v.set = func(in input) (skipped []error, err error) {
		names := in.list
		in.list = nil
		for _, name := range names {
			if err := CheckVariableName(strings.TrimSpace(name)); err != nil {
				skipped = append(skipped, fmt.Errorf("%w, and is skipped", err))
			} else {
				in.list = append(in.list, strings.TrimSpace(name))
			}
		}
		_, err = set(in)
		return skipped, err
	}
	return v
}

func bindVariables(field *map[string]string) value {
	return value{mapShape, func(in input) (skipped []error, err error) {
		if err := wire.CheckVariables("the map", in.pairs); err != nil {
			return nil, err
		}
		vars := map[string]string{}
		if in.extend {
			maps.Copy(vars, *field)
		}
		for _, name := range slices.Sorted(maps.Keys(in.pairs)) {
			if err := CheckVariableName(name); err != nil {
				skipped = append(skipped, fmt.Errorf("%w, and is skipped", err))
			} else {
				vars[name] = in.pairs[name]
			}
		}
		*field = vars
		return skipped, nil
	}, func() any {
		vars := map[string]string{}
		maps.Copy(vars, *field)
		return vars
	}}
}

// bindProgramArguments binds a command line. A sandbox's own settings add each whole option that it lacks,
// since a single word, such as --cap-drop, may be in it already with another value.
func bindProgramArguments(field *[]string) value {
	v := bindList(field, nil)
	setList := v.set
	v.set = func(in input) ([]error, error) {
		if in.extend {
			existing := splitOptions(*field)
			added := slices.DeleteFunc(splitOptions(in.list), func(option []string) bool {
				return slices.ContainsFunc(existing, func(other []string) bool { return slices.Equal(option, other) })
			})
			in = input{list: slices.Concat(append(existing, added...)...)}
		}
		return setList(in)
	}
	return v
}

// splitOptions groups each argument that starts with a dash with the values that follow it.
func splitOptions(args []string) (options [][]string) {
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") || options == nil {
			options = append(options, nil)
		}
		options[len(options)-1] = append(options[len(options)-1], arg)
	}
	return options
}
