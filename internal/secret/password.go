package secret

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Password is a credential within a URL or a connection string.
type Password struct {
	// Value is the password as it is written there.
	Value string
	// Delimited is Value with the syntax that marks it as a password, such as ":value@" or "Password=value".
	Delimited string
}

var (
	// userinfoPattern captures the password of scheme://user:password@host, or of user:password@host.
	userinfoPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?://[^\s:/@]*:([^\s@]+(?:@[^\s@/,]+)*)|(?:^|\s)[^\s:/@]+:([^\s/@][^\s@]*(?:@[^\s@/,]+)*))@`)
	})
	// tokenUserPattern captures the user of scheme://user@host.
	tokenUserPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`//([^\s:/@]+):?@`) })
	// portPattern matches the port and path of a URL, which may precede an @ too.
	portPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\d+/`) })
	// pairValuePattern captures the quoted or bare value at the start of the text after an equals sign.
	pairValuePattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^ *(?:"([^"]*)"|'([^']*)'|\{([^}]*)\}|([^\s;&]*?)(?:,\w+=|[\s;&]|$))`)
	})
)

// FindPasswords returns the passwords in the userinfo of value's URLs, then those in pairs such as password=x.
// Checkpoints refer to a password by its index, so the order is part of their format.
func FindPasswords(value string) []Password {
	return append(findUserinfoPasswords(value), findPairPasswords(value)...)
}

func findUserinfoPasswords(value string) (passwords []Password) {
	if !strings.Contains(value, "@") {
		return nil
	}
	for _, match := range userinfoPattern().FindAllStringSubmatch(value, -1) {
		password := match[1] + match[2]
		isImageTag := strings.Contains(value, match[0]+"sha256:")
		if !isImageTag && !portPattern().MatchString(password) {
			passwords = append(passwords, Password{Value: password, Delimited: ":" + password + "@"})
		}
	}
	for _, match := range tokenUserPattern().FindAllStringSubmatch(value, -1) {
		if containsToken(match[1], minTokenLength) {
			passwords = append(passwords, Password{Value: match[1], Delimited: match[0]})
		}
	}
	return passwords
}

func findPairPasswords(value string) (passwords []Password) {
	for index, c := range value {
		if c != '=' {
			continue
		}
		start := strings.LastIndexAny(strings.TrimRight(value[:index], " "), " \n?&;,/=") + 1
		if !namesCredential(value[start:index]) {
			continue
		}
		match := pairValuePattern().FindStringSubmatch(value[index+1:])
		if password := strings.Join(match[1:], ""); password != "" {
			end := index + 1 + strings.Index(match[0], password) + len(password)
			passwords = append(passwords, Password{Value: password, Delimited: value[start:end]})
		}
	}
	return passwords
}

// Decode returns the password with its percent-encoding decoded. It does not use net/url, which the guest does not link.
func (p Password) Decode() string {
	var decoded strings.Builder
	for rest := p.Value; rest != ""; rest = rest[1:] {
		c := rest[0]
		if c == '%' && len(rest) >= 3 {
			if code, err := strconv.ParseUint(rest[1:3], 16, 8); err == nil {
				c = byte(code)
				rest = rest[2:]
			}
		}
		decoded.WriteByte(c)
	}
	return decoded.String()
}

// IsDistinctive reports whether text is unlikely to occur in other text by chance, as a plain word would.
func IsDistinctive(text string) bool {
	return len(text) >= MinLength && (strings.ContainsAny(text, "!#$%^&*") || containsToken(text, MinLength))
}
