version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Where closing or printing can lose data, the code checks it and a test shows so.
      - linters: [errcheck]
        text: Error return value of `(.*\.Close|fmt\.Fprint(f|ln)?)` is not checked

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/idraft/idraft

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-serial-runners: true
