package environ

import (
	"encoding/hex"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/secret"
)

// A placeholder is a reference between two NULs, which no shell text contains. A reference is a variable's
// name, or NAME:PART for a password within its value. In memory, "=" and the hashes of the replaced values
// may follow the reference, separated by commas. On disk, the hashes are in a field of their own.

// hashLength is the length in bytes to which a hash is truncated. That detects a changed
// value, and is too short to identify a value by brute force unless it is in a dictionary.
const hashLength = 4

// delimitedSuffix ends the part name of a password with its delimiters.
const delimitedSuffix = "-delimited"

// Hashes maps a reference to the salted hashes of the values that its placeholders replaced, each as SALT:DIGEST.
type Hashes map[string][]string

// FormatPlaceholder returns the placeholder for reference, with no hash.
func FormatPlaceholder(reference string) string { return "\x00" + reference + "\x00" }

// HasPlaceholder reports whether text contains a placeholder.
func HasPlaceholder(text string) bool { return strings.Contains(text, "\x00") }

func hashValue(salt, value string) string {
	// A hash this short only detects a change, and a cryptographic one would add 280 KB to the guest.
	digest := fnv.New64a()
	_, _ = digest.Write([]byte(value + ":" + salt)) // which never fails
	return salt + ":" + hex.EncodeToString(digest.Sum(nil)[:hashLength])
}

// mapPlaceholders replaces each placeholder in text with the result of convert.
func mapPlaceholders(text string, convert func(reference string, hashes []string) string) string {
	if !HasPlaceholder(text) {
		return text
	}
	parts := strings.Split(text, "\x00")
	for index := 1; index < len(parts); index += 2 {
		reference, hashes, _ := strings.Cut(parts[index], "=")
		parts[index] = convert(reference, strings.FieldsFunc(hashes, func(c rune) bool { return c == ',' }))
	}
	return strings.Join(parts, "")
}

// Detach moves the hashes of text's placeholders to h, and returns text without them.
func (h Hashes) Detach(text string) string {
	return mapPlaceholders(text, func(reference string, hashes []string) string {
		for _, hash := range hashes {
			if !slices.Contains(h[reference], hash) {
				h[reference] = append(h[reference], hash)
			}
		}
		return FormatPlaceholder(reference)
	})
}

// Attach returns text with the hashes of h in its placeholders.
func (h Hashes) Attach(text string) string {
	return mapPlaceholders(text, func(reference string, _ []string) string {
		return FormatPlaceholder(reference + "=" + strings.Join(h[reference], ","))
	})
}

// listPasswordParts returns each form of each password within value, with its part name.
func listPasswordParts(value string) (parts []secretValue) {
	for index, password := range secret.FindPasswords(value) {
		name := "password" + strconv.Itoa(index)
		// A short password, or one that is also the scheme or the user, is recognized only by its delimiters.
		isUnique := strings.Count(value, password.Value) == 1
		for _, form := range []struct{ suffix, text string }{{"", password.Value}, {"-decoded", password.Decode()}} {
			isCredential := len(form.text) >= secret.MinLength && (isUnique || secret.IsDistinctive(form.text))
			isRepeated := form.suffix != "" && form.text == password.Value
			parts = append(parts, secretValue{part: name + form.suffix, value: form.text, isCredential: isCredential && !isRepeated})
		}
		parts = append(parts, secretValue{part: name + delimitedSuffix, value: password.Delimited, isCredential: true})
	}
	return parts
}

// resolveReference returns the current value of reference, or "" if it has none, and the name of its variable.
func (v *Values) resolveReference(reference string) (value, name string) {
	name, partName, isPart := strings.Cut(reference, ":")
	if !isPart {
		return v.Vars[name], name
	}
	for _, part := range listPasswordParts(v.Vars[name]) {
		if part.part == partName {
			return part.value, name
		}
	}
	return "", name
}

// NewPlaceholderReplacer returns a function that replaces secrets, past and present, with placeholders whose hashes have salt.
func (v *Values) NewPlaceholderReplacer(salt string) func(string) string {
	var pairs []string
	for _, s := range v.secrets {
		if s.isCredential {
			reference := strings.TrimSuffix(s.name+":"+s.part, ":")
			pairs = append(pairs, s.value, FormatPlaceholder(reference+"="+hashValue(salt, s.value)))
		}
	}
	if pairs == nil {
		return func(text string) string { return text }
	}
	return strings.NewReplacer(pairs...).Replace
}

// ListMissing returns the names of the variables that have no value for a placeholder in text.
func (v *Values) ListMissing(text string) []string {
	return v.listReferencedNames(text, func(value string, _ []string) bool { return value == "" })
}

// ListChanged returns the names of the variables whose values differ from those that the placeholders in text replaced.
// A placeholder with no hash, as Berth 1.0 stored it, counts as unchanged.
func (v *Values) ListChanged(text string) []string {
	return v.listReferencedNames(text, func(value string, hashes []string) bool {
		return slices.ContainsFunc(hashes, func(hash string) bool {
			salt, _, _ := strings.Cut(hash, ":")
			return hash != hashValue(salt, value)
		})
	})
}

func (v *Values) listReferencedNames(text string, matches func(value string, hashes []string) bool) (names []string) {
	mapPlaceholders(text, func(reference string, hashes []string) string {
		if value, name := v.resolveReference(reference); matches(value, hashes) {
			names = append(names, name)
		}
		return ""
	})
	return names
}

// ExpandPlaceholders replaces placeholders with current values. ListMissing must return nil for text.
func (v *Values) ExpandPlaceholders(text string) string {
	return mapPlaceholders(text, func(reference string, _ []string) string {
		value, _ := v.resolveReference(reference)
		return value
	})
}
