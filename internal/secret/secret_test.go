package secret

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

var testVariables = []wire.Variable{
	{Name: "SHORT_KEY", Value: []byte("abc"), Masked: true},
	{Name: "TOKEN", Value: []byte("Secret-1234"), Masked: true},
	{Name: "LONG_TOKEN", Value: []byte("Secret-1234-5678"), Masked: true},
	{Name: "MODE", Value: []byte("development")},
}

func TestMask(t *testing.T) {
	secrets := FromVariables(testVariables).With(Secret{Name: "TOKEN", Value: []byte("rotated-value")}).WithVariants(strings.ToLower)
	for text, expected := range map[string]string{
		"abc development":          "abc development",
		"a Secret-1234 b":          "a [masked:TOKEN] b",
		"Secret-1234-5678":         "[masked:LONG_TOKEN]",
		"secret-1234.example.test": "[masked:TOKEN].example.test",
		"rotated-value Secret-123": "[masked:TOKEN] Secret-123",
	} {
		if actual := secrets.Mask(text); actual != expected {
			t.Errorf("Mask(%q) = %q, expected %q", text, actual, expected)
		}
	}
}

func TestWriterMatchesAReplacerAtAnySplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	replacer := strings.NewReplacer("Secret-1234-5678", "[masked:LONG_TOKEN]", "Secret-1234", "[masked:TOKEN]")
	fragments := []string{"Secret-", "1234", "-5678", "-", "S", "x"}
	for range 2000 {
		var input, output strings.Builder
		writer := FromVariables(testVariables).NewWriter(&output)
		for range random.IntN(12) {
			input.WriteString(fragments[random.IntN(len(fragments))])
		}
		for rest := input.String(); rest != ""; {
			length := 1 + random.IntN(len(rest))
			if _, err := writer.Write([]byte(rest[:length])); err != nil {
				t.Fatal(err)
			}
			rest = rest[length:]
		}
		if err := writer.Flush(); err != nil {
			t.Fatal(err)
		}
		if expected := replacer.Replace(input.String()); output.String() != expected {
			t.Fatalf("%q became %q, expected %q", input.String(), output.String(), expected)
		}
	}
}

func TestRejectMasks(t *testing.T) {
	if err := RejectMasks("echo [masked:TOKEN]", testVariables); !errors.Is(err, wire.Masked) {
		t.Errorf("the mask of a secret gave %v", err)
	}
	if err := RejectMasks("echo [masked:MODE] [masked:OTHER]", testVariables); err != nil {
		t.Errorf("text that masks no secret gave %v", err)
	}
}
