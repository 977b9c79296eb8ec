package files

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func newPatchRequest(sections string) wire.PatchRequest {
	return wire.PatchRequest{Text: []byte("*** Begin Patch\n" + sections + "\n*** End Patch\n")}
}

func TestEditKeepsASecretAndMasksItInTheDiff(t *testing.T) {
	f := newFixture(t, map[string]string{"file": secretValue + "\nold\n"})
	result, _ := mustCall(f, wire.EditFile, wire.EditRequest{PathRef: newMaskedRef("file"), Old: []byte("old"), New: []byte("new")})
	if result.Replacements != 1 || !strings.HasSuffix(result.Diff, " [masked:TOKEN]\n-old\n+new\n") {
		t.Errorf("got %d replacements and the diff %q", result.Replacements, result.Diff)
	}
	f.assertTree(map[string]string{"file": secretValue + "\nnew\n"})
}

func TestRejectedEditChangesNothing(t *testing.T) {
	contents := map[string]string{"file": "twice twice once " + secretValue + "\n", "binary": "once\x00\x01"}
	f := newFixture(t, contents)
	for _, test := range []struct {
		path, oldText, newText string
		expected               wire.Code
	}{
		{"file", "absent", "x", wire.NoMatch},
		{"file", "twice", "x", wire.Ambiguous},
		{"file", "[masked:TOKEN]", "x", wire.Masked},
		{"file", "once", "[masked:TOKEN]", wire.Masked},
		{"binary", "once", "x", wire.Invalid},
		{"missing", "once", "x", wire.NotFound},
	} {
		request := wire.EditRequest{PathRef: newMaskedRef(test.path), Old: []byte(test.oldText), New: []byte(test.newText)}
		if err := getError(f, wire.EditFile, request); !errors.Is(err, test.expected) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
	f.assertTree(contents)
}

func TestConcurrentEditsAllTakeEffect(t *testing.T) {
	const editCount = 20
	var content strings.Builder
	for index := range editCount {
		fmt.Fprintf(&content, "<%d>", index)
	}
	f := newFixture(t, map[string]string{"file": content.String()})
	var group sync.WaitGroup
	for index := range editCount {
		group.Go(func() {
			request := wire.EditRequest{PathRef: newRef("file"), Old: fmt.Appendf(nil, "<%d>", index), New: []byte("x")}
			if err := getError(f, wire.EditFile, request); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	f.assertTree(map[string]string{"file": strings.Repeat("x", editCount)})
}

func TestPatchSectionsSeeEarlierOnes(t *testing.T) {
	f := newFixture(t, map[string]string{"source": "a\n", "replaced": "old\n"})
	mustCall(f, wire.PatchFiles, newPatchRequest(`*** Update File: source
*** Move to: dir/moved
-a
+b
*** Update File: dir/moved
-b
+c
*** Delete File: replaced
*** Add File: replaced
+new`))
	f.assertTree(map[string]string{"dir/moved": "c\n", "replaced": "new\n"})
}

func TestFailedPatchChangesNothing(t *testing.T) {
	const validSections = "*** Update File: first\n-a\n+b\n*** Delete File: second\n*** Add File: dir/new\n+new\n"
	for name, lastSection := range map[string]string{
		"hunk without a match":       "*** Update File: third\n-absent\n+x",
		"existing file":              "*** Add File: third\n+x",
		"deleted file":               "*** Update File: second\n-a\n+x",
		"failure while applying all": "*** Add File: dir/new/child\n+x",
	} {
		contents := map[string]string{"first": "a\n", "second": "a\n", "third": "a\n"}
		f := newFixture(t, contents)
		err := getError(f, wire.PatchFiles, newPatchRequest(validSections+lastSection))
		if err == nil || !strings.HasPrefix(err.Error(), "no file was changed") {
			t.Errorf("%s: got %v", name, err)
		}
		f.assertTree(contents)
	}
}
