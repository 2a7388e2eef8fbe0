package conformance

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idraft/idraft/chaos/internal/check"
	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/chaos/internal/rig"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var clientNames = flag.String("clients", "", "the clients to test, of go, java, python and asyncio, with commas between them")

const (
	nodeArgument = "run-as-a-node"
	// token is the name and the secret of the clients' token.
	token = "application"
)

var pythonSource = filepath.Join(sdkDir, "python/src")

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != nodeArgument {
		os.Exit(m.Run())
	}
	if err := rig.RunNode(context.Background(), os.Stdin, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// scenario is a cluster of three processes, the clients that call it, and their history.
type scenario struct {
	testing.TB
	cluster *rig.Cluster
	admin   *client.Client
	callers []*caller
	began   time.Time

	mu      sync.Mutex
	history history.History
}

// newScenario starts a cluster that has a token for all sequences, and no clients yet.
func newScenario(t testing.TB, changes ...func(*rig.Config)) *scenario {
	if *clientNames == "" {
		t.Skip("pass -clients go,java,python,asyncio, or some of them; see docs/chaos.md")
	}
	s := &scenario{TB: t, began: time.Now()}
	s.history.Complete = true
	nodes := rig.Config{Dir: t.TempDir(), Nodes: 3, Command: []string{os.Args[0], nodeArgument}, Now: s.now}
	for _, change := range changes {
		change(&nodes)
	}
	var err error
	s.cluster, err = rig.Start(t.Context(), nodes)
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, s.cluster.Close()) })

	config := client.Config{Token: rig.Token, Timeout: must.Timeout}
	for _, member := range s.cluster.Members() {
		config.Endpoints = append(config.Endpoints, member.Endpoint)
	}
	s.admin, err = client.New(config)
	must.Succeed(t, err)
	t.Cleanup(func() { must.Succeed(t, s.admin.Close()) })
	_, err = s.adminService().CreateToken(t.Context(), &idraftv1.CreateTokenRequest{
		Token: &idraftv1.Token{Name: token, Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"*"}}, Secret: token,
	})
	must.Succeed(t, err)
	return s
}

func (s *scenario) now() time.Duration { return time.Since(s.began) }

func (s *scenario) adminService() idraftv1.AdminServiceClient {
	return idraftv1.NewAdminServiceClient(s.admin.Conn())
}

func (s *scenario) create(def ids.Definition, changes ...func(*ids.Definition)) {
	for _, change := range changes {
		change(&def)
	}
	def = def.WithDefaults()
	must.Succeed(s, s.admin.Ensure(s.Context(), def))
	s.history.Sequences = append(s.history.Sequences, def)
}

// createModes creates a counter named after each mode.
func (s *scenario) createModes() {
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		s.create(ids.DefineCounter(mode.String()), func(d *ids.Definition) { d.Mode = mode })
	}
}

func (s *scenario) leaderStatus() (leader *idraftv1.MemberStatus) {
	must.Eventually(s, "a leader", func() error {
		status, err := s.adminService().Status(s.Context(), new(idraftv1.StatusRequest))
		for _, leader = range status.GetMembers() {
			if leader.GetRole() == idraftv1.MemberRole_MEMBER_ROLE_LEADER {
				return nil
			}
		}
		return errors.Join(err, errors.New("no member leads"))
	})
	return leader
}

// leader returns the index of the node that leads.
func (s *scenario) leader() int {
	name := s.leaderStatus().GetMember().GetName()
	return slices.IndexFunc(s.cluster.Members(), func(m rig.Member) bool { return m.Name == name })
}

// leaderFirst returns the members with the leader first, so that a new client calls that one.
func (s *scenario) leaderFirst() []rig.Member {
	members, leader := s.cluster.Members(), s.leader()
	return slices.Concat(members[leader:], members[:leader])
}

// connect starts each client of -clients.
func (s *scenario) connect(timeout time.Duration, members []rig.Member) {
	for name := range strings.SplitSeq(*clientNames, ",") {
		s.connectOne(name, pythonSource, timeout, members)
	}
}

func (s *scenario) connectOne(name, pythonSource string, timeout time.Duration, members []rig.Member) *caller {
	grpc, http := settings{timeout: timeout, token: token}, settings{timeout: timeout, token: token}
	for _, member := range members {
		grpc.addresses, http.addresses = append(grpc.addresses, member.Endpoint), append(http.addresses, member.HTTP)
	}
	var d driver
	switch name {
	case "go":
		d = goDriver(s.TB, grpc)
	case "java":
		d = javaDriver(s.TB, grpc)
	case "python":
		d = pythonDriver(s.TB, http, pythonSource)
	case "asyncio":
		d = pythonDriver(s.TB, http, pythonSource, "--asyncio")
	default:
		s.Fatalf("unknown client %q in -clients", name)
	}
	c := s.newCaller(name, d)
	s.callers = append(s.callers, c)
	return c
}

