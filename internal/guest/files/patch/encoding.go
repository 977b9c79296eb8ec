package patch

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth/berth/internal/guest/files/text"
	"github.com/berth/berth/internal/wire"
)

// editAsUTF8 runs edit on content. UTF-16 is converted to UTF-8 for it, and back.
func editAsUTF8(content string, edit func(string) (Outcome, error)) (Outcome, error) {
	utf16 := text.UTF16Encoding(content)
	if utf16 == nil {
		return edit(content)
	}
	decoded := text.DecodeUTF16(content)
	if encoded, _ := utf16.NewEncoder().String(decoded); encoded != content {
		return Outcome{}, wire.Errorf(wire.Invalid, "the file has a UTF-16 BOM and is not valid UTF-16, so an edit would change other bytes")
	}
	out, err := edit(decoded)
	if err != nil {
		return out, err
	}
	if !utf8.ValidString(out.Content) {
		return Outcome{}, wire.Errorf(wire.Invalid, "the new text is not UTF-8, so it cannot be converted to the file's UTF-16")
	}
	if !strings.HasPrefix(out.Content, text.BOM) {
		out.Content = text.BOM + out.Content
	}
	if out.Content, err = utf16.NewEncoder().String(out.Content); err != nil {
		return Outcome{}, fmt.Errorf("encode as UTF-16: %w", err)
	}
	return out, nil
}

// MatchFormat gives content the BOM, line ends and encoding of the old text that it
// replaces. Content with CRLF keeps its line ends, and content that is not UTF-8 is unchanged.
func MatchFormat(old, content string, secrets Secrets) (string, error) {
	if content == "" || !utf8.ValidString(content) {
		return content, nil
	}
	out, err := editAsUTF8(old, func(old string) (Outcome, error) {
		d := newDocument(old, secrets)
		if d.raw == d.view || strings.Contains(content, "\r\n") {
			return Outcome{Content: content}, d.checkEncoding(content, 0, len(old))
		}
		if err := d.checkNewWords(normalizeText(content)); err != nil {
			return Outcome{}, err
		}
		conformed, err := d.applySplices([]splice{{0, len(d.view), normalizeText(content)}})
		return Outcome{Content: conformed}, err
	})
	return out.Content, err
}

// checkNewWords rejects content with a non-ASCII word that a file of unknown encoding lacks.
// A character of such a word may equal an unrelated byte in the view, and would be written as that byte.
func (d *document) checkNewWords(content string) error {
	if !d.unknownEncoding {
		return nil
	}
	isSeparator := func(c rune) bool { return c < utf8.RuneSelf && !unicode.IsLetter(c) }
	existing := map[string]bool{}
	for word := range strings.FieldsFuncSeq(d.view, isSeparator) {
		if !isASCII(word) {
			existing[word] = true
		}
	}
	for word := range strings.FieldsFuncSeq(content, isSeparator) {
		if !isASCII(word) && !existing[word] {
			return d.checkEncoding(word, 0, len(d.raw))
		}
	}
	return nil
}

// checkEncoding rejects a replacement of the bytes from start to end that is
// correct only in some of the encodings that a file which is not UTF-8 may have.
func (d *document) checkEncoding(replacement string, start, end int) error {
	const remedy = "convert the file to UTF-8 with iconv first, or delete it and write it again"
	if !d.unknownEncoding {
		return nil
	}
	if !isASCII(replacement) {
		return wire.Errorf(wire.Invalid, "the file is not UTF-8 and its encoding is unknown, so only ASCII can be written to it; %s", remedy)
	}
	if maySplitCharacter(d.raw, start) || maySplitCharacter(d.raw, end) {
		return wire.Errorf(wire.Invalid, "the file is not UTF-8, and the edit may split a multi-byte character; %s", remedy)
	}
	return nil
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(c rune) bool { return c >= utf8.RuneSelf })
}

// maySplitCharacter reports whether offset can be inside a character. In
// Shift-JIS, GB18030 and Big5, any byte from '0' up can follow a lead byte.
func maySplitCharacter(raw string, offset int) bool {
	return offset > 0 && offset < len(raw) && raw[offset-1] >= utf8.RuneSelf && raw[offset] >= '0'
}

// splitAroundNonASCII divides the replacement of old, which starts at offset in
// the view, so that the non-ASCII characters that it keeps are not rewritten.
func splitAroundNonASCII(offset int, old, replacement string) []splice {
	isNonASCII := func(c rune) bool { return c >= utf8.RuneSelf }
	var splices []splice
	for {
		oldIndex := strings.IndexFunc(old, isNonASCII)
		newIndex := strings.IndexFunc(replacement, isNonASCII)
		if oldIndex < 0 || newIndex < 0 {
			break
		}
		character, size := utf8.DecodeRuneInString(old[oldIndex:])
		if !strings.HasPrefix(replacement[newIndex:], string(character)) {
			break
		}
		splices = appendDifference(splices, offset, old[:oldIndex], replacement[:newIndex])
		offset += oldIndex + size
		old = old[oldIndex+size:]
		replacement = replacement[newIndex+size:]
	}
	return appendDifference(splices, offset, old, replacement)
}

// appendDifference adds the smallest splice, if any, that turns old, which starts at offset in the view, into replacement.
func appendDifference(splices []splice, offset int, old, replacement string) []splice {
	if old == replacement {
		return splices
	}
	head, tail := measureCommonAffixes(old, replacement)
	return append(splices, splice{offset + head, offset + len(old) - tail, replacement[head : len(replacement)-tail]})
}
