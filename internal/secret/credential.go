package secret

import (
	"slices"
	"strings"
	"unicode"

	"github.com/berth/berth/internal/wire"
)

const (
	// minTokenLength is the length from which a run of letters and digits may be a generated credential.
	minTokenLength = 16
	// maxWordLength is the length above which a run of letters is no word.
	maxWordLength = 24
)

// These are matched against the words of a name, in upper case.
var (
	// credentialWords mark a credential, in addition to IsSecretName.
	credentialWords = strings.Fields("PW PWD PAT PIN PSK DSN JWT SALT BEARER COOKIE WEBHOOK")
	// ordinaryWords satisfy IsSecretName by accident.
	ordinaryWords = strings.Fields(`AUTHOR AUTHORS AUTHORITY AUTHSOURCE AUTHMECHANISM KEYCLOAK KEYBOARD KEYMAP KEYSPACE KEYWORD KEYWORDS
		MONKEY TOKENIZER TOKENIZERS BYPASS COMPASS PASSENGER PASSTHROUGH`)
	// pathWords end the name of a path, and settingWords that of another setting which is about a credential, and is not one.
	pathWords    = strings.Fields("PATH FILE DIR DIRECTORY SOCK SOCKET")
	settingWords = strings.Fields(`MODE URL URI HOST HOSTNAME ENDPOINT DOMAIN TYPE METHOD PROVIDER BACKEND NAME USER USERNAME EMAIL
		REGION REALM ALGORITHM ISSUER AUDIENCE SCOPE SCOPES ENABLED DISABLED TIMEOUT TTL`)
	// digestWords name a hexadecimal value that is public, such as a commit id.
	digestWords = strings.Fields("SHA SHA1 SHA256 SHA512 COMMIT REV REVISION REF HEAD DIGEST CHECKSUM VERSION")
)

// IsCredential reports whether v's name or value looks like a credential, so that copies of the
// value must be kept out of checkpoints. A value that is masked although its name is ordinary
// has been forwarded, and is held to a stricter standard.
func IsCredential(v wire.Variable) bool {
	value := string(v.Value)
	words := splitWords(strings.ToUpper(v.Name))
	switch {
	case namesCredential(v.Name) || FindPasswords(value) != nil:
		return true
	case isPath(value, words):
		return false // its directories may have generated names
	case isHexadecimal(strings.TrimPrefix(value, "sha256:")) && containsAny(words, digestWords):
		return false
	case slices.Contains(words, "WEBHOOK") && strings.Contains(value, "://"):
		return true // the URL itself grants access
	case !v.Masked:
		return containsToken(value, minTokenLength)
	}
	return IsDistinctive(value) || !namesSetting(words) && namesCredential(value)
}

func namesCredential(name string) bool {
	words := splitWords(strings.ToUpper(name))
	return !namesSetting(words) && slices.ContainsFunc(words, func(word string) bool {
		return IsSecretName(word) && !slices.Contains(ordinaryWords, word) || slices.Contains(credentialWords, word)
	})
}

func namesSetting(words []string) bool {
	return endsWithAny(words, pathWords) || endsWithAny(words, settingWords)
}

// isPath reports whether value, of the variable whose name has words, is a path. Base64 may start with a slash too.
func isPath(value string, words []string) bool {
	if strings.ContainsAny(value, "+=\n") {
		return false
	}
	return strings.HasPrefix(value, "/") && strings.Count(value, "/") > 1 ||
		endsWithAny(words, pathWords) && strings.ContainsAny(value, "/.") && !strings.Contains(value, "://")
}

func isHexadecimal(value string) bool { return strings.Trim(value, "0123456789abcdefABCDEF-") == "" }

func containsAny(words, candidates []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(candidates, word) })
}

func endsWithAny(words, candidates []string) bool {
	return containsAny(words[max(0, len(words)-1):], candidates)
}

// containsToken reports whether value has a run of letters and digits that looks generated.
// A hexadecimal value counts as one run, as in a UUID.
func containsToken(value string, minLength int) bool {
	if isHexadecimal(value) && len(value) >= minTokenLength {
		return true
	}
	return slices.ContainsFunc(splitWords(value), func(word string) bool {
		if len(word) < minLength {
			return false
		}
		stem := strings.TrimRightFunc(word, unicode.IsDigit)
		if len(word) > maxWordLength || len(word)-len(stem) > 3 || strings.ContainsFunc(stem, unicode.IsDigit) {
			return true
		}
		upperCount := 0
		for _, c := range stem {
			if unicode.IsUpper(c) {
				upperCount++
			}
		}
		return upperCount*3 > len(stem) && stem != strings.ToUpper(stem)
	})
}

func splitWords(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })
}
