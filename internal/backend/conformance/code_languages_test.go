package conformance

import (
	"bytes"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/testbed"
)

// cellCase is code, and its stdout followed by the text of its last expression or the last line of its error.
type cellCase struct{ code, expected string }

func checkCells(t *testing.T, sandbox *berth.Sandbox, language string, cases []cellCase) {
	t.Helper()
	for _, cell := range cases {
		result := runCode(t, sandbox, berth.Code{Language: language, Text: cell.code})
		got := result.Stdout.Text + result.Text()
		if result.Error != nil {
			got += result.Error.Name + ": " + result.Error.Value
		}
		if got != cell.expected {
			t.Errorf("%q: got %q, expected %q", cell.code, got, cell.expected)
		}
	}
}

// openWithHostPrograms opens a sandbox that has the host's node and the testbed's Python, which has matplotlib.
func openWithHostPrograms(t *testing.T) (*testbed.Fixture, *berth.Sandbox) {
	t.Helper()
	testbed.Need(t, "python")
	testbed.NeedPrograms(t, "node")
	fixture := testbed.On(t, "local")
	sandbox := fixture.Open("")
	testbed.Sh(t, sandbox, "export PATH="+shellword.Quote(os.Getenv("BERTH_TEST_PYTHON")+":"+os.Getenv("PATH")))
	return fixture, sandbox
}

func TestPythonCells(t *testing.T) {
	t.Parallel()
	fixture, sandbox := openWithHostPrograms(t)
	checkCells(t, sandbox, "python", []cellCase{
		{"x = 1; x", "1"},
		{"x;", ""},
		{"\ufeffif x:\r\n  x += 1\r\nx\r\n", "2"},
		{"    y = 'é'\n    y", "'é'"},
		{"def f():\n  return 1 / 0\nf()", "ZeroDivisionError: division by zero"},
		{"input()", "EOFError: EOF when reading a line"},
		{"import sys; sys.exit(3)", "SystemExit: 3"},
		{"!echo hi\n%matplotlib inline\n'''\n!text'''", "hi\n'\\n!text'"},
		{"import asyncio\nawait asyncio.sleep(0, 3)", "3"},
		{"asyncio.run(asyncio.sleep(0, 4))", "4"},
		{"import multiprocessing\ndef square(n): return n * n\nwith multiprocessing.Pool(1) as p: r = p.map(square, [3])\nr", "[9]"},
		{"import os; os.fork() and os.wait()[1]", "0"},
		{"'é';  # hidden", ""},
		{"x  # shown;", "2"},
		{"pip config list >/dev/null; echo $?", "0\n"},
		{"sys.stdout.close()", ""},
		{"print(1); sys.stdout.detach();", "1\n"},
		{"print(2); exit(1)", "2\nSystemExit: 1"},
		{"sys.stdin.read()", "''"},
	})
	traceback := runCode(t, sandbox, berth.Code{Text: "f()"}).Error.Traceback
	testbed.Contains(t, traceback, `File "<cell 5>", line 2, in f`, "return 1 / 0")
	testbed.Equal(t, strings.Count(traceback, "File "), 2)
	interruptAtFirstOutput(t, sandbox, berth.Code{Text: "print(1); await asyncio.sleep(600)"})

	const richClass = "class A:\n  def _repr_html_(self): return '<b>'\n  def _repr_png_(self): return b'png', {}\nA()"
	display := runCode(t, sandbox, berth.Code{Text: richClass}).Results[0]
	testbed.Equal(t, display.HTML+string(display.PNG), "<b>png")

	const plot = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show()\nplt.rcParams['savefig.format'] = 'svg'\nplt.plot([3]);"
	results := runCode(t, sandbox, berth.Code{Text: plot}).Results
	testbed.Equal(t, len(results), 2)
	_, err := png.Decode(bytes.NewReader(results[0].PNG))
	testbed.Must(t, err)
	testbed.Contains(t, results[1].SVG, "<svg")
	testbed.Equal(t, len(runCode(t, sandbox, berth.Code{Text: "plt.gcf();"}).Results), 0)

	outputDirectory := filepath.Join(fixture.Dir, "plots")
	printed := fixture.OK("code", "run", "--output-dir", outputDirectory, "plt.figure()")
	testbed.Contains(t, printed, filepath.Join(outputDirectory, "result-1.png"))
	testbed.Equal(t, fixture.Berth("code", "run", "1 / 0").Code, 1)
}

