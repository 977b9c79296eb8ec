version: 2

project_name: berth

before:
  hooks:
    - make guests "GUESTS=linux-amd64 linux-arm64 darwin-amd64 darwin-arm64" "EGRESS=linux-amd64 linux-arm64"
    - make manual

builds:
  - id: berth
    main: ./cmd/berth
    binary: bin/berth
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    tags: [embedguest]
    ldflags: ["-s -w -X github.com/berth/berth/internal/cli.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - id: berth-modal
    main: ./cmd/berth-modal
    binary: bin/berth-modal
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w"]
    mod_timestamp: "{{ .CommitTimestamp }}"

# An archive is a prefix, with bin and share, so it unpacks straight into ~/.local or /usr/local.
archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files:
      - {src: bin/share, dst: share}

nfpms:
  - package_name: berth
    formats: [deb]
    section: devel
    description: Persistent sandboxes for AI agents
    homepage: https://github.com/berth/berth
    maintainer: The Berth authors
    license: MIT
    suggests: [docker.io | podman, git, openssh-client]
    bindir: /usr
    contents:
      - {src: bin/share/man/man1/*, dst: /usr/share/man/man1/}
      - {src: bin/share/doc/berth, dst: /usr/share/doc/berth, type: tree}
      - {src: bin/share/bash-completion/completions/berth, dst: /usr/share/bash-completion/completions/berth}
      - {src: bin/share/zsh/site-functions/_berth, dst: /usr/share/zsh/vendor-completions/_berth}
      - {src: bin/share/fish/vendor_completions.d/berth.fish, dst: /usr/share/fish/vendor_completions.d/berth.fish}
      - {src: deploy/deb/apparmor-profile, dst: /usr/share/berth/apparmor-profile}
    scripts:
      postinstall: deploy/deb/postinst
      preremove: deploy/deb/prerm

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ if eq .Summary .Tag }}{{ .Version }}{{ else }}{{ incpatch .Version }}-{{ .ShortCommit }}{{ end }}"

changelog:
  disable: true
