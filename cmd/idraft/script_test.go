package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/idraft/idraft/internal/devcluster"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/poll"
	"github.com/idraft/idraft/internal/ports"
	child "github.com/idraft/idraft/internal/process"
)

// TestMain lets the test binary stand in for the program, when started by its name.
func TestMain(m *testing.M) {
	if os.Args[0] == "idraft" {
		main()
	}
	m.Run()
}

// TestScripts runs the transcripts in testdata, with these commands:
//
//	idraft ARGS         runs in-process, and must succeed
//	exits N idraft ARGS must end with exit code N, and print no result
//	reports N idraft …  is the same, but may print a result
//	answer TEXT         puts the next command on a terminal, where TEXT is typed
//	start NAME ARGS     starts a real idraft process that writes NAME.out and NAME.err
//	await FILE REGEXP   waits until the file matches
//	capture VAR FILE RE sets a variable to the first group of a match in the file
//	entries DIR N       the directory must hold that many entries
//	signal NAME SIGNAL  sends that process HUP, INT or TERM
//	halt NAME SIGNAL    does so too, and the process must exit with 0
//	post URL TOKEN BODY calls the HTTP API, and prints the status and the body
//	expand FILE         replaces the variables in a file
//	cluster             starts and forms a cluster of one at $N1
//
// $N1 to $N5 are free addresses for gRPC, with $PEERn and $HTTPn beside them,
// laid out from $PORT as dev does it. $TODAY, $YESTERDAY, $YEAR and $NEXT_YEAR are in
// UTC, as of the start: a transcript that names its periods passes across midnight too.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: setUp,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"idraft":  command(func(s *script, args []string) { s.run(exitSuccess, args) }),
			"exits":   command((*script).exits),
			"reports": command(func(s *script, args []string) { s.runFor(args) }),
			"answer":  command(func(s *script, args []string) { s.typed = args[0] + "\n" }),
			"start":   command((*script).start),
			"await":   command((*script).await),
			"capture": command(func(s *script, args []string) {
				s.Setenv(args[0], regexp.MustCompile(args[2]).FindStringSubmatch(s.ReadFile(args[1]))[1])
			}),
			"entries": command((*script).entries),
			"signal":  command(func(s *script, args []string) { s.Check(s.processes[args[0]].Signal(signals[args[1]])) }),
			"post":    command((*script).post),
			"halt":    command((*script).halt),
			"expand": command(func(s *script, args []string) {
				s.Check(os.WriteFile(s.MkAbs(args[0]), []byte(os.Expand(s.ReadFile(args[0]), s.Getenv)), 0o600))
			}),
			"cluster": command(func(s *script, _ []string) {
				s.start([]string{"n1", "serve", "--name", "n1", "--data", "n1", "--election-timeout", "300ms"})
				s.run(exitSuccess, []string{"cluster", "init"})
			}),
		},
	})
}

// script is the state of one transcript.
type script struct {
	*testscript.TestScript
	typed     string
	processes map[string]*child.Process
}

type scriptKey struct{}

func command(do func(*script, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		s := ts.Value(scriptKey{}).(*script)
		s.TestScript = ts
		do(s, args)
	}
}

func setUp(env *testscript.Env) error {
	block, err := ports.Reserve(5 * devcluster.PortStride)
	if err != nil {
		return err
	}
	env.Defer(block.Release)
	port := int64(block.First)
	env.Values[scriptKey{}] = &script{processes: map[string]*child.Process{}}
	env.Setenv("PORT", fmt.Sprint(port))
	for i := range int64(5) {
		for offset, name := range []string{"N", "PEER", "HTTP"} {
			env.Setenv(fmt.Sprint(name, i+1), loopback(port+devcluster.PortStride*i+int64(offset)))
		}
	}
	// Nothing may reach the default ports, where a developer's cluster can be.
	for variable, from := range map[string]string{
		"ENDPOINTS": "N1", "LISTEN": "N1", "PEER_LISTEN": "PEER1", "HTTP_LISTEN": "HTTP1", "PORT": "PORT",
	} {
		env.Setenv("IDRAFT_"+variable, env.Getenv(from))
	}
	now := time.Now().UTC()
	env.Setenv("TODAY", now.Format(time.DateOnly))
	env.Setenv("YESTERDAY", now.AddDate(0, 0, -1).Format(time.DateOnly))
	env.Setenv("YEAR", fmt.Sprint(now.Year()))
	env.Setenv("NEXT_YEAR", fmt.Sprint(now.Year()+1))
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	return nil
}

