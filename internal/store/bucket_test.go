package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/s3test"
)

func startS3(t *testing.T) *s3test.Server {
	t.Helper()
	server := s3test.Start(t)
	s3test.Setenv(t, server.Env())
	return server
}

// behindProxy returns a store whose requests go to handle, which may pass them on to the server.
func behindProxy(t *testing.T, server *s3test.Server, handle func(http.ResponseWriter, *http.Request, http.Handler)) Store {
	t.Helper()
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Address})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, forward) }))
	t.Cleanup(proxy.Close)
	return open(t, strings.Replace(server.URL("p"), "http://"+server.Address, proxy.URL, 1))
}

const (
	mockSecret = "the-secret-key"
	mockToken  = "the-session-token"
)

// mockS3 returns a store whose every request gets the handler's reply.
func mockS3(t *testing.T, handler http.HandlerFunc) Store {
	t.Helper()
	s3test.Setenv(t, append(s3test.NoCredentials(),
		"AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY="+mockSecret, "AWS_SESSION_TOKEN="+mockToken))
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return open(t, "s3://archive/p?region=r&endpoint="+server.URL)
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>no, %s and %s</Message></Error>", code, mockSecret, mockToken)
}

func TestBucketConforms(t *testing.T) {
	server := startS3(t)
	conform(t, func(t *testing.T) Store { return open(t, server.URL("site one/"+rand.Text())) })
}

func TestPrefixesAreApart(t *testing.T) {
	server := startS3(t)
	prefixes := []string{"", "a", "a/b", "ab"}
	for i, prefix := range prefixes {
		must.Succeed(t, open(t, server.URL(prefix)).Create(t.Context(), fmt.Sprint("object-", i), section("x")))
	}
	for i, prefix := range prefixes {
		wantNames(t, open(t, server.URL(prefix)), "", fmt.Sprint("object-", i))
	}
}

func TestALongListingIsWholeOrAnError(t *testing.T) {
	server := startS3(t)
	must.Succeed(t, os.Mkdir(filepath.Join(server.Dir, "p"), 0o700))
	var names []string
	for i := range 1010 {
		names = append(names, fmt.Sprintf("record-%04d", i))
		must.Succeed(t, os.WriteFile(filepath.Join(server.Dir, "p", names[i]), nil, 0o600))
	}
	wantNames(t, open(t, server.URL("p")), names[4], names[5:]...)

	_, err := behindProxy(t, server, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.URL.Query().Has("continuation-token") {
			refuse(w, http.StatusForbidden, "AccessDenied")
			return
		}
		forward.ServeHTTP(w, r)
	}).List(t.Context(), "")
	wantProblem(t, err, "s3:ListBucket")
}

func TestTheRegionIsAskedFor(t *testing.T) {
	server := startS3(t)
	server.Restart("--region", "eu-west-1")
	must.Succeed(t, Probe(t.Context(), open(t, "s3://archive/p?endpoint=http://"+server.Address), nil))
}

func TestProbeCatchesAServerThatIgnoresTheCondition(t *testing.T) {
	server := startS3(t)
	s := behindProxy(t, server, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		// The header is signed, so the proxy signs anew what is left.
		r.Header.Del("If-None-Match")
		forward.ServeHTTP(w, signer.SignV4(*r, server.AccessKey, server.SecretKey, "", s3test.Region))
	})
	wantIs(t, Probe(t.Context(), s, nil), errOverwrites)
	wantNames(t, s, "")
}

func TestContentDamagedOnTheWayIsNotStored(t *testing.T) {
	s := behindProxy(t, startS3(t), func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Method == http.MethodPut {
			r.Body = io.NopCloser(strings.NewReader("cold"))
		}
		forward.ServeHTTP(w, r)
	})
	wantProblem(t, s.Create(t.Context(), "a", section("gold")))
	wantNames(t, s, "")
}

func TestALostReplyLeavesTheNameTaken(t *testing.T) {
	var lost atomic.Bool
	s := behindProxy(t, startS3(t), func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if !lost.Swap(true) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	})
	wantIs(t, s.Create(t.Context(), "a", section("ours")), ErrExists)
	if got := read(t, s, "a"); got != "ours" {
		t.Errorf("got %q", got)
	}
}

func TestARefusalThatResetsTheConnection(t *testing.T) {
	s := mockS3(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut:
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_ = conn.(*net.TCPConn).SetLinger(0)
				conn.Close()
			}
		case strings.HasSuffix(r.URL.Path, "/taken"):
			w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	wantIs(t, s.Create(t.Context(), "taken", section("a")), ErrExists)
	wantProblem(t, s.Create(t.Context(), "free", section("a")), "out of reach")
}

func TestALargeUploadAsksFirst(t *testing.T) {
	s := mockS3(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Expect"); got != "100-continue" {
			t.Errorf("Expect is %q", got)
		}
		refuse(w, http.StatusForbidden, "QuotaExceeded")
	})
	wantProblem(t, s.Create(t.Context(), "a", section(strings.Repeat("a", 2<<20))), "is full")
}

