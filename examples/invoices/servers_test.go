package main

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/ports"
	"github.com/idraft/idraft/internal/process"
)

// startPostgres starts a private server on a Unix socket, and returns its connection string.
func startPostgres(t *testing.T) string {
	t.Helper()
	programs := findPostgres(t)
	// The path of t.TempDir may be too long for a socket, and only its owner can enter it.
	dir, err := os.MkdirTemp("", "idraft-invoices-")
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, os.RemoveAll(dir)) })
	owner := ownerOf(t, dir)
	start := func(program string, args ...string) *process.Process {
		cmd := exec.Command(filepath.Join(programs, program), append(args, "-D", "data")...)
		// The user's PG variables must not reach this server.
		cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{"LC_ALL=C"}, t.Output()
		running, err := process.Start(cmd, process.Options{User: owner})
		must.Succeed(t, err)
		return running
	}
	must.Succeed(t, start("initdb", "--username=shop", "--auth=trust", "--encoding=UTF8", "--no-sync").Wait().Err)
	server := start("postgres", "-h", "", "-k", dir, "-p", "5432", "-F")
	// A kill would leave its children and its shared memory.
	t.Cleanup(func() { must.Succeed(t, server.Stop(syscall.SIGQUIT, must.Timeout)) })

	database := "host=" + dir + " port=5432 user=shop dbname=postgres sslmode=disable"
	db, err := pgxpool.New(t.Context(), database)
	must.Succeed(t, err)
	defer db.Close()
	must.Eventually(t, "PostgreSQL to start", func() error { return db.Ping(t.Context()) })
	return database
}

// findPostgres returns the folder of the server's programs, which Debian keeps off the path.
func findPostgres(t *testing.T) string {
	t.Helper()
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path)
	}
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(paths) > 0 {
		return filepath.Dir(paths[len(paths)-1])
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("CI must install postgresql: initdb is missing")
	}
	t.Skip("install postgresql to run this test: initdb is missing")
	return ""
}

// ownerOf returns the account that runs the server in dir, or nil for this process's own.
// PostgreSQL refuses to run as root, so root gives dir to nobody.
func ownerOf(t *testing.T, dir string) *syscall.Credential {
	t.Helper()
	if os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("nobody")
	must.Succeed(t, err)
	uid, err := strconv.Atoi(account.Uid)
	must.Succeed(t, err)
	gid, err := strconv.Atoi(account.Gid)
	must.Succeed(t, err)
	must.Succeed(t, os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// startIdraft builds idraft and forms a cluster of one that requires tokens. admin runs a
// command against it, and returns what that prints.
func startIdraft(t *testing.T) (endpoint string, admin func(args ...string) string) {
	t.Helper()
	dir := t.TempDir()
	program, tokenFile := filepath.Join(dir, "idraft"), filepath.Join(dir, "admin.token")
	output(t, exec.Command("go", "build", "-C", "../..", "-buildvcs=false", "-ldflags=-w", "-o", program, "./cmd/idraft"))
	must.Succeed(t, os.WriteFile(tokenFile, []byte("the-admin-token-of-this-test"), 0o600))
	block, err := ports.Reserve(3)
	must.Succeed(t, err)
	t.Cleanup(block.Release)
	endpoint = block.Addresses[0]

	serve := exec.Command(program, "serve", "--name", "n1", "--data", filepath.Join(dir, "data"), "--admin-token-file", tokenFile,
		"--listen", endpoint, "--peer-listen", block.Addresses[1], "--http-listen", block.Addresses[2], "--log-level", "error")
	serve.Env, serve.Stderr = []string{}, t.Output()
	node, err := process.Start(serve, process.Options{})
	must.Succeed(t, err)
	t.Cleanup(func() { node.Kill() })

	admin = func(args ...string) string {
		t.Helper()
		cmd := exec.Command(program, slices.Concat(args, []string{"--endpoints", endpoint, "--token-file", tokenFile, "--timeout", "1m"})...)
		cmd.Env = []string{}
		return output(t, cmd)
	}
	admin("cluster", "init")
	return endpoint, admin
}

// output runs a command that must succeed, and returns what it prints.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := process.Run(cmd); err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &stderr)
	}
	return strings.TrimSpace(stdout.String())
}
