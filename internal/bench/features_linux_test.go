package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

// BenchmarkFeatures gives large inputs to each feature on native, through each interface and SDK.
func BenchmarkFeatures(b *testing.B) {
	testbed.NeedPrograms(b, "python3", "git")
	results := newTable(b, "Time, and peak memory")
	for _, scenario := range []struct {
		name string
		run  func(*featureRun)
	}{
		{"tree", measureTree}, {"streams", measureStreams}, {"project", measureProject},
		{"snapshots", measureSnapshots}, {"fleet", measureFleet}, {"images", measureImages},
	} {
		b.Run(scenario.name, func(b *testing.B) {
			for _, column := range featureColumns {
				b.Run(column.name, func(b *testing.B) {
					scenario.run(&featureRun{benchFixture: newBenchFixture(b, testbed.On(b, "native")), column: column, table: results})
				})
			}
		})
	}
}

// runOnHost runs shell text in the fixture's directory, and returns its output.
func (r *featureRun) runOnHost(format string, args ...any) string {
	r.b.Helper()
	cmd := exec.Command("bash", "-euc", fmt.Sprintf(format, args...))
	cmd.Dir = r.Dir
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	testbed.Must(r.b, err)
	return string(output)
}

// writePackages writes a tree like node_modules. Each package has 19 files and a symbolic link, and they nest up to 8 deep.
func (r *featureRun) writePackages(directory string, packageCount int) {
	parent := directory
	for index := range packageCount {
		if index%8 == 0 {
			parent = directory
		}
		parent = fmt.Sprintf("%s/node_modules/package-%d", parent, index)
		for file := range 19 {
			content := strings.Repeat("module.exports = require('./other');\n", 1+file*3) + fmt.Sprintf("// id-%d-%d\n", index, file)
			r.Write(fmt.Sprintf("%s/lib%d/file%d.js", parent, file%3, file), content)
		}
		testbed.Must(r.b, os.Symlink("lib0/file0.js", filepath.Join(r.Dir, parent, "index.js")))
	}
}

func measureTree(r *featureRun) {
	const digestScript = "cd %s && find . -type f -printf '%%p %%s\\n' -o -printf '%%p %%l\\n' | sort | cksum"
	r.writePackages("source", r.scaleSize(500))
	r.sandbox()
	r.measureText("A tree of 10,000 files and links: upload", uploadTree, "", r.Dir+"/source", "tree")
	r.measureText("Search it", searchTree, "id-1-18", "tree/node_modules", "id-1-18$")
	r.measureText("Download that tree", downloadTree, "", "tree", r.Dir+"/copy")
	testbed.Equal(r.b, r.runOnHost(digestScript, "copy"), r.runOnHost(digestScript, "source"))
}

func measureStreams(r *featureRun) {
	size := r.scaleSize(256 << 20)
	r.runOnHost(`head -c %d <(yes 'ok  "compiled" module/päckage 0.25s, with a line of usual length') >source`, size)
	r.sandbox()
	r.measureText("A file of 256 MiB: upload", uploadFile, "", r.Dir+"/source", "file")
	r.measureText("Download that file", downloadFile, "", "file", r.Dir+"/copy")
	r.runOnHost("cmp source copy; rm source copy")
	r.measureBulk("Stream it as a command's output", streamOutput, size, "cat file", "default")
	r.measureBulk("The same as server-sent events", streamOutputEvents, size, "cat file", "default")
	r.measureBulk("Stream 8 MiB through a terminal", streamTerminal, size/32, fmt.Sprintf("head -c %d file", size/32))
	r.sh("python3 -m http.server %d >/dev/null 2>&1 & until (: </dev/tcp/127.0.0.1/%[1]d) 2>/dev/null; do sleep 0.01; done", previewPort)
	r.measureBulk("Download the file from a port, or a preview", fetchPreview, size, "file")

	r.OK("code", "run", "1")
	lineCount := r.scaleSize(50_000)
	printLines := fmt.Sprintf("for i in range(%d): print('x' * 999)\n'do' + 'ne'", lineCount)
	r.measureBulk("A cell that prints 50 MB: streamed", streamCell, lineCount*1000, printLines)
	r.measureText("The same, truncated", runCell, "", printLines)
	r.measureBulk("A cell that displays 15 MB of HTML", displayCell, lineCount*300,
		fmt.Sprintf("class Page:\n def _repr_html_(self): return 'x' * %d\nPage()", lineCount*300))
}