func TestAConflictIsSettledByTheNextAttempt(t *testing.T) {
	for status, want := range map[int]error{http.StatusOK: nil, http.StatusPreconditionFailed: ErrExists} {
		var requests atomic.Int32
		s := mockS3(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) != "whole" || r.Header.Get("If-None-Match") != "*" {
				t.Errorf("got %q with %v", body, r.Header)
			}
			if requests.Add(1) == 1 {
				refuse(w, http.StatusConflict, "ConditionalRequestConflict")
				return
			}
			w.WriteHeader(status)
		})
		wantIs(t, s.Create(t.Context(), "a", section("whole")), want)
	}
}

func TestRefusalsOfARealServer(t *testing.T) {
	server := startS3(t)
	good := server.URL("p")
	for _, c := range []struct{ name, url, env, cause, cure string }{
		{"wrong key", good, "AWS_ACCESS_KEY_ID=other", "does not know the access key", "this node's environment"},
		{"wrong secret", good, "AWS_SECRET_ACCESS_KEY=x" + server.SecretKey, "secret key is wrong", "this node's environment"},
		{"no bucket", strings.Replace(good, s3test.Bucket, "other", 1), "", "has no bucket other", "create it"},
		{"wrong region", strings.Replace(good, s3test.Region, "eu-west-1", 1), "", "another region", "region=us-east-1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s3test.Setenv(t, strings.Fields(c.env))
			s := open(t, c.url)
			must.Succeed(t, s.Prepare(t.Context()))
			for _, err := range everyCall(t.Context(), s) {
				wantProblem(t, err, c.cause, c.cure)
				wantHidden(t, err, server.SecretKey)
			}
		})
	}

	s := open(t, good)
	must.Succeed(t, s.Create(t.Context(), "a", section("a")))
	server.Stop()
	wantProblem(t, s.Create(t.Context(), "b", section("b")), server.Address+" is out of reach", "refused", "check that it runs")
	server.Restart("--readonly")
	wantProblem(t, s.Create(t.Context(), "b", section("b")), "denies access", "s3:PutObject", "read-only")
	wantNames(t, s, "", "a")
}

func wantHidden(t *testing.T, err error, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%q shows a secret", err)
		}
	}
}

func TestRefusalsHaveACauseAndACure(t *testing.T) {
	for _, c := range []struct {
		status            int
		code, cause, cure string
		requests          int32
	}{
		{403, "RequestTimeTooSkewed", "clocks", "NTP", 1},
		{403, "QuotaExceeded", "is full", "raise its quota", 1},
		{400, "XMinioAdminBucketQuotaExceeded", "is full", "raise its quota", 1},
		{507, "XMinioStorageFull", "is full", "add space", 1},
		{400, "ExpiredToken", "session token", "renew", 1},
		{301, "PermanentRedirect", "another region", "region=REGION", 1},
		{501, "NotImplemented", "lacks a feature", "conditional writes", 1},
		{409, "ConditionalRequestConflict", "outcome is unknown", "try again", attempts},
		{503, "SlowDown", "overloaded", "its log", attempts},
		{400, "Novel", "no, [hidden] and [hidden]", "bucket's settings", 1},
	} {
		t.Run(c.code, func(t *testing.T) {
			var requests atomic.Int32
			s := mockS3(t, func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				refuse(w, c.status, c.code)
			})
			err := s.Create(t.Context(), "a", section("a"))
			wantProblem(t, err, c.code, c.cause, c.cure)
			wantHidden(t, err, mockSecret, mockToken)
			if got := requests.Load(); got != c.requests {
				t.Errorf("%d requests, want %d", got, c.requests)
			}
		})
	}
}

func TestAWebServersNotFoundIsNoMissingObject(t *testing.T) {
	s := mockS3(t, func(w http.ResponseWriter, r *http.Request) { http.Error(w, fmt.Sprint(r.Header), http.StatusNotFound) })
	for _, err := range everyCall(t.Context(), s) {
		wantProblem(t, err, "does not answer as an S3 server", "endpoint")
		wantHidden(t, err, mockToken)
	}
}

func TestABrokenDownloadIsNoShortObject(t *testing.T) {
	s := mockS3(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "half")
	})
	reader, err := s.Open(t.Context(), "a")
	must.Succeed(t, err)
	defer reader.Close()
	_, err = io.ReadAll(reader)
	wantProblem(t, err, "in the middle of an object")
	if errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("%v would be taken for a damaged record", err)
	}
}

func TestASilentServerIsGivenUpOn(t *testing.T) {
	timed, expire := context.WithCancelCause(t.Context())
	s := mockS3(t, func(http.ResponseWriter, *http.Request) {
		expire(context.DeadlineExceeded)
		<-t.Context().Done()
	})
	_, err := s.Open(timed, "a")
	wantProblem(t, err, "is out of reach", "deadline exceeded")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	for _, err := range everyCall(ctx, s) {
		wantIs(t, err, context.DeadlineExceeded)
	}
}

func TestMistakesWithTLS(t *testing.T) {
	s3test.Setenv(t, append(s3test.NoCredentials(), "AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret"))
	plain, secure := httptest.NewServer(nil), httptest.NewUnstartedServer(nil)
	defer plain.Close()
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	for endpoint, want := range map[string]string{
		plain.Listener.Addr().String():  "write endpoint=" + plain.URL,
		secure.Listener.Addr().String(): "SSL_CERT_FILE",
	} {
		_, err := open(t, "s3://archive?endpoint="+endpoint).List(t.Context(), "")
		wantProblem(t, err, want)
	}
}
