package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// testbed/python.sh and testbed/node.sh install the tools that build the SDKs.
func init() { Engines = append(Engines, "python", "node_modules") }

// The scripts run in an empty directory outside the checkout, and use no registry: the dependencies are the testbed's.
const (
	pythonInstallScript = `
		(cd "$CHECKOUT/sdk/python" && "$BERTH_TEST_PYTHON/python" -m hatchling build --target wheel --directory "$OLDPWD")
		"$BERTH_TEST_PYTHON/python" -m venv --system-site-packages --without-pip .
		bin/python -m pip install --quiet --no-index --disable-pip-version-check ./*.whl`
	typeScriptInstallScript = `
		mkdir source && cp -R "$CHECKOUT"/sdk/typescript/{LICENSE,README.md,package.json,tsconfig.json,src} source
		ln -s "$BERTH_TEST_NODE_MODULES" source/node_modules
		(cd source && npm pack --loglevel warn --offline --pack-destination ..)
		rm -r source
		tar -cf dependency.tar -C "$BERTH_TEST_NODE_MODULES" tar
		echo '{"type": "module"}' >package.json
		npm install --offline --no-audit --no-fund --ignore-scripts ./dependency.tar ./*.tgz`
)

var (
	installPythonSDKOnce     = sync.OnceValues(func() (string, error) { return runInstallScript("python-sdk", pythonInstallScript) })
	installTypeScriptSDKOnce = sync.OnceValues(func() (string, error) { return runInstallScript("typescript-sdk", typeScriptInstallScript) })
)

// InstallPythonSDK builds the wheel, installs it in a virtual environment, and returns the path of that environment's python.
func InstallPythonSDK(t testing.TB) string {
	t.Helper()
	Need(t, "python")
	directory, err := installPythonSDKOnce()
	Must(t, err)
	return filepath.Join(directory, "bin", "python")
}

// InstallTypeScriptSDK builds the npm tarball, installs it in a project, and returns the directory of that project.
func InstallTypeScriptSDK(t testing.TB) string {
	t.Helper()
	Need(t, "node_modules")
	directory, err := installTypeScriptSDKOnce()
	Must(t, err)
	return directory
}

func runInstallScript(name, script string) (directory string, err error) {
	checkout, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout of %s: %w", module, err)
	}
	cmd := exec.Command("bash", "-euc", script)
	cmd.Dir = filepath.Join(filepath.Dir(sharedCache), name)
	cmd.Env = append(os.Environ(), "CHECKOUT="+strings.TrimSpace(string(checkout)))
	if err := os.Mkdir(cmd.Dir, 0o755); err != nil {
		return "", err
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("install %s: %w\n%s", name, err, out)
	}
	return cmd.Dir, nil
}

// NewSDKCommand returns a command, not yet started, that runs a script of the checkout as the fixture's user, with the installed
// SDK of its language and the berth under test on its PATH. It runs a copy, so the script cannot import from the checkout.
func (s *Fixture) NewSDKCommand(scriptPath string, args ...string) *exec.Cmd {
	s.t.Helper()
	var interpreter, directory string
	if filepath.Ext(scriptPath) == ".py" {
		interpreter = InstallPythonSDK(s.t)
		directory = filepath.Dir(filepath.Dir(interpreter))
	} else {
		interpreter = "node"
		directory = InstallTypeScriptSDK(s.t)
	}
	script, err := os.ReadFile(scriptPath)
	Must(s.t, err)
	scriptDirectory, err := os.MkdirTemp(directory, "script-")
	Must(s.t, err)
	Must(s.t, os.Chmod(scriptDirectory, 0o755))
	copyPath := filepath.Join(scriptDirectory, filepath.Base(scriptPath))
	Must(s.t, os.WriteFile(copyPath, script, 0o644))
	return s.NewClientCommand(interpreter, slices.Concat([]string{copyPath}, args)...)
}

// NewClientCommand is Command for another program, which has the berth under test on its PATH.
func (s *Fixture) NewClientCommand(program string, args ...string) *exec.Cmd {
	template := s.Command()
	cmd := exec.Command(program, args...)
	cmd.Dir = template.Dir
	cmd.SysProcAttr = template.SysProcAttr
	cmd.Env = slices.Concat(template.Env, []string{"PATH=" + binDir + string(os.PathListSeparator) + os.Getenv("PATH")})
	return cmd
}
