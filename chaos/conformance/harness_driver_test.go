package conformance

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/process"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// sdkDir holds the SDKs and their drivers.
const sdkDir = "../../sdk"

type method string

const (
	next     method = "next"
	nextN    method = "next_n"
	nextText method = "next_text"
	fork     method = "fork"
	bareFork method = "bare_fork"
)

// call is one line for a driver. Its optional fields are empty unless they are set.
type call struct {
	method               method
	sequence             string
	count                int
	scope, key, shardKey string
}

// driver makes a call with one client. It returns the IDs that came before any error.
type driver func(call) ([]string, error)

// settings are what a client is made with.
type settings struct {
	timeout time.Duration
	token   string
	// addresses are those of gRPC, or for Python those of HTTP.
	addresses []string
}

func (s settings) arguments(scheme string) []string {
	arguments := []string{fmt.Sprint(s.timeout.Seconds()), s.token}
	for _, address := range s.addresses {
		arguments = append(arguments, scheme+address)
	}
	return arguments
}

func goDriver(t testing.TB, s settings) driver {
	c, err := client.New(client.Config{Endpoints: s.addresses, Token: s.token, Timeout: s.timeout})
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, c.Close()) })
	return func(call call) (got []string, err error) {
		sequence := c.Sequence(call.sequence)
		if call.scope != "" {
			sequence = sequence.Scope(call.scope)
		}
		if call.method == nextN {
			numbers, err := sequence.NextN(t.Context(), call.count)
			for _, number := range numbers {
				got = append(got, fmt.Sprint(number))
			}
			return got, err
		}
		for range call.count {
			id, err := oneFromGo(t.Context(), sequence, call)
			if err != nil {
				return got, err
			}
			got = append(got, id)
		}
		return got, nil
	}
}

func oneFromGo(ctx context.Context, sequence *client.Sequence, call call) (string, error) {
	switch {
	case call.key != "":
		issued, err := sequence.Issue(ctx, client.Request{Key: call.key})
		return strings.Join(issued.Texts, ""), err
	case call.method == nextText:
		return sequence.NextText(ctx)
	case call.shardKey != "":
		key, _ := strconv.ParseInt(call.shardKey, 10, 64)
		id, err := sequence.NextSharded(ctx, key)
		return fmt.Sprint(id), err
	}
	id, err := sequence.Next(ctx)
	return fmt.Sprint(id), err
}

// javaDriver needs the client to have been built; see docs/chaos.md.
func javaDriver(t testing.TB, s settings) driver {
	target := filepath.Join(sdkDir, "java/idraft-client/target")
	libraries, err := os.ReadFile(filepath.Join(target, "classpath.txt"))
	if err != nil {
		t.Fatalf("build the Java client first, with `mvn -f sdk/java package -pl idraft-client -am -DskipTests`: %v", err)
	}
	classPath := filepath.Join(target, "classes") + string(os.PathListSeparator) + strings.TrimSpace(string(libraries))
	// Java starts sooner without the optimizing compiler.
	arguments := []string{"-XX:TieredStopAtLevel=1", "-cp", classPath, filepath.Join(sdkDir, "conformance/Driver.java")}
	return startDriver(t, exec.Command("java", append(arguments, s.arguments("")...)...))
}

// pythonDriver imports the package idraft from source.
func pythonDriver(t testing.TB, s settings, source string, options ...string) driver {
	arguments := append([]string{"-B", filepath.Join(sdkDir, "conformance/driver.py")}, options...)
	cmd := exec.Command("python3", append(arguments, s.arguments("http://")...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+source)
	return startDriver(t, cmd)
}

// driverProcess matches the answers of a driver with the calls that wait for them.
type driverProcess struct {
	*process.Process
	stdin io.Writer

	mu      sync.Mutex
	waiting []chan []string // by the number of the call
}

func startDriver(t testing.TB, cmd *exec.Cmd) driver {
	stdin, err := cmd.StdinPipe()
	must.Succeed(t, err)
	answers, stdout := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdout, t.Output()
	d := &driverProcess{stdin: stdin}
	d.Process, err = process.Start(cmd, process.Options{OwnGroup: true, OnExit: func(process.Exit) { _ = stdout.Close() }})
	must.Succeed(t, err)
	t.Cleanup(func() { d.Kill() })
	go d.deliver(bufio.NewReader(answers))
	return d.call
}

func (d *driverProcess) deliver(answers *bufio.Reader) {
	for {
		line, err := answers.ReadString('\n')
		if err != nil {
			return
		}
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 4)
		if number, err := strconv.Atoi(fields[0]); err == nil && len(fields) == 4 {
			d.mu.Lock()
			d.waiting[number] <- fields[1:]
			d.mu.Unlock()
		}
	}
}

func (d *driverProcess) call(c call) ([]string, error) {
	answer := make(chan []string, 1)
	d.mu.Lock()
	number := len(d.waiting)
	d.waiting = append(d.waiting, answer)
	d.mu.Unlock()
	if _, err := fmt.Fprintf(d.stdin, "%d\t%s\t%s\t%d\t%s\t%s\t%s\n", number, c.method, c.sequence, c.count, c.scope, c.key, c.shardKey); err != nil {
		return nil, err
	}
	select {
	case fields := <-answer:
		return strings.Fields(fields[0]), errorNamed(fields[1], fields[2])
	case <-d.Done():
		return nil, fmt.Errorf("the driver has ended: %v", d.Wait().State)
	case <-time.After(2 * must.Timeout):
		return nil, errors.New("the call has outlasted its deadline by far")
	}
}

// errorNamed returns an error that matches the reason of that name, or nil for no name.
func errorNamed(reason, message string) error {
	if reason == "" {
		return nil
	}
	named := &idraftv1.Error{Reason: idraftv1.Reason(idraftv1.Reason_value["REASON_"+strings.ToUpper(reason)]), Message: message}
	return named.AsError()
}
