// Package s3test runs a real S3 server, versitygw, on loopback for a test.
package s3test

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/ports"
	"github.com/idraft/idraft/internal/process"
)

const (
	// Bucket is the name of the bucket that a server starts with.
	Bucket = "archive"
	// Region is the server's region.
	Region = "us-east-1"
)

// Server is an S3 server with one bucket. Only the test's own goroutine may stop and restart it.
type Server struct {
	// Address is the server's host and port. It speaks plain HTTP.
	Address string
	// Dir backs the bucket: the object PREFIX/NAME is the file Dir/PREFIX/NAME.
	Dir string
	// AccessKey and SecretKey may do anything.
	AccessKey, SecretKey string

	t       testing.TB
	program string
	home    string
	running *process.Process
}

// Start starts a server that lasts until the test ends. Without versitygw it skips the test,
// or in CI fails it.
func Start(t testing.TB) *Server {
	t.Helper()
	program, err := exec.LookPath("versitygw")
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("CI must install versitygw: %v", err)
	} else if err != nil {
		t.Skipf("to run this test, go install github.com/versity/versitygw/cmd/versitygw@v1.8.0: %v", err)
	}
	block, err := ports.Reserve(1)
	must.Succeed(t, err)
	t.Cleanup(block.Release)

	home := t.TempDir()
	s := &Server{
		Address: block.Addresses[0], Dir: filepath.Join(home, "buckets", Bucket),
		AccessKey: rand.Text(), SecretKey: rand.Text(),
		t: t, program: program, home: home,
	}
	// To the posix back end, each directory is a bucket.
	must.Succeed(t, os.MkdirAll(s.Dir, 0o700))
	must.Succeed(t, os.Mkdir(filepath.Join(home, "metadata"), 0o700))
	t.Cleanup(s.Stop)
	s.Restart()
	return s
}

// URL returns the archive's URL for a prefix in the bucket, in canonical form.
func (s *Server) URL(prefix string) string {
	return fmt.Sprintf("s3://%s?endpoint=http://%s&region=%s", filepath.Join(Bucket, prefix), s.Address, Region)
}

// Env returns what to append to a child's environment so that it can use the server, and looks
// for credentials nowhere else.
func (s *Server) Env() []string {
	return append(NoCredentials(), "AWS_ACCESS_KEY_ID="+s.AccessKey, "AWS_SECRET_ACCESS_KEY="+s.SecretKey)
}

// NoCredentials returns what to append to a child's environment so that it finds no credentials,
// and asks no service for any.
func NoCredentials() []string {
	return []string{
		"AWS_EC2_METADATA_DISABLED=true", "AWS_EC2_METADATA_SERVICE_ENDPOINT=",
		"AWS_ACCESS_KEY_ID=", "AWS_ACCESS_KEY=", "AWS_SECRET_ACCESS_KEY=", "AWS_SECRET_KEY=", "AWS_SESSION_TOKEN=",
		"AWS_PROFILE=", "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull, "AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN=", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=",
	}
}

// Setenv puts such variables in this process's environment until the test ends.
func Setenv(t testing.TB, env []string) {
	t.Helper()
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// Stop kills the server, if it runs. Its objects and its port are kept.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Kill()
		s.running = nil
	}
}

// Restart stops the server and starts it again, with further flags of versitygw such as --readonly.
func (s *Server) Restart(flags ...string) {
	s.t.Helper()
	s.Stop()
	args := append([]string{"--port", s.Address, "--region", Region, "--quiet"}, flags...)
	// With a sidecar, the file system need not have extended attributes.
	args = append(args, "posix", "--sidecar", filepath.Join(s.home, "metadata"), filepath.Dir(s.Dir))
	cmd := exec.Command(s.program, args...)
	cmd.Env = []string{"ROOT_ACCESS_KEY=" + s.AccessKey, "ROOT_SECRET_KEY=" + s.SecretKey, "AWS_EC2_METADATA_DISABLED=true"}
	log := filepath.Join(s.home, "log")
	running, err := process.Start(cmd, process.Options{Log: log})
	must.Succeed(s.t, err)
	s.running = running
	must.Eventually(s.t, "versitygw to start", func() error {
		if !running.Alive() {
			said, _ := os.ReadFile(log)
			s.t.Fatalf("versitygw ended: %v\n%s", running.Wait().Err, said)
		}
		conn, err := net.Dial("tcp", s.Address)
		if err == nil {
			conn.Close()
		}
		return err
	})
}
