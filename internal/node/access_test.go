package node

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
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
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	adminToken = "the-admin-token-of-this-test"
	// narrowToken may allocate, but not from the sequence that the walk asks for.
	narrowToken = "narrow"
	hidden      = "hidden"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startGuarded(t *testing.T, cfg Config) (*Node, *grpc.ClientConn) {
	t.Helper()
	cfg.Name, cfg.DataDir, cfg.Listen, cfg.PeerListen = "n1", t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	cfg.ElectionTimeout, cfg.AdminToken = 100*time.Millisecond, adminToken
	n, err := Start(cfg)
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- n.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })

	config := client.Config{Endpoints: []string{n.Endpoint()}, Token: adminToken}
	_, err = operate.Init(t.Context(), config)
	must(t, err)
	c, err := client.New(config)
	must(t, err)
	defer c.Close()
	must(t, c.Ensure(t.Context(), ids.NewDefinition(hidden)))
	_, err = idraftv1.NewAdminServiceClient(c.Conn()).CreateToken(t.Context(), &idraftv1.CreateTokenRequest{
		Token:  &idraftv1.Token{Name: "narrow", Role: idraftv1.TokenRole_TOKEN_ROLE_ALLOCATE, Sequences: []string{"other*"}},
		Secret: narrowToken,
	})
	must(t, err)

	conn, err := grpc.NewClient(n.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return n, conn
}

func withToken(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

// servedMethods asks the node itself, so that it finds a service added later.
func servedMethods(t *testing.T, conn *grpc.ClientConn) (methods []protoreflect.MethodDescriptor) {
	t.Helper()
	stream, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(withToken(t.Context(), adminToken))
	must(t, err)
	must(t, stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}))
	reply, err := stream.Recv()
	must(t, err)
	for _, service := range reply.GetListServicesResponse().GetService() {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		must(t, err)
		for list, i := found.(protoreflect.ServiceDescriptor).Methods(), 0; i < list.Len(); i++ {
			methods = append(methods, list.Get(i))
		}
	}
	return methods
}

// askForHidden names the hidden sequence wherever a request has room for one.
func askForHidden(m protoreflect.Message) {
	for fields, i := m.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		switch f := fields.Get(i); {
		case f.Name() == "sequence" && f.Kind() == protoreflect.StringKind:
			m.Set(f, protoreflect.ValueOf(hidden))
		case f.Name() == "batch":
			askForHidden(m.Mutable(f).Message())
		case f.Name() == "requests":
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
	_ = stream.SendMsg(request) // RecvMsg tells
	_ = stream.CloseSend()
	return status.Code(stream.RecvMsg(dynamicpb.NewMessage(method.Output())))
}

func TestNoCallOrRouteIsLeftOpen(t *testing.T) {
	t.Parallel()
	for _, anonymous := range [][]string{nil, {"other*"}} {
		n, conn := startGuarded(t, Config{Anonymous: anonymous})
		methods := servedMethods(t, conn)
		if len(methods) < 25 {
			t.Fatalf("found only %d methods", len(methods))
		}
		for _, method := range methods {
			want := map[string]codes.Code{"": codes.Unauthenticated, "wrong": codes.Unauthenticated, narrowToken: codes.PermissionDenied}
			switch service := string(method.Parent().FullName()); {
			case service == "grpc.health.v1.Health":
				want = map[string]codes.Code{"": codes.OK}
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

func walkRoutes(t *testing.T, n *Node) {
	t.Helper()
	open := map[string]bool{"GET /livez": true, "GET /readyz": true, "GET /metrics": true}
	get := func(pattern, token string) *httptest.ResponseRecorder {
		method, path, _ := strings.Cut(pattern, " ")
		request, reply := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		n.http.Handler.ServeHTTP(reply, request)
		return reply
	}
	for pattern := range n.routes(prometheus.NewRegistry()) {
		if reply := get(pattern, ""); open[pattern] != (reply.Code == http.StatusOK) || strings.Contains(reply.Body.String(), hidden) {
			t.Errorf("%s without a token: %d %.200s", pattern, reply.Code, reply.Body)
		}
	}
	if !strings.Contains(get("GET /metrics", adminToken).Body.String(), hidden) || get("GET /metrics", "wrong").Code != http.StatusUnauthorized {
		t.Error("/metrics must name sequences to a sound token, and refuse a wrong one")
	}
}
