# Stricter linters. `make lint` applies them to the lines changed since the Makefile's LINT_BASE.
version: "2"

linters:
  default: none
  enable:
    - gocritic
    - gosec
    - lll
    - modernize
    - revive
  settings:
    gosec:
      excludes:
        # Running programs, and opening paths and addresses that the user names, is what Berth is for.
        - G204
        - G304
        - G702
        - G703
        # A sandbox's files must be readable by its user. The directory above them keeps other users out.
        - G301
        - G302
        - G306
    lll:
      line-length: 140

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
