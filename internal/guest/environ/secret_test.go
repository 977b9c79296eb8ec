package environ

import (
	"strings"
	"testing"

	"github.com/berth/berth/internal/wire"
)

func TestOnlySecretsAreConcealed(t *testing.T) {
	const never, forwardedOnly, always = 0, 1, 2
	for pair, expected := range map[string]int{
		"ROOT=/workspace": never, "MODE=development": never, "AWS_REGION=eu-central-1": never, "LANG=en_US.UTF-8": never,
		"GIT_AUTHOR_NAME=Build Robot": never, "EMAIL=robot@example.com": never, "API=https://api.example.com/v2?page=1": never,
		"SEARCH_PATH=/tmp/tmp.Xa9bQ2kL7p/bin": never, "IMAGE=python3.13-bookworm": never, "NODE_OPTIONS=--max-old-space-size=4096": never,
		"CLASS=DefaultHttpHandler": never, "AUTH_MODE=development": never, "KEYCLOAK_URL=http://localhost:8080": never,
		"AUTH_URL=https://auth.example.com/token": never, "DEPLOY_KEY_PATH=/deploy-keys": never, "TOKEN_FILE=secrets/oauth2token.json": never,
		"GIT_SHA=3f2a9c1d8e7b6a5f4c3d2e1f0a9b8c7d6e5f4a3b": never, "REMOTE=ssh://git@example.com/project": never,
		"KEYCLOAK_CLIENT=frontend": never, "PAGE=http://localhost:8080/users/me@example.com": never,

		"KEYCLOAK_ADMIN_PASSWORD=plainword": always, "AUTH_URL=https://app:word@example.com": always,
		"WEBHOOK_URL=https://example.com/hooks/word": always, "X=3f2a9c1d8e7b6a5f4c3d2e1f0a9b8c7d6e5f4a3b": always,
		"SECRET_SHA=3f2a9c1d8e7b6a5f4c3d2e1f0a9b8c7d6e5f4a3b": always, "KEY_FILE=qWeRtYuIoPaSdFgHjK": always,

		"X=Tr0ub4dor": forwardedOnly, "X=my-secret-value": forwardedOnly, "X=summer!rain": forwardedOnly,

		"API_KEY=plainword": always, "DB_PW=plainword": always, "GH_PAT=plainword": always, "pgpassword=plainword": always,
		"DATABASE_URL=postgres://app:word@db/app": always, "DB=Server=db;Password=word": always, "X=https://example.com/?api_key=word": always,
		"OPENAI=sk-a1b2c3d4e5f6a7b8c9d0": always, "X=0f8fad5b-d9cb-469f-a165-70867728950e": always, "X=qWeRtYuIoPaSdFgHjK": always,
	} {
		name, value, _ := strings.Cut(pair, "=")
		for _, forwarded := range []bool{false, true} {
			var store Store
			store.Update([]wire.Variable{{Name: name, Value: []byte(value), Masked: forwarded}})
			isReplaced := store.Current().NewPlaceholderReplacer("salt")(value) != value
			if isReplaced != (expected == always || expected == forwardedOnly && forwarded) {
				t.Errorf("%s with forwarded=%v: concealed is %v", pair, forwarded, isReplaced)
			}
		}
	}
}
