package remote

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/berth/berth/internal/backend"
)

// Machine is what a script sees of the remote host.
type Machine struct {
	// Home is $HOME, and Workdir is where the script started.
	Home    string `json:"home"`
	Workdir string `json:"workdir"`
}

// installScript describes the machine, reads the name and size of the guest for
// it, and asks for the content only if the cache lacks it. The size shows a
// stream that was cut. Each sandbox has a link or copy of its own, so guests
// that no sandbox has used for a week can go.
const installScript = `set -e; cache=%s; guest=%s; uname -sm; echo "$HOME"; pwd; read -r name size; ` +
	`mkdir -p "$cache" "${guest%%/*}"; new="$cache/$name"; ` +
	`if [ -x "$new" ]; then echo kept; else echo send; ` +
	`find "$cache" -type f -links 1 -mtime +7 -exec rm -f {} + 2>/dev/null || :; ` +
	`cat >"$new.$$"; if [ $(wc -c <"$new.$$") -ne "$size" ]; then rm -f "$new.$$"; echo the upload was cut short >&2; exit 1; fi; ` +
	`chmod 755 "$new.$$"; mv -f "$new.$$" "$new"; fi; ` +
	`rm -f "$guest.$$"; ln "$new" "$guest.$$" 2>/dev/null || cp "$new" "$guest.$$"; mv -f "$guest.$$" "$guest" 2>/dev/null || [ "$new" -ef "$guest" ]; rm -f "$guest.$$"`

// InstallGuest puts the guest for the far machine's OS and architecture at the path
// guest. It is uploaded only if the directory cache has none with its content.
// Both paths are sh words. nextScript, if not empty, is a script to run afterwards.
func InstallGuest(ctx context.Context, sh Shell, host backend.Host, cache, guest, nextScript string) (m Machine, err error) {
	script := strings.TrimSuffix(fmt.Sprintf(installScript, cache, guest)+"; "+nextScript, "; ")
	err = runScript(ctx, sh, script, func(out *bufio.Reader, in io.WriteCloser) error {
		var uname, answer string
		if err := readLines(out, &uname, &m.Home, &m.Workdir); err != nil {
			return err
		}
		binary, err := loadGuestBinary(ctx, host, uname)
		if err != nil {
			return localError{err}
		}
		_, err = fmt.Fprintf(in, "%s-%.8x %d\n", backend.GuestName, sha256.Sum256(binary), len(binary))
		if err = errors.Join(err, readLines(out, &answer)); err == nil && answer == "send" {
			_, err = in.Write(binary)
		}
		return err
	})
	return m, err
}

func readLines(r *bufio.Reader, lines ...*string) error {
	for _, line := range lines {
		text, err := r.ReadString('\n')
		if err != nil {
			return err
		}
		*line = strings.TrimSuffix(text, "\n")
	}
	return nil
}

func loadGuestBinary(ctx context.Context, host backend.Host, uname string) ([]byte, error) {
	goos, machine, _ := strings.Cut(strings.ToLower(uname), " ")
	path, err := host.Guest(ctx, goos, strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(machine))
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}
