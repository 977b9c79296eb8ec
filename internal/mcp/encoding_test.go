package mcp_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/text/encoding/unicode"

	"github.com/berth/berth/internal/testbed"
)

// connectToProject returns a client of a native sandbox that has fixture.Dir at /workspace.
func connectToProject(t *testing.T) (client, *testbed.Fixture) {
	fixture := testbed.On(t, "native")
	fixture.Set("docker_forward_env", `["TOKEN"]`)
	fixture.Env = append(fixture.Env, "TOKEN="+secret)
	return connectClient(t, &sdk.CommandTransport{Command: fixture.Command("mcp", "--mount-cwd")}), fixture
}

func readProjectFile(fixture *testbed.Fixture, name string) string {
	fixture.T().Helper()
	content, err := os.ReadFile(filepath.Join(fixture.Dir, name))
	testbed.Must(fixture.T(), err)
	return string(content)
}

func TestEditsDoNotMixEncodings(t *testing.T) {
	t.Parallel()
	c, fixture := connectToProject(t)
	// The first line is "ﾃｽﾄ 表示" with "ﾃｽ" valid as UTF-8 by accident, and the second byte of 表 is a backslash.
	const shiftJIS = "# \xc3\xbd\xc4 \x95\\\x8e\xa6\r\nx = 1\r\n"
	fixture.Write("a.py", shiftJIS)
	for _, rejected := range []args{
		{"path": "a.py", "old_string": "x = 1", "new_string": "x = '日本語'"},
		{"path": "a.py", "old_string": "x = 1", "new_string": "x = '±'"},
		{"path": "a.py", "old_string": "x = 1\r\n", "new_string": "x = '日本語'\r\n"},
		{"path": "a.py", "old_string": `\`, "new_string": "/"},
		{"patch": "*** Begin Patch\n*** Update File: a.py\n-x = 1\n+x = '日本語'\n*** End Patch"},
	} {
		testbed.Contains(t, c.callForText(true, "patch", rejected), "not UTF-8", "iconv")
	}
	firstLine, _, _ := strings.Cut(strings.TrimPrefix(c.call("read_file", args{"path": "a.py"}, "content"), "1|"), "\n")
	for _, newline := range []string{"\n", "\r\n"} {
		testbed.Contains(t, c.callForText(true, "write_file", args{"path": "a.py", "content": firstLine + newline + "日本語"}), "not UTF-8")
	}
	testbed.Equal(t, readProjectFile(fixture, "a.py"), shiftJIS)

	c.call("patch", args{"path": "a.py", "old_string": "x = 1", "new_string": "x = 2"})
	testbed.Equal(t, readProjectFile(fixture, "a.py"), strings.Replace(shiftJIS, "1", "2", 1))
	c.call("write_file", args{"path": "a.py", "content": firstLine + "\nx = 3\n"})
	testbed.Equal(t, readProjectFile(fixture, "a.py"), strings.Replace(shiftJIS, "1", "3", 1))

	// The byte 0xe9 is shown as é, and unrelated text must not be written with it.
	late := strings.Repeat("x\n", 100_000) + "caf\xe9\n"
	fixture.Write("late", late)
	for _, content := range []string{"é", "thé\n"} {
		testbed.Contains(t, c.callForText(true, "write_file", args{"path": "late", "content": content}), "not UTF-8", "iconv")
	}
	testbed.Equal(t, readProjectFile(fixture, "late") == late, true)
}

func TestUTF16IsText(t *testing.T) {
	t.Parallel()
	c, fixture := connectToProject(t)
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		encode := func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			testbed.Must(t, err)
			return encoded
		}
		padding := strings.Repeat("😀 line\r\n", 20_000)
		fixture.Write("a.ps1", encode(padding+"key="+secret+"\r\n名前 = 1\r\n"))
		testbed.Equal(t, c.call("read_file", args{"path": "a.ps1", "limit": 1}, "content", "total_lines"), "1|😀 line\n 20002")
		testbed.Equal(t, c.call("read_file", args{"path": "a.ps1", "offset": -2}, "content"), "20001|key=[masked:TOKEN]\n20002|名前 = 1\n")
		testbed.Equal(t, c.call("search_files", args{"pattern": "名前 = \\d$"}, "matches"), "[map[content:名前 = 1 line:20002 path:a.ps1]]")
		testbed.Equal(t, c.call("search_files", args{"pattern": "^😀 line$"}, "total_count"), "20000")

		diff := c.call("patch", args{"path": "a.ps1", "old_string": "名前 = 1", "new_string": "名前 = 2\né"}, "diff")
		testbed.Contains(t, diff, " key=[masked:TOKEN]", "-名前 = 1", "+名前 = 2")
		c.call("patch", args{"patch": "*** Begin Patch\n*** Update File: a.ps1\n-é\n+→\n*** End Patch"})
		testbed.Equal(t, readProjectFile(fixture, "a.ps1") == encode(padding+"key="+secret+"\r\n名前 = 2\r\n→\r\n"), true)

		testbed.Contains(t, c.callForText(true, "patch", args{"path": "a.ps1", "old_string": "→", "new_string": "[masked:TOKEN]"}),
			"hidden value")
		testbed.Contains(t, c.callForText(true, "write_file", args{"path": "a.ps1", "content": "[masked:TOKEN]"}), "hidden value")
		for _, content := range []string{"新\n", "新\r\n"} {
			c.call("write_file", args{"path": "a.ps1", "content": content})
			testbed.Equal(t, readProjectFile(fixture, "a.ps1"), encode("新\r\n"))
		}

		fixture.Write("a.ps1", encode("日本語")) // It has no NUL byte.
		testbed.Equal(t, c.call("read_file", args{"path": "a.ps1"}, "content"), "1|日本語\n")
		fixture.Write("a.ps1", encode("abc")+"x")
		testbed.Contains(t, c.callForText(true, "patch", args{"path": "a.ps1", "old_string": "a", "new_string": "b"}), "not valid UTF-16")
	}
	fixture.Write("utf32", "\xff\xfe\x00\x00a\x00\x00\x00")
	testbed.Contains(t, c.callForText(true, "read_file", args{"path": "utf32"}), "is not text")
}

func TestIndentedPatchHeaders(t *testing.T) {
	t.Parallel()
	c, fixture := connectToProject(t)
	fixture.Write("a", "one\n")
	fixture.Write("b", "two\n")
	fixture.Write("c", "three\n")
	c.call("patch", args{"patch": "*** Begin Patch\n *** Update File: a\n-one\n+1\n *** Update File: b\n\t*** Move to: moved\n-two\n+2\n" +
		" *** End of File\n  *** Add File: d\n+4\n *** Delete File: c\n *** End Patch"})
	testbed.Equal(t, c.sh("tail *"), "==> a <==\n1\n\n==> d <==\n4\n\n==> moved <==\n2\n")

	c.call("patch", args{"patch": "    *** Begin Patch\n    *** Update File: a\n     1\n    +  5\n    *** End Patch\n"})
	testbed.Equal(t, readProjectFile(fixture, "a"), "1\n  5\n")

	// A header that the file contains is a line of context.
	fixture.Write("manual", "*** Update File: a\n1\n*** End Patch\nend\n")
	c.call("patch", args{"patch": "*** Begin Patch\n*** Update File: manual\n *** Update File: a\n-1\n+2\n" +
		" *** End Patch\n-end\n*** End Patch"})
	testbed.Equal(t, readProjectFile(fixture, "manual")+readProjectFile(fixture, "a"), "*** Update File: a\n2\n*** End Patch\n1\n  5\n")
}