func (s *scenario) newCaller(name string, d driver) *caller {
	s.mu.Lock()
	defer s.mu.Unlock()
	// To the checkers, a buffered client is one that mints Snowflake IDs itself.
	s.history.Clients = append(s.history.Clients, history.Client{Name: name, Rising: true, Buffered: name == "go"})
	return &caller{scenario: s, name: name, index: uint16(len(s.history.Clients) - 1), driver: d}
}

// each runs step for all clients at once, and ends the test if it fails for any.
func (s *scenario) each(step func(*caller) error) {
	s.Helper()
	errs := make([]error, len(s.callers))
	var running sync.WaitGroup
	for i, c := range s.callers {
		running.Go(func() {
			if err := step(c); err != nil {
				errs[i] = fmt.Errorf("%s: %w", c.name, err)
			}
		})
	}
	running.Wait()
	must.Succeed(s, errors.Join(errs...))
}

// violations returns the verdict of the checkers. They also doubt a history as short as these,
// so each scenario says itself what must have succeeded.
func (s *scenario) violations() []check.Violation {
	s.history.Incidents = s.cluster.Incidents()
	result := check.History(&s.history)
	s.Logf("%d IDs in %d operations", result.IDs, result.Operations)
	return result.Violations
}

// judge fails the test if the history breaks a rule other than the excused ones.
func (s *scenario) judge(excused ...string) {
	s.Helper()
	for _, v := range s.violations() {
		if !slices.Contains(excused, v.Rule) {
			s.Errorf("%s is broken on %q, %d times: %s", v.Rule, v.Sequence, v.Count, v.Summary)
		}
	}
}

// caller is one client, whose calls are recorded.
type caller struct {
	scenario *scenario
	name     string
	index    uint16
	driver   driver
}

// take makes a call and records it. It returns the numbers that the IDs stand for.
func (c *caller) take(call call) (numbers []int64, err error) {
	s := c.scenario
	index := slices.IndexFunc(s.history.Sequences, func(d ids.Definition) bool { return d.Name == call.sequence })
	def := s.history.Sequences[index]
	op := history.Op{Call: history.Next, Client: c.index, Sequence: uint16(index), Scope: history.ScopeNamed(call.scope), Outcome: history.OK}
	op.Key, _ = strconv.ParseUint(call.key, 10, 64) // 0 stands for none
	if op.Key != 0 {
		op.Call = history.Take // a repeated key gets its old ID, so such IDs need not rise
	}
	if key, err := strconv.ParseUint(call.shardKey, 10, 7); err == nil {
		op.ShardKey = history.ShardKey(key + 1)
	}

	op.Start = s.now()
	got, err := c.driver(call)
	op.End = s.now()
	if err == nil && len(got) != call.count {
		err = fmt.Errorf("got %d IDs for a count of %d", len(got), call.count)
	}

	var ops []history.Op
	formatter := def.Formatter()
	for _, id := range got {
		series, number, parseErr := formatter.Parse(id)
		if call.method == nextText && formatter.Text(series, number) != id {
			parseErr = fmt.Errorf("%q is not in the text form of its sequence", id)
		}
		if err = errors.Join(err, parseErr); parseErr != nil {
			break
		}
		if last := len(ops) - 1; last >= 0 && def.Kind == ids.Counter && ops[last].Period == series.Period && number == ops[last].First+ops[last].Count {
			ops[last].Count++
		} else {
			op.First, op.Count, op.Period = number, 1, series.Period
			ops = append(ops, op)
		}
		numbers = append(numbers, number)
	}
	if err != nil {
		op.First, op.Count, op.Outcome = 0, 0, outcomeOf(err)
		ops, err = append(ops, op), fmt.Errorf("%+v: %w", call, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.history.Ops = append(s.history.Ops, ops...)
	return numbers, err
}

func outcomeOf(err error) history.Outcome {
	switch {
	case errors.Is(err, ids.ErrUnavailable):
		return history.Unknown
	case errors.Is(err, ids.ErrBackwards):
		return history.Backwards
	case errors.Is(err, ids.ErrExhausted), errors.Is(err, ids.ErrUnauthenticated):
		return history.Failed
	}
	return history.Wrong
}

// next calls next on each sequence count times.
func (c *caller) next(count int, sequences ...string) error {
	for _, sequence := range sequences {
		if _, err := c.take(call{method: next, sequence: sequence, count: count}); err != nil {
			return err
		}
	}
	return nil
}

// wantError takes IDs until there is an error, which must be for that reason and come within limit IDs.
func (c *caller) wantError(reason ids.Reason, limit int, sequences ...string) error {
	for _, sequence := range sequences {
		if err := c.next(limit, sequence); !errors.Is(err, reason) {
			return fmt.Errorf("%d calls on %q ended with %v, want %q", limit, sequence, err, reason) //nolint:errorlint // err may be nil
		}
	}
	return nil
}