func measureProject(r *featureRun) {
	fileCount := r.scaleSize(5000)
	makeTree(r.Fixture, "small", fileCount)
	lineCount := r.scaleSize(1_000_000)
	r.runOnHost("seq -f '%%049.0f' %d >large", lineCount)
	r.OK("create", "--copy-cwd")
	const appendLine = `for file in small/*/*; do echo %s >>$file; done`
	r.sh(appendLine, "sandbox")
	r.measureBulk("A project with 5,000 changed files: diff", diffProject, fileCount*100, r.Dir)
	r.measureText("Apply them", applyProject, "", r.Dir)
	r.runOnHost(appendLine, "host")
	r.measureText("Sync as many", syncProject, "", r.Dir)
	testbed.Equal(r.b, r.sh("cat small/*/* | grep -cx 'sandbox\\|host'"), fmt.Sprintln(2*fileCount))

	r.sh("sed -i '0~100s/^0/x/' large")
	r.measureBulk("A file of 50 MB with 10,000 changed lines: diff", diffProject, lineCount/100*400, r.Dir)
	r.measureText("Apply it", applyProject, "", r.Dir)
	testbed.Equal(r.b, r.runOnHost("grep -c ^x large"), fmt.Sprintln(lineCount/100))
}

func measureSnapshots(r *featureRun) {
	count := r.scaleSize(200)
	r.sandbox()
	r.measureRow("Save 200 snapshots, with a new file in each", saveSnapshot, func() {
		for index := range count {
			r.sh("echo %d >file%[1]d", index)
			r.invoke(saveSnapshot, fmt.Sprint("s", index))
		}
	})
	last := fmt.Sprint("s", count-1)
	r.measureText("List them", listSnapshots, last)
	r.sh("rm file*")
	r.measureText("Restore the last", restoreSnapshot, "", last)
	testbed.Equal(r.b, r.sh("cat file* | wc -l"), fmt.Sprintln(count))
}

func measureFleet(r *featureRun) {
	forkCount := r.scaleSize(300)
	r.sandbox()
	lastTask := fmt.Sprint("try-", forkCount)
	r.measureText("Fork 300 with a label", createForks, lastTask, strconv.Itoa(forkCount))
	r.measureText("List them by that label", listForks, lastTask)
	r.OK("rm", "--label", "role=try", "--purge", "--yes")

	entries := make([]string, r.scaleSize(1000))
	for index := range entries {
		entries[index] = fmt.Sprintf("*.host-%d.test:443", index)
	}
	r.measureText("Add 1,000 network rules", denyEntries, "", entries...)
	testbed.Equal(r.b, strings.Count(r.OK("network", "ls", "--json"), ".test:443"), len(entries))

	serviceCount := r.scaleSize(50)
	r.measureRow("Start 50 services", startService, func() {
		for range serviceCount {
			r.invoke(startService, "exec sleep 600")
		}
	})
	testbed.Equal(r.b, strings.Count(r.OK("jobs", "ls"), "exec sleep 600"), serviceCount)
}

func measureImages(r *featureRun) {
	r.AddImage(testbed.Busybox)
	r.sandbox()
	r.measureText("Import an image of 50 layers", importImage, "imported", r.writeImageArchive(r.scaleSize(50)))

	stepCount := r.scaleSize(200)
	dockerfile := "FROM " + testbed.Busybox + "\n"
	for index := range stepCount / 2 {
		r.Write(fmt.Sprint("context/file", index), "1\n")
		dockerfile += fmt.Sprintf("COPY file%d /input/\nRUN cat /input/file%[1]d >>/total\n", index)
	}
	r.Write("context/Dockerfile", dockerfile)
	r.measureText("Build 200 steps", buildImage, "", r.Dir+"/context")
	r.measureText("Build them again, cached", buildImage, "", r.Dir+"/context")
	testbed.Equal(r.b, r.OK("exec", "--task", "built", "--image", "built", "wc -l </total"), fmt.Sprintln(stepCount/2))

	store, err := berth.OpenImageStore(r.Options())
	testbed.Must(r.b, err)
	tagCount := r.scaleSize(200)
	for index := range tagCount {
		_, err := store.Tag(r.ctx, "imported", fmt.Sprint("copy-", index))
		testbed.Must(r.b, err)
	}
	r.measureText("List 200 images", listImages, "copy-1")
}

// writeImageArchive returns the path of an archive as `docker save` writes it. Each layer has 40 files of 25 kB.
func (r *featureRun) writeImageArchive(layerCount int) string {
	r.runOnHost(`mkdir archive; cd archive
		for index in $(seq %d); do
			mkdir $index; head -c 1000000 /dev/urandom | split -b 25000 - $index/file; tar -cf $index.tar $index; rm -r $index
			layers+=("\"$index.tar\""); digests+=("\"sha256:$(sha256sum <$index.tar | head -c 64)\"")
		done
		IFS=,
		echo "{\"os\":\"linux\",\"architecture\":\"%s\",\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[${digests[*]}]}}" >config.json
		echo "[{\"Config\":\"config.json\",\"Layers\":[${layers[*]}]}]" >manifest.json
		tar --remove-files -cf ../image.tar *`, layerCount, runtime.GOARCH)
	return filepath.Join(r.Dir, "image.tar")
}
