package shell

import (
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
	"pgregory.net/rapid"

	_ "github.com/berth/berth/internal/rapidseed"
)

var scannedState = &state{
	functionNames: map[string]bool{"f": true},
	Aliases:       map[string]string{"ls": "ls --color=auto", "ll": "ls -l", "load": "source x", "sudo": "sudo "},
}

func TestScanScope(t *testing.T) {
	for expected, texts := range map[captureScope][]string{
		captureNothing: {
			"", "true", "ll -a | grep 'a;b' >out 2>&1", `echo "$(git log) ${HOME}" source`, "make \\\n test &", `[ -f "$x" ] && cat <<<a`,
			"diff <(sort a) <(sort b)", "echo a#b", "./run.sh",
		},
		captureVariables: {
			"cd src && make", "R=$(pwd)/x make", "export A=1 B", "A+=b", `for x in a b; do echo "$x"; done`, "echo $((i++))", "echo ${x:=1}",
			"[ -v 'a[i++]' ]",
		},
		captureAll: {
			"R=$(pwd)/x source fn.sh", "R=`pwd`/x . fn.sh", "R=<(true)x f", "R=$((1))x f", "R=${x:-a b} f", ">out f", "2>&1 f", ">&-f", "{fd}>x f",
			"sour\\\nce x", "if [[ x ]] then f; fi", "if ((1)) then f; fi", "export {-f,} g", "export &>x -f g", "g ( ) { :; }", "$cmd", "load",
			"sudo load", "echo ${ f; }", "read 'BASH_ALIASES[a]'", "cat <<E\n'\nE\nf #'", "for x do f; done", "pushd /", "exit",
		},
	} {
		for _, text := range texts {
			if scope := scanScope(text, scannedState); scope != expected {
				t.Errorf("%q: got scope %d, expected %d", text, scope, expected)
			}
		}
	}
}

// computeMinimumScope returns the scope that a parsed script needs. What runs in a subshell needs none.
func computeMinimumScope(file *syntax.File) (scope captureScope) {
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Subshell, *syntax.ProcSubst:
			return false
		case *syntax.CmdSubst:
			if node.TempFile || node.ReplyVar {
				scope = captureAll
			}
			return false
		case *syntax.FuncDecl, *syntax.CoprocClause:
			scope = captureAll
		case *syntax.DeclClause:
			scope = max(scope, captureVariables)
			if node.Variant.Value != "export" || slices.ContainsFunc(node.Args, func(arg *syntax.Assign) bool {
				return arg.Name == nil && arg.Value.Lit() == "-f"
			}) {
				scope = captureAll
			}
		case *syntax.Assign, *syntax.ForClause, *syntax.ArithmCmd, *syntax.ArithmExp, *syntax.LetClause:
			scope = max(scope, captureVariables)
		case *syntax.ParamExp:
			if node.Exp != nil || node.Index != nil {
				scope = max(scope, captureVariables)
			}
		case *syntax.CallExpr:
			if len(node.Args) == 0 {
				break
			}
			switch node.Args[0].Lit() {
			case "", "f", "load", "source", ".", "set", "eval": // "" is a word with quotes or expansions
				scope = captureAll
			case "cd", "read":
				scope = max(scope, captureVariables)
			}
		}
		return true
	})
	return scope
}

func generateScript(depth int) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		fragments := []string{
			"echo", "ls", "f", "load", "source", ".", "set", "cd", "read", "export", "-f", "x", "R=", "R+=", "2", "/x", "$x", "${x}", "${x:=a b}",
			"$((i++))", "'a;b'", `"a b"`, `$'\''`, `\'`, `\ `, "\\\n", ">o", ">&2", "&>o", "<<<w", "#", "!", "'", `"`, "(", ")", "[[ x ]]", "((1))",
		}
		wrappers := []string{
			"$(%)", `"$(%)"`, "R=$(%)/x", "`%`", "<(%)", "(%)", "{ %; }", "${ %; }", "${x:-%}", "'%'", `"%"`, "if % then %; fi", "if %; then %; fi",
			"for x in %; do %; done", "g() { %; }", "case x in x) %;; esac", "cat <<E\n%\nE\n", "time %",
		}
		var text strings.Builder
		for range rapid.IntRange(1, 4).Draw(t, "length") {
			fragment := rapid.SampledFrom(fragments).Draw(t, "fragment")
			if depth > 0 && rapid.IntRange(0, 3).Draw(t, "nest") == 3 {
				fragment = strings.ReplaceAll(rapid.SampledFrom(wrappers).Draw(t, "wrapper"), "%", generateScript(depth-1).Draw(t, "inner"))
			}
			if text.Len() > 0 {
				text.WriteString(rapid.SampledFrom([]string{" ", " ", " ", "", "; ", " && ", "|", "\n"}).Draw(t, "separator"))
			}
			text.WriteString(fragment)
		}
		return text.String()
	})
}

func TestScanScopeCoversWhatAParserFinds(t *testing.T) {
	parser := syntax.NewParser(syntax.Variant(syntax.LangBash))
	rapid.Check(t, func(t *rapid.T) {
		for _, text := range rapid.SliceOfN(generateScript(2), 100, 100).Draw(t, "scripts") {
			scope := scanScope(text, scannedState)
			file, err := parser.Parse(strings.NewReader(text), "")
			if err != nil {
				continue
			}
			if minimum := computeMinimumScope(file); scope < minimum {
				t.Fatalf("%q: got scope %d, expected at least %d", text, scope, minimum)
			}
		}
	})
}
