package dockerfile

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/berth/berth/internal/image/build/plan"
)

func TestExpansionIsLimited(t *testing.T) {
	const wordLimit, totalLimit = "and the limit is 16777216", "and the limit is 67108864"
	header := fmt.Sprintf("FROM base\nENV x=%s\nENV a=$x$x\n", strings.Repeat("x", 60_000))
	for name, test := range map[string]struct{ text, expected string }{
		"repetition":           {"LABEL b=" + strings.Repeat("$a", 30_000), wordLimit},
		"replacement":          {"ENV b=${a//x/$a}", wordLimit},
		"quoted brace":         {`ENV b="${a//x/'}'$a}"`, wordLimit},
		"literal replacement":  {"EXPOSE ${a//x/" + strings.Repeat("y", 1000) + "}", wordLimit},
		"nested replacement":   {"ARG s=xxxx\nARG b=" + strings.Repeat("${s//x/", 30) + "x" + strings.Repeat("}", 30), wordLimit},
		"heredoc":              {"COPY <<END /file\n'${a//x/$a}'\nEND", wordLimit},
		"nesting":              {"ENV b=" + strings.Repeat("${c:-", 101) + strings.Repeat("}", 101), "101 levels"},
		"many words":           {strings.Repeat("LABEL b=${x//y/"+strings.Repeat("y", 250)+"}\n", 5), totalLimit},
		"variables of each":    {strings.Repeat("RUN true\n", 400), totalLimit},
		"relative directories": {strings.Repeat("WORKDIR "+strings.Repeat("d", 200)+"\n", 30), "and the limit is 4096"},
	} {
		_, err := CreatePlan(plan.Request{Dockerfile: []byte(header + test.text)}, lookupTestImage)
		if err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("%s: the error is %.200v, expected %q", name, err, test.expected)
		}
	}
}

func TestEstimateIsAnUpperBound(t *testing.T) {
	scope := &variables{"a=" + strings.Repeat("x", 20), "é=xx", "1=x/}"}
	tokens := []string{
		"${a//x/", "${a//", "${é/x/", "${b:-", "${a:+", "${a#", "${1//?/", "${a}", "$a", "$1", "$",
		"}", "}", "}", "/", "'", `"`, `\`, "x", "'$0'",
	}
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // a seeded test
	expandedCount := 0
	for range 10_000 {
		var word strings.Builder
		for range 1 + random.IntN(7) {
			word.WriteString(tokens[random.IntN(len(tokens))])
		}
		p := &planner{}
		result, err := p.expand(syntax{escapeToken: '\\', isHeredoc: random.IntN(2) == 0}, word.String(), scope)
		if err != nil {
			continue
		}
		expandedCount++
		if len(result.Result) > p.evaluatedBytes {
			t.Errorf("%s expands to %d bytes, and the estimate is %d", &word, len(result.Result), p.evaluatedBytes)
		}
	}
	if expandedCount < 1000 {
		t.Errorf("only %d words were valid", expandedCount)
	}
}

func TestPortsAndVariablesAreLimited(t *testing.T) {
	var pairs []string
	for index := range 10_001 {
		pairs = append(pairs, fmt.Sprintf("V%d=1", index))
	}
	for instruction, expected := range map[string]string{
		"EXPOSE" + strings.Repeat(" 0-65535", 4): "and the limit is 196608",
		"ENV " + strings.Join(pairs, " \\\n"):    "variables, and the limit is 10000",
		"ARG " + strings.Join(pairs, " \\\n"):    "variables, and the limit is 10000",
	} {
		_, err := CreatePlan(plan.Request{Dockerfile: []byte("FROM base\n" + instruction)}, lookupTestImage)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%.20s: the error is %.200v, expected %q", instruction, err, expected)
		}
	}
}
