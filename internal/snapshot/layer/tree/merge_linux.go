package tree

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/snapshot/layer"
)

// materializeLayers implements layer.OperationMaterialize.
func materializeLayers(request layer.MaterializeRequest) error {
	if err := unix.Mkdir(request.TargetDir, 0o700); err != nil {
		return wrapPathError("create", request.TargetDir, err)
	}
	if err := mergeLayers(layer.MergeRequest{LayerDirs: request.LayerDirs, TargetDir: request.TargetDir}, plainFormat); err != nil {
		return err
	}
	rootFD, err := openRoot(request.TargetDir)
	if err != nil {
		return err
	}
	defer closeFD(rootFD)
	rootStat, err := statAt(rootFD, ".")
	if err != nil {
		return wrapPathError("stat", request.TargetDir, err)
	}
	// The root was changed last, so its ctime is the present tick of the file system's clock.
	root, err := (&scanner{format: plainFormat, startTime: rootStat.Ctim.Nano()}).scanTree(rootFD, nil)
	if err != nil {
		return err
	}
	return writeIndex(os.Stdout, getDirIdentity(rootFD), root)
}

// copyRoot implements layer.OperationCopyRoot.
func copyRoot(request layer.MaterializeRequest) error {
	root, err := openView(request.LayerDirs)
	if err != nil {
		return err
	}
	defer root.closeDirs()
	writer, err := newTreeWriter(request.TargetDir, layerFormat)
	if err != nil {
		return err
	}
	defer writer.closeDirs()
	return merger{writer: writer}.copyDirAttributes(diff{path: ".", upper: root}, writer.rootFD)
}

// merger writes the changes that some layers make as one tree.
type merger struct {
	writer        *treeWriter
	usesHardLinks bool
}

func mergeLayers(request layer.MergeRequest, targetFormat format) error {
	root, err := openDiff(request.LayerDirs, request.LowerDirs)
	if err != nil {
		return err
	}
	defer root.closeDirs()
	writer, err := newTreeWriter(request.TargetDir, targetFormat)
	if err != nil {
		return err
	}
	defer writer.closeDirs()
	return merger{writer: writer, usesHardLinks: request.UsesHardLinks}.mergeDir(root, writer.rootFD)
}

func (m merger) mergeDir(dir diff, targetFD int) error {
	added, deletedNames, err := dir.listChanges()
	if err != nil {
		return err
	}
	for _, name := range deletedNames {
		if err := createWhiteout(targetFD, name); err != nil {
			return wrapPathError("create a whiteout for", joinErrorPath(dir.path, name), err)
		}
	}
	var tasks taskGroup
	for index := range added {
		source := &added[index]
		if getType(&source.stat) == unix.S_IFDIR {
			tasks.startTask(func() error { return m.mergeChildDir(dir, source.name, targetFD) })
		} else {
			tasks.runTask(func() error {
				return wrapPathError("copy", joinErrorPath(dir.path, source.name), m.mergeFile(source, targetFD))
			})
		}
	}
	if err := tasks.waitForTasks(); err != nil {
		return err
	}
	return m.copyDirAttributes(dir, targetFD)
}

func (m merger) copyDirAttributes(dir diff, targetFD int) error {
	if len(dir.upper) == 0 { // the root of an empty chain
		return nil
	}
	source, err := layerFormat.readAttributes(dir.upper[0])
	if err == nil {
		err = m.writer.finishDir(targetFD, &source, dir.isOpaque)
	}
	return wrapPathError("copy", dir.path, err)
}

func (m merger) mergeChildDir(parent diff, name string, parentTargetFD int) error {
	dir, err := parent.openChild(name)
	if err != nil {
		return err
	}
	defer dir.closeDirs()
	targetFD, err := createDirAt(parentTargetFD, name)
	if err != nil {
		return wrapPathError("create", dir.path, err)
	}
	defer closeFD(targetFD)
	return m.mergeDir(dir, targetFD)
}

func (m merger) mergeFile(source *entry, targetFD int) error {
	if m.usesHardLinks && unix.Linkat(source.dirFD, source.name, targetFD, source.name, 0) == nil {
		return nil
	}
	opened, err := layerFormat.openFile(source)
	if err != nil {
		return err
	}
	defer closeFD(opened.fd)
	return m.writer.writeFile(targetFD, source.name, &opened)
}
