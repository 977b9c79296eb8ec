package code

import (
	_ "embed" // for the kernels
	"strings"

	"github.com/berth/berth/internal/wire"
)

const defaultLanguage = "python"

var (
	//go:embed kernel/kernel.py
	pythonKernel string
	//go:embed kernel/kernel.cjs
	nodeKernel string
	//go:embed kernel/translate.cjs
	nodeTranslator string
)

// language says how to start an interpreter.
type language struct {
	// command is shell text. Its program reads the kernel from stdin.
	command     string
	buildKernel func() string
}

// lookUpLanguage returns the language of the given name.
func lookUpLanguage(name string) (language, error) {
	switch name {
	case "python":
		return language{command: "python3 -u -", buildKernel: func() string { return pythonKernel }}, nil
	case "node", "typescript":
		return language{command: "node --expose-internals - " + name, buildKernel: buildNodeKernel}, nil
	}
	return language{}, wire.Errorf(wire.Invalid, "language %.40q is not supported; use python, node or typescript", name)
}

// buildNodeKernel bundles the kernel's two modules. Node runs stdin in the global scope, so each is in a function.
func buildNodeKernel() string {
	translator := "((module) => {" + nodeTranslator + "return module.exports})({})"
	return "(() => {" + strings.Replace(nodeKernel, `require("./translate.cjs")`, translator, 1) + "})()"
}

func (l language) getProgram() string {
	program, _, _ := strings.Cut(l.command, " ")
	return program
}
