package dockerfile

import (
	"encoding/json"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth/internal/image/build/plan"
)

func lookupTestImage(name string) (json.RawMessage, error) {
	switch name {
	case "base":
		return json.RawMessage(`{"Env":["PATH=/bin","FROM_BASE=1"],"Cmd":["sh"]}`), nil
	case "triggers":
		return json.RawMessage(`{"OnBuild":["ENV TRIGGERED=yes","RUN echo $TRIGGERED"]}`), nil
	}
	return nil, errors.New("no image is called " + name)
}

func createTestPlan(t *testing.T, request plan.Request) *plan.Plan {
	t.Helper()
	result, err := CreatePlan(request, lookupTestImage)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestErrorsNameTheLine(t *testing.T) {
	for text, expected := range map[string]string{ //nolint:gosec // test data
		"FROM base\n\nFROB x":                                "line 3: unknown instruction: FROB",
		"FROM base\nCOPY --frob a b":                         "line 2: unknown flag: --frob",
		"FROM base\nRUN --mount=type=secret,id=a true":       "line 2: RUN --mount=type=secret is not supported",
		"FROM base\nRUN --mount=type=ssh true":               "line 2: RUN --mount=type=ssh is not supported",
		"FROM base\nRUN --mount=type=cache true":             "line 2: RUN --mount needs a target",
		"FROM base\nRUN --network=host true":                 "line 2: RUN --network=host is not supported",
		"FROM base\nRUN --security=insecure true":            "line 2: RUN --security is not supported",
		"FROM base\nRUN --device=vendor.com/gpu true":        "line 2: RUN --device is not supported",
		"FROM base\nRUN []":                                  "line 2: RUN has no command",
		"FROM base\nRUN <<END\necho":                         "line 2: unterminated heredoc",
		"FROM base\nADD https://example.com/a.git#main /src": "line 2: ADD of a git repository is not supported",
		"FROM base\nADD git@example.com:a/b.git /src":        "line 2: ADD of a git repository is not supported",
		"FROM base\nADD --checksum=md5:00 http://a/b /":      "line 2: --checksum=md5:00 is not",
		"FROM base\nADD --checksum=sha256:00 file /":         "line 2: ADD --checksum needs exactly one source",
		"FROM base\nCOPY http://a/b /":                       "line 2: COPY cannot download a URL",
		"FROM base\nCOPY --chmod=99 a b":                     "line 2: --chmod=99 is neither",
		"FROM base\nCOPY --link --chown=app a b":             "line 2: --chown=app must be numeric",
		"FROM base AS a\nCOPY --from=a x y":                  "line 2: --from=a must name an earlier stage",
		"FROM base\nCOPY --from=$STAGE x y":                  "line 2: --from=$STAGE cannot contain a variable",
		"FROM base\nCOPY --from=absent x y":                  "line 2: no image is called absent",
		"FROM base\nEXPOSE 70000":                            "line 2: EXPOSE 70000 is not a port",
		"FROM base\nSTOPSIGNAL SIGFROB":                      "line 2: STOPSIGNAL SIGFROB is not a signal",
		"FROM absent AS a\nFROM a":                           "line 1: no image is called absent",
		"# comment\nFROM $UNSET":                             "line 2: the image name $UNSET is empty",
		"FROM --platform=linux/s390x base":                   "line 1: FROM --platform=linux/s390x is not supported",
		"RUN true\nFROM base":                                "line 1: RUN comes before the first FROM",
		"FROM base\nENV A=\xff":                              "line 2: the instruction is not valid UTF-8",
		"ARG A":                                              "Dockerfile: it has no FROM instruction",
		"F\x00R\x00O\x00M\x00":                               "save it as UTF-8",
	} {
		_, err := CreatePlan(plan.Request{FileName: "Dockerfile", Dockerfile: []byte(text)}, lookupTestImage)
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got error %v, expected %q", text, err, expected)
		}
	}
}

func TestBOMAndCRLFGiveTheSamePlan(t *testing.T) {
	const text = "# escape=\\\nFROM base\nRUN echo a \\\n  b\nRUN <<END\n#!/bin/sh\necho c\nEND\nCOPY <<END /file\ncontent\nEND\n"
	expected := createTestPlan(t, plan.Request{Dockerfile: []byte(text)})
	actual := createTestPlan(t, plan.Request{Dockerfile: []byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))})
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("got %+v, expected %+v", actual, expected)
	}
}

func TestPlanHasOnlyTheNeededStages(t *testing.T) {
	const text = `FROM absent AS unused
RUN --network=host false
FROM base AS tools
FROM base AS mounted
FROM scratch AS Target
COPY --from=TOOLS /a /a
RUN --mount=from=mounted,target=/m true
FROM absent`
	var names []string
	for _, stage := range createTestPlan(t, plan.Request{Dockerfile: []byte(text), Target: "target"}).Stages {
		if stage.Name != "" {
			names = append(names, stage.Name)
		}
	}
	if expected := []string{"tools", "mounted", "target"}; !slices.Equal(names, expected) {
		t.Errorf("got the stages %q, expected %q", names, expected)
	}
}

func TestArgScopes(t *testing.T) {
	const text = `ARG IMAGE=absent GLOBAL=global HIDDEN=hidden
FROM --platform=$BUILDPLATFORM $IMAGE AS parent
ARG GLOBAL TARGETARCH UNSET GIVEN=default DERIVED=${GLOBAL}-$FROM_BASE
FROM parent
RUN true`
	result := createTestPlan(t, plan.Request{Dockerfile: []byte(text), Args: map[string]string{"IMAGE": "base", "GIVEN": "", "EXTRA": "1"}})
	env := result.Stages[len(result.Stages)-1].Steps[0].Run.Env
	expected := []string{"PATH=/bin", "FROM_BASE=1", "GLOBAL=global", "TARGETARCH=" + runtime.GOARCH, "GIVEN=", "DERIVED=global-1"}
	if !slices.Equal(env, expected) {
		t.Errorf("got the environment %q, expected %q", env, expected)
	}
	if config := string(result.Config); config != `{"Env":["PATH=/bin","FROM_BASE=1"],"Cmd":["sh"]}` {
		t.Errorf("the configuration %s differs from the base image's", config)
	}
}

func TestOnBuildTriggersRunOnce(t *testing.T) {
	result := createTestPlan(t, plan.Request{Dockerfile: []byte("FROM triggers AS child\nFROM child")})
	if steps := result.Stages[1].Steps; len(steps) != 1 || !slices.Contains(steps[0].Run.Env, "TRIGGERED=yes") {
		t.Errorf("got the child's steps %+v, expected one RUN with TRIGGERED", steps)
	}
	if len(result.Stages[2].Steps) != 0 || strings.Contains(string(result.Config), "OnBuild") {
		t.Errorf("the grandchild has the steps %+v and the configuration %s", result.Stages[2].Steps, result.Config)
	}
}