func TestNodeCells(t *testing.T) {
	t.Parallel()
	_, sandbox := openWithHostPrograms(t)
	testbed.Sh(t, sandbox, `mkdir -p sub/node_modules/esm; cd sub/node_modules; echo 'exports.n = 7' >cjs.js
echo '{"type": "module", "main": "i.js"}' >esm/package.json; echo 'export default 5; export const six = 6' >esm/i.js; cd ../..`)
	checkCells(t, sandbox, "node", []cellCase{
		{"let x = 1; x", "1"},
		{"const x = 2\nx + 1", "3"},
		{"class x {}\nx", "[class x]"},
		{"let x\nx", ""},
		{"function f() { return g() }\nfunction g() { return 1 }\nf()", "1"},
		{"function g() { return 2 }; f()", "2"},
		{"var a = 1, {b, c: [d = 4, ...e]} = {b: 2, c: []}", ""},
		{"for (var i = 0; i < 3; i++); for (var k in {z: 1}); if (i) var n = 5\nelse n = 6", ""},
		{"[a, b, d, e, i, k, n].join()", "'1,2,4,,3,z,5'"},
		{"{ let inner = 1 }; typeof inner", "'undefined'"},
		{"{a, total: await b}", "{ a: 1, total: 2 }"},
		{"{ console.log(a); }", "1\n"},
		{"const q = await await 3, w = () => q\nawait w()", "3"},
		{"try { await Promise.reject(new Error('no')) } catch (error) { console.log(error.message) }", "no\n"},
		{"for await (const v of [1, Promise.resolve(2)]) console.log(v)\n5", "1\n2\n5"},
		{"async function later() { await 0; return 8 }\nlater()", "8"},
		{"process.chdir('sub')", ""},
		{"import five, {six as s} from 'esm'\nimport * as path from 'node:path'; five + s + path.sep", "'11/'"},
		{"(await import('esm')).six + require('cjs').n + ' import(x)'", "'13 import(x)'"},
		{"export const exported = 1\nexported", "1"},
		{"require('child_process').execSync('echo child', {stdio: 'inherit'}); console.log('x'.repeat(3))", "child\nxxx\n"},
		{"throw new TypeError('no')", "TypeError: no"},
		{"let = ;", "SyntaxError: Unexpected token (1:6)"},
		{"void Promise.reject(new Error('unhandled'))", ""},
		{"const crypto = 1, JSON = 2, Promise = 3; crypto + JSON + Promise", "6"},
	})
	for _, loop := range []string{
		"for (;;) console.log(1)", "await 0; for (;;);", "await {then() {}}", "for (;;) try { await 0 } catch {}",
	} {
		result := interruptAtFirstOutput(t, sandbox, berth.Code{Language: "node", Text: "console.log(1); " + loop})
		testbed.Equal(t, result.StateLost, false)
	}
	checkCells(t, sandbox, "node", []cellCase{{"q", "3"}})
	traceback := runCode(t, sandbox, berth.Code{Language: "node", Text: "\nnull.field"}).Error.Traceback
	testbed.Contains(t, traceback, ">:2:")
	testbed.Equal(t, strings.Count(traceback, " at "), 1)
	checkCells(t, sandbox, "typescript", []cellCase{{"interface A { n: number }\nconst a: A = {n: 1}; a.n", "1"}})
}
