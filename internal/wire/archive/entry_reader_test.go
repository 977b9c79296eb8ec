package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

type tarReader interface {
	io.Reader
	Next() (*tar.Header, error)
}

// describeEntries lists what an unpacker would use of each entry, and the final error. It leaves every third content unread.
func describeEntries(reader tarReader) string {
	var text strings.Builder
	for index := 0; ; index++ {
		h, err := reader.Next()
		var content []byte
		if err == nil && index%3 != 2 {
			content, err = io.ReadAll(reader)
		}
		if err != nil {
			return text.String() + err.Error()
		}
		fmt.Fprintf(&text, "%c %q %q %o %d:%d %d %d.%d %q %v %q\n", h.Typeflag, h.Name, h.Linkname, h.Mode, h.Uid, h.Gid, h.Size,
			h.ModTime.Unix(), h.ModTime.Nanosecond(), decodeXattrs(h), parseExtents(h), content)
	}
}

func buildSimpleArchive(t *testing.T) (archive []byte, entryCount int) {
	t.Helper()
	longName := strings.Repeat("name/", 30)
	headers := []*tar.Header{
		{Typeflag: tar.TypeDir, Name: "top/", Mode: 0o1777, ModTime: time.Unix(1700000000, 0)},
		{Typeflag: tar.TypeReg, Name: "top/" + strings.Repeat("\xff", 96), Size: 3, Uid: 1000, Gid: maxID, ModTime: time.Unix(1, 20)},
		{Typeflag: tar.TypeReg, Name: longName + "file", Size: blockSize, ModTime: time.Unix(maxNumber+1, 0)},
		{Typeflag: tar.TypeSymlink, Name: "top/link", Linkname: longName, ModTime: time.Unix(0, 0)},
		{Typeflag: tar.TypeReg, Name: "top/empty", ModTime: time.Unix(0, 0), PAXRecords: encodeXattrs(Xattrs{"user.a=b": {0, '\n'}})},
	}
	var packed bytes.Buffer
	writer := &paxWriter{output: bufio.NewWriter(&packed)}
	for _, header := range headers {
		must(t, writer.writeHeader(header, nil))
		_, err := writer.output.WriteString(strings.Repeat("c", int(header.Size)))
		must(t, err)
	}
	must(t, writer.close())
	return packed.Bytes(), len(headers)
}

func TestEntryReaderParsesUsualHeadersItself(t *testing.T) {
	archive, entryCount := buildSimpleArchive(t)
	reader := newEntryReader(bufio.NewReader(bytes.NewReader(archive)))
	for index := range entryCount {
		if _, err := reader.Next(); err != nil || reader.standard != nil {
			t.Fatalf("entry %d was left to tar.Reader, with the error %v", index, err)
		}
	}
}

func TestEntryReaderAgreesWithStandardReader(t *testing.T) {
	original, _ := buildSimpleArchive(t)
	compare := func(archive []byte) {
		t.Helper()
		expected := describeEntries(newReader(bytes.NewReader(archive)))
		if actual := describeEntries(newEntryReader(bufio.NewReader(bytes.NewReader(archive)))); actual != expected {
			t.Fatalf("got\n%s\nexpected\n%s", actual, expected)
		}
	}
	for length := len(original); length >= 0; length -= 64 {
		compare(original[:length])
	}
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // the values need not be secret
	const replacements = "\x00\x80\xff\n =.+-/0125789xgLS"
	for range 5000 {
		archive := slices.Clone(original)
		block := archive[blockSize*random.IntN(len(archive)/blockSize):][:blockSize]
		isHeader := block[257] == 'u'
		block[random.IntN([]int{40, 270, blockSize}[random.IntN(3)])] = replacements[random.IntN(len(replacements))]
		if isHeader && random.IntN(4) > 0 {
			putOctal(block[148:155], computeChecksum(block))
		}
		compare(archive)
	}
}
