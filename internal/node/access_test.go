package node

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	adminToken = "the-admin-token-of-this-test"
	// narrowToken may allocate, but not from the hidden sequence, which every request
	// names.
	narrowToken = "narrow"
	// narrowReader and narrowManager have those roles, and likewise not for that sequence.
	narrowReader  = "narrow-reader"
	narrowManager = "narrow-manager"
	// reader and manager have them for every sequence.
	reader     = "reader"
	manager    = "manager"
	hidden     = "hidden"
	secretNote = "for-admins-only"
)

// The methods that each role may call for a sequence of its own, beyond those open to any token.
var (
	readersMethods  = strings.Fields("Status ListSequences GetSequence ListSeries Decode ListLedger Peek Lookup LookupLedger")
	managersMethods = append(strings.Fields(`CreateSequence UpdateSequence AdvanceSequence ReleaseSequence DeleteSequence Import
		Next Draw Range Batch Stream Describe Void AcquireLease RenewLease ReleaseLease`), readersMethods...)
)

func startWithAuth(t *testing.T, cfg Config) (*Node, *grpc.ClientConn) {
	t.Helper()
	cfg.Name, cfg.DataDir, cfg.Listen, cfg.PeerListen = "n1", t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	cfg.ElectionTimeout, cfg.AdminToken = 100*time.Millisecond, adminToken
	n, err := Start(cfg)
	must.Succeed(t, err)
	stopped := make(chan error)
	go func() { stopped <- n.Run(t.Context()) }()
	t.Cleanup(func() { must.Succeed(t, <-stopped) })

	config := client.Config{Endpoints: []string{n.Endpoint()}, Token: adminToken}
	_, err = operate.Init(t.Context(), config)
	must.Succeed(t, err)
	c, err := client.New(config)
	must.Succeed(t, err)
	defer c.Close()
	def := ids.DefineCounter(hidden)
	def.Description = secretNote
	must.Succeed(t, c.Ensure(t.Context(), def))
	for _, token := range []*idraftv1.Token{
		{Name: narrowToken, Role: auth.Allocate, Sequences: []string{"other*"}},
		{Name: narrowReader, Role: auth.Read, Sequences: []string{"other*"}},
		{Name: narrowManager, Role: auth.Manage, Sequences: []string{"other*"}},
		{Name: reader, Role: auth.Read, Sequences: []string{"*"}},
		{Name: manager, Role: auth.Manage, Sequences: []string{"*"}},
	} {
		_, err = idraftv1.NewAdminServiceClient(c.Conn()).CreateToken(t.Context(), &idraftv1.CreateTokenRequest{Token: token, Secret: token.GetName()})
		must.Succeed(t, err)
	}

	conn, err := grpc.NewClient(n.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must.Succeed(t, err)
	t.Cleanup(func() { conn.Close() })
	return n, conn
}

func withToken(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

// servedMethods lists the node's RPCs by reflection, so that the test covers any service
// that is added.
func servedMethods(t *testing.T, conn *grpc.ClientConn) (methods []protoreflect.MethodDescriptor) {
	t.Helper()
	stream, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(withToken(t.Context(), adminToken))
	must.Succeed(t, err)
	must.Succeed(t, stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}))
	reply, err := stream.Recv()
	must.Succeed(t, err)
	for _, service := range reply.GetListServicesResponse().GetService() {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		must.Succeed(t, err)
		for list, i := found.(protoreflect.ServiceDescriptor).Methods(), 0; i < list.Len(); i++ {
			methods = append(methods, list.Get(i))
		}
	}
	return methods
}

// askForHidden puts the hidden sequence's name into every field of a request that names a
// sequence.
func askForHidden(m protoreflect.Message) {
	for fields, i := m.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		switch f := fields.Get(i); {
		case (f.Name() == "sequence" || f.Name() == "name") && f.Kind() == protoreflect.StringKind:
			m.Set(f, protoreflect.ValueOf(hidden))
		case f.Name() == "batch", f.Name() == "definition":
			askForHidden(m.Mutable(f).Message())
		case f.Name() == "requests", f.Name() == "counters":
			askForHidden(m.Mutable(f).List().AppendMutable().Message())
		}
	}
}

func call(ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor) codes.Code {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
		fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()))
	if err != nil {
		return status.Code(err)
	}
	request := dynamicpb.NewMessage(method.Input())
	askForHidden(request)
	_ = stream.SendMsg(request) // RecvMsg returns any error
	_ = stream.CloseSend()
	return status.Code(stream.RecvMsg(dynamicpb.NewMessage(method.Output())))
}

func TestNoCallOrRouteIsLeftOpen(t *testing.T) {
	t.Parallel()
	for _, anonymous := range [][]string{nil, {"other*"}} {
		n, conn := startWithAuth(t, Config{Anonymous: anonymous})
		methods := servedMethods(t, conn)
		if len(methods) < 25 {
			t.Fatalf("found only %d methods", len(methods))
		}
		for _, method := range methods {
			want := map[string]codes.Code{"": codes.Unauthenticated, "wrong": codes.Unauthenticated, narrowToken: codes.PermissionDenied}
			switch service := string(method.Parent().FullName()); {
			case service == "grpc.health.v1.Health":
				want = map[string]codes.Code{"": codes.OK}
			case method.Name() == "Identify", method.Name() == "ResolveDatedKey": // they answer with only what the caller may see
				want[narrowToken] = codes.OK
				if anonymous != nil {
					want[""] = codes.OK
				}
			case strings.HasPrefix(service, "grpc.reflection."):
				delete(want, narrowToken)
			}
			for token, code := range want {
				if got := call(withToken(t.Context(), token), conn, method); got != code {
					t.Errorf("%s with token %q and anonymous %q: got %v, want %v", method.FullName(), token, anonymous, got, code)
				}
			}
		}
		walkRoutes(t, n)
	}
}

