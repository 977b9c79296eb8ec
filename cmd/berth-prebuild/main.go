// Command berth-prebuild compiles Berth's guest and host-only programs into a directory, for berth.UsePrograms.
//
//	go run github.com/berth/berth/cmd/berth-prebuild [-guests PLATFORMS] [-hosts PLATFORMS] DIRECTORY
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"

	_ "github.com/berth/berth" // it embeds the sources
	"github.com/berth/berth/internal/guestbin"
	"github.com/berth/berth/internal/sandbox"
)

func main() {
	if err := writePrograms(); err != nil {
		fmt.Fprintln(os.Stderr, "berth-prebuild:", err)
		os.Exit(1)
	}
}

func writePrograms() error {
	defaultPlatform := "linux-" + runtime.GOARCH
	guests := flag.String("guests", defaultPlatform, "the platforms of the sandboxes, as OS-ARCH, separated by commas")
	hosts := flag.String("hosts", defaultPlatform, "the platforms of the Linux machines where your program runs")
	flag.Parse()
	if flag.NArg() != 1 {
		return errors.New("expected one argument, the output directory; see -help")
	}
	buildDir, err := os.MkdirTemp("", "berth-prebuild-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(buildDir) }()
	resolver := guestbin.Resolver{Sources: sandbox.ProgramSources, Cache: buildDir, Progress: os.Stderr}
	return resolver.WritePrebuilt(context.Background(), flag.Arg(0), splitList(*guests), splitList(*hosts))
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
