package inject

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
)

const testValue = "sk-test/value+0123"

func TestAValueIsMaskedWhereverAStreamIsSplit(t *testing.T) {
	// The shorter value is a prefix of the longer one, as after a careless rotation.
	patterns := patternSet{[]byte(testValue), []byte(testValue + "-next")}
	text := "a " + testValue + " sk-test " + testValue + "-next" + testValue + " sk-te"
	expected := patterns.maskText(text)
	if strings.Count(expected, "*") != 3*len(testValue)+len("-next") {
		t.Fatalf("masked as %q", expected)
	}
	earlyBytes := strings.NewReplacer("sk-*", "****", "sk*", "***", "s*", "**")
	for first := range len(text) {
		for second := first; second < len(text); second++ {
			masker := streamMasker{patterns: patterns}
			output := string(masker.maskChunk([]byte(text[:first]), false))
			output += string(masker.maskChunk([]byte(text[first:second]), false))
			output += string(masker.maskChunk([]byte(text[second:]), true))
			if earlyBytes.Replace(output) != expected {
				t.Fatalf("split at %d and %d: got %q, expected %q", first, second, output, expected)
			}
		}
	}
}

func TestAShortPrefixDoesNotStallAStream(t *testing.T) {
	masker := streamMasker{patterns: patternSet{[]byte(testValue)}}
	if output := string(masker.maskChunk([]byte("a task"), false)); output != "a task" {
		t.Errorf("got %q", output)
	}
}

func TestEncodedValuesAreMasked(t *testing.T) {
	patterns := patternSet(listEncodings(testValue))
	texts := []string{url.QueryEscape(testValue), strings.ReplaceAll(testValue, "/", `\/`)}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		texts = append(texts, base64.StdEncoding.EncodeToString([]byte(user+testValue+"!")))
	}
	for _, text := range texts {
		if masked := patterns.maskText(text); strings.Count(masked, "*") < len(testValue) {
			t.Errorf("%q is masked as %q", text, masked)
		}
	}
}

func TestAValueIsMaskedAcrossWebSocketFragments(t *testing.T) {
	const textOpcode, pingOpcode = 1, 9
	longPayload := bytes.Repeat([]byte("x"), maxFramePayload)
	input := slices.Concat(
		encodeFrame(textOpcode, []byte("a "+testValue[:8])), encodeFrame(finalBit|pingOpcode, []byte(testValue)),
		encodeFrame(finalBit, []byte(testValue[8:]+" sk-test")), encodeFrame(finalBit|textOpcode, append(longPayload, 'y')))
	mask := strings.Repeat("*", len(testValue))
	expected := slices.Concat(
		encodeFrame(textOpcode, []byte("a ")), encodeFrame(finalBit|pingOpcode, []byte(mask)),
		encodeFrame(finalBit, []byte(mask+" sk-test")), encodeFrame(textOpcode, longPayload), encodeFrame(finalBit, []byte("y")))
	output, err := io.ReadAll(patternSet{[]byte(testValue)}.newWebSocketReader(bytes.NewReader(input)))
	if err != nil || !bytes.Equal(output, expected) {
		t.Errorf("got %.200q, %v", output, err)
	}
}
