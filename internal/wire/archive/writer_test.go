package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestStandardReaderReadsEveryHeader(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // the values need not be secret
	var packed bytes.Buffer
	writer := &paxWriter{output: bufio.NewWriter(&packed)}
	var headers []*tar.Header
	for length := 1; length < 1100; length++ { // a record's length gains a digit at 10, 100 and 1,000
		header := &tar.Header{
			Typeflag: tar.TypeReg, Name: "\xff" + strings.Repeat("n", length), Linkname: strings.Repeat("l", length-1),
			Mode: random.Int64N(0o10000), Uid: random.IntN(2 * maxID), Gid: random.IntN(2 * maxID), Size: int64(length - 1),
			ModTime:    time.Unix(random.Int64N(4*maxNumber)-maxNumber, random.Int64N(1e9)*random.Int64N(2)),
			PAXRecords: map[string]string{"key": strings.Repeat("\n", length)},
		}
		headers = append(headers, header)
		must(t, writer.writeHeader(header, nil))
		_, err := writer.output.WriteString(header.Linkname)
		must(t, err)
	}
	must(t, writer.close())
	reader := newReader(&packed)
	for _, expected := range headers {
		actual, err := reader.Next()
		must(t, err)
		content, err := io.ReadAll(reader)
		must(t, err)
		hasSameNames := actual.Name == expected.Name && actual.Linkname == expected.Linkname
		hasSameOwner := actual.Uid == expected.Uid && actual.Gid == expected.Gid
		if !hasSameNames || !hasSameOwner || actual.Mode != expected.Mode || !actual.ModTime.Equal(expected.ModTime) ||
			actual.PAXRecords["key"] != expected.PAXRecords["key"] || string(content) != expected.Linkname {
			t.Fatalf("got %+v, expected %+v", actual, expected)
		}
	}
	if _, err := reader.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("after the last entry: %v", err)
	}
}

func TestHeaderHoldsSizeOver8GiB(t *testing.T) {
	var packed bytes.Buffer
	writer := &paxWriter{output: bufio.NewWriter(&packed)}
	must(t, writer.writeHeader(&tar.Header{Typeflag: tar.TypeReg, Name: "file", Size: maxNumber + 2}, nil))
	must(t, writer.output.Flush())
	if header, err := newReader(&packed).Next(); err != nil || header.Size != maxNumber+2 {
		t.Errorf("got %+v, %v", header, err)
	}
}
