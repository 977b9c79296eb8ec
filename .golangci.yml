version: "2"

linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    rules:
      - {path: misplaced_test\.go, linters: [misspell]} # its input is misspelt settings
  settings:
    depguard:
      rules:
        # The guest, and what it shares with the host, stay small.
        guest:
          list-mode: lax
          files: ["**/internal/guest/**", "**/internal/wire/**", "**/internal/secret/**", "**/internal/backoff/**", "**/internal/clip/**", "**/internal/shellword/**", "**/cmd/berth-guest/**", "!$test"]
          allow:
            - github.com/berth/berth/internal/backoff
            - github.com/berth/berth/internal/clip
            - github.com/berth/berth/internal/fstree
            - github.com/berth/berth/internal/gostack
            - github.com/berth/berth/internal/guest
            - github.com/berth/berth/internal/secret
            - github.com/berth/berth/internal/shellword
            - github.com/berth/berth/internal/wire
          deny:
            - {pkg: "github.com/berth/berth", desc: the guest imports no host package}
        # The egress program is compiled from embedded sources.
        egress:
          list-mode: lax
          files: ["**/internal/egress/**", "!**/internal/egress/launcher/**", "!$test"]
          allow:
            - github.com/berth/berth/internal/audit
            - github.com/berth/berth/internal/backoff
            - github.com/berth/berth/internal/config/dotenv
            - github.com/berth/berth/internal/egress
            - github.com/berth/berth/internal/fstree
            - github.com/berth/berth/internal/secret
            - github.com/berth/berth/internal/wire
          deny:
            - {pkg: "github.com/berth/berth", desc: the egress program imports only embedded packages}
        # So is berth-layers.
        layers:
          list-mode: lax
          files: ["**/internal/snapshot/layer/**", "**/internal/idmap/**", "**/internal/fstree/**", "**/cmd/berth-layers/**", "!$test"]
          allow:
            - github.com/berth/berth/internal/detach
            - github.com/berth/berth/internal/fstree
            - github.com/berth/berth/internal/gctune
            - github.com/berth/berth/internal/idmap
            - github.com/berth/berth/internal/snapshot/layer
            - github.com/berth/berth/internal/wire/archive
          deny:
            - {pkg: "github.com/berth/berth", desc: berth-layers imports only embedded packages}
        # Drivers, and the packages beside them, know nothing of the state machine.
        drivers:
          list-mode: lax
          files: ["**/internal/backend/**", "**/internal/config/**", "**/internal/fstree/**", "**/internal/image/*.go", "**/internal/snapshot/**", "**/internal/subprocess/**", "**/internal/workspace/**", "!$test"]
          deny:
            - {pkg: "github.com/berth/berth$", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/sandbox", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/manager", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/kanban", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/cli$", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/api", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/dashboard", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/mcp", desc: imports point down}
        # The core reaches drivers through the registry.
        core:
          list-mode: lax
          files: ["**/internal/sandbox/**", "!$test"]
          allow:
            - github.com/berth/berth/internal/backend$
            - github.com/berth/berth/internal/backend/registry
          deny:
            - {pkg: "github.com/berth/berth$", desc: the core imports no driver and nothing above it}
            - {pkg: "github.com/berth/berth/internal/backend/", desc: the core imports no driver and nothing above it}
            - {pkg: "github.com/berth/berth/internal/manager", desc: the core imports no driver and nothing above it}
            - {pkg: "github.com/berth/berth/internal/kanban", desc: the core imports no driver and nothing above it}
            - {pkg: "github.com/berth/berth/internal/cli$", desc: the core imports no driver and nothing above it}
            - {pkg: "github.com/berth/berth/internal/api", desc: the core imports no driver and nothing above it}
            - {pkg: "github.com/berth/berth/internal/dashboard", desc: the core imports no driver and nothing above it}
            - {pkg: "github.com/berth/berth/internal/mcp", desc: the core imports no driver and nothing above it}
        # What front ends share depends on none of them.
        services:
          list-mode: lax
          files: ["**/internal/agent/**", "**/internal/manager/**", "**/internal/kanban/**", "**/internal/gateway/**", "**/internal/profile/**", "**/internal/service/**", "!**/internal/kanban/tools/**", "!$test"]
          deny:
            - {pkg: "github.com/berth/berth/internal/cli$", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/api", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/dashboard", desc: imports point down}
            - {pkg: "github.com/berth/berth/internal/mcp", desc: imports point down}
        # Front ends are adapters.
        front-ends:
          list-mode: lax
          files: ["**/internal/cli/**", "**/internal/api/**", "**/internal/dashboard/**", "**/internal/e2b/**", "**/internal/mcp/**", "!$test"]
          allow:
            - github.com/berth/berth/internal/backend$
            - github.com/berth/berth/internal/backend/registry
          deny:
            - {pkg: "github.com/berth/berth/internal/backend/", desc: front ends go through manager and package berth}
            - {pkg: "github.com/berth/berth/internal/sandbox/store", desc: front ends go through manager and package berth}
            - {pkg: "github.com/berth/berth/internal/egress", desc: front ends go through manager and package berth}
            - {pkg: "github.com/berth/berth/internal/snapshot", desc: front ends go through manager and package berth}

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/berth/berth]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