// run returns what the command wrote to stdout.
func (s *script) run(want int, args []string) string {
	// Cancel from a timer, because a deadline on the context would override --timeout.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer time.AfterFunc(must.Timeout, cancel).Stop()
	var stdout strings.Builder
	got := run(ctx, &process{
		args:     slices.Concat([]string{"idraft"}, args),
		getenv:   s.Getenv,
		stdin:    strings.NewReader(s.typed),
		stdout:   &stdout,
		stderr:   s.Stderr(),
		terminal: s.typed != "",

		stdoutIsTerminal: s.typed != "",
	})
	s.typed = ""
	fmt.Fprint(s.Stdout(), stdout.String())
	if got != want {
		s.Fatalf("exit code %d, want %d", got, want)
	}
	return stdout.String()
}

// runFor is run for the arguments N idraft ARGS.
func (s *script) runFor(args []string) string {
	code, err := strconv.Atoi(args[0])
	s.Check(err)
	return s.run(code, args[2:])
}

func (s *script) exits(args []string) {
	if s.runFor(args) != "" {
		s.Fatalf("a failed command printed a result")
	}
}

func (s *script) start(args []string) {
	name := args[0]
	stdout, outErr := os.Create(s.MkAbs(name + ".out"))
	stderr, errErr := os.Create(s.MkAbs(name + ".err"))
	program, programErr := os.Executable()
	s.Check(cmp.Or(outErr, errErr, programErr))
	defer stdout.Close()
	defer stderr.Close()

	cmd := exec.Command(program, args[1:]...)
	cmd.Args[0] = "idraft"
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.MkAbs("."), stdout, stderr
	for _, variable := range []string{"IDRAFT_LISTEN", "IDRAFT_PEER_LISTEN", "IDRAFT_HTTP_LISTEN", "IDRAFT_PORT", "TMPDIR", "GORACE", "GOCOVERDIR"} {
		cmd.Env = append(cmd.Env, variable+"="+s.Getenv(variable))
	}
	p, err := child.Start(cmd, child.Options{})
	s.Check(err)
	s.processes[name] = p
	s.Defer(func() { p.Kill() })
}

func (s *script) await(args []string) {
	pattern := regexp.MustCompile(args[1])
	s.Check(poll.Until(context.Background(), must.Timeout, args[0]+" to match", func() error {
		if text := s.ReadFile(args[0]); !pattern.MatchString(text) {
			return fmt.Errorf("it holds:\n%s", text)
		}
		return nil
	}))
}

func (s *script) entries(args []string) {
	found, err := os.ReadDir(s.MkAbs(args[0]))
	s.Check(err)
	if fmt.Sprint(len(found)) != args[1] {
		s.Fatalf("%s holds %v", args[0], found)
	}
}

func (s *script) post(args []string) {
	request, err := http.NewRequest(http.MethodPost, args[0], strings.NewReader(args[2]))
	s.Check(err)
	request.Header.Set("Authorization", "Bearer "+args[1])
	reply, err := (&http.Client{Timeout: must.Timeout}).Do(request)
	s.Check(err)
	defer reply.Body.Close()
	fmt.Fprint(s.Stdout(), reply.StatusCode, " ")
	_, err = io.Copy(s.Stdout(), reply.Body)
	s.Check(err)
}

var signals = map[string]syscall.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "TERM": syscall.SIGTERM}

func (s *script) halt(args []string) {
	p := s.processes[args[0]]
	s.Check(p.Signal(0)) // fails if it has ended by itself
	s.Check(p.Stop(signals[args[1]], must.Timeout))
	if err := p.Wait().Err; err != nil {
		s.Fatalf("%v\n%s", err, s.ReadFile(args[0]+".err"))
	}
}