func TestARoleAllowsExactlyItsMethodsOnItsSequences(t *testing.T) {
	t.Parallel()
	_, conn := startWithAuth(t, Config{})
	namesNoSequence := []string{"Status", "ListSequences"}
	for token, allowed := range map[string][]string{
		reader: readersMethods, manager: managersMethods, narrowReader: namesNoSequence, narrowManager: namesNoSequence,
	} {
		for _, method := range servedMethods(t, conn) {
			name := string(method.Name())
			if method.Parent().ParentFile().Package() != "idraft.v1" || name == "Identify" || name == "ResolveDatedKey" {
				continue
			}
			if got := call(withToken(t.Context(), token), conn, method); (got != codes.PermissionDenied) != slices.Contains(allowed, name) {
				t.Errorf("%s with token %q: got %v", name, token, got)
			}
		}
	}
}

// walkRoutes requests the hidden sequence on every HTTP route. Some routes answer 200 even
// when they fail, so the test checks the mark to see whether any gave out IDs.
func walkRoutes(t *testing.T, n *Node) {
	t.Helper()
	mux := http.NewServeMux()
	for pattern, handler := range n.fronts.Routes {
		mux.Handle(pattern, handler)
	}
	wildcard := regexp.MustCompile(`\{[a-z][^}]*\}`)
	methods := []string{http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete}
	ask := func(pattern, token string) (replies []*httptest.ResponseRecorder) {
		_, rest, _ := strings.Cut(pattern, "/")
		path := "/" + strings.TrimSuffix(rest, "{$}")
		for _, method := range methods {
			for _, name := range []string{hidden, hidden + "/next", hidden + "/range"} {
				target := wildcard.ReplaceAllString(path, name)
				if strings.HasPrefix(path, "/tinyid/") {
					target += "?bizType=" + hidden + "&token=" + token
				}
				var body string
				switch {
				case strings.HasSuffix(path, "/advance"):
					target += "?to=5"
				case strings.HasPrefix(path, "/v1/decode/"):
					target += "?id=1"
				case strings.HasPrefix(path, "/v1/lookup/"):
					target += "?key=k"
				case method == http.MethodPatch:
					body = `{"description": "changed"}`
				case method == http.MethodPost && path == "/v1/sequences":
					target, body = target+"?if_missing=true", `{"name": "`+hidden+`"}`
				}
				request, reply := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
				if token != "" {
					request.Header.Set("Authorization", "Bearer "+token)
				}
				mux.ServeHTTP(reply, request)
				replies = append(replies, reply)
			}
		}
		return replies
	}
	mark := func() ids.Position {
		s, err := n.cluster.State().Sequence(hidden)
		if must.Succeed(t, err); s.Description != secretNote {
			t.Errorf("a route changed the sequence for a caller without the right")
		}
		return s.Mark
	}

	// A single pattern serves all of /v1, so its routes are taken from the OpenAPI
	// description.
	var api struct{ Paths map[string]json.RawMessage }
	must.Succeed(t, json.Unmarshal(ask("/v1/openapi.json", "")[0].Body.Bytes(), &api))
	patterns := slices.AppendSeq(slices.Collect(maps.Keys(n.fronts.Routes)), maps.Keys(api.Paths))

	shown := 0
	for _, pattern := range patterns {
		for _, token := range []string{"", "wrong", narrowToken} {
			for _, reply := range ask(pattern, token) {
				body := reply.Body.String()
				named := reply.Code == http.StatusOK && strings.Contains(body, hidden) && !strings.HasPrefix(pattern, "/tinyid/")
				if strings.Contains(body, secretNote) || strings.Contains(body, n.Endpoint()) || named && (pattern != "GET /metrics" || token != narrowToken) {
					t.Errorf("%s with token %q tells too much: %d %.300s", pattern, token, reply.Code, body)
				}
			}
		}
	}
	for _, pattern := range patterns {
		ask(pattern, reader)
		for _, reply := range slices.Concat(ask(pattern, narrowReader), ask(pattern, narrowManager)) {
			body := reply.Body.String()
			named := reply.Code == http.StatusOK && (strings.Contains(body, ">"+hidden+"<") || strings.Contains(body, `"`+hidden+`"`))
			if strings.Contains(body, secretNote) || named {
				t.Errorf("%s tells a role for other sequences too much: %d %.300s", pattern, reply.Code, body)
			}
		}
	}
	if mark() != 0 {
		t.Errorf("a route took IDs for a caller without the right")
	}
	methods = methods[:2] // an admin would change and delete it
	for _, pattern := range patterns {
		for _, reply := range ask(pattern, adminToken) {
			shown += strings.Count(reply.Body.String(), secretNote)
		}
	}
	if mark() == 0 || shown == 0 {
		t.Errorf("the walk gets nothing even with the right: mark %d, %d descriptions", mark(), shown)
	}
}
