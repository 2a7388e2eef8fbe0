package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/s3test"
)

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must.Succeed(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// mockRoles plays the three services that give out a role's credentials, and returns its URL.
func mockRoles(t *testing.T) string {
	t.Helper()
	const role = `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "hush", "Expiration": "2100-01-01T00:00:00Z"}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := r.FormValue("WebIdentityToken"); {
		case token == "good":
			fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
				<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>web</AccessKeyId><SecretAccessKey>hush</SecretAccessKey>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
		case token != "":
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, "<Error><Code>InvalidIdentityToken</Code><Message>%s</Message></Error>", token)
		case r.URL.Path == "/container":
			fmt.Fprintf(w, role, "container")
		case r.URL.Path == credentials.TokenPath, r.URL.Path == credentials.DefaultIAMSecurityCredsPath:
			fmt.Fprint(w, "name")
		case r.URL.Path == credentials.DefaultIAMSecurityCredsPath+"name":
			fmt.Fprintf(w, role, "instance")
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestWhereCredentialsComeFrom(t *testing.T) {
	roles := mockRoles(t)
	const profiles = "[default]\naws_access_key_id=default\naws_secret_access_key=hush\n" +
		"[other]\naws_access_key_id=other\naws_secret_access_key=hush\n"
	var (
		env       = "AWS_ACCESS_KEY_ID=env AWS_SECRET_ACCESS_KEY=hush "
		web       = "AWS_WEB_IDENTITY_TOKEN_FILE=" + fileWith(t, "good") + " "
		file      = "AWS_SHARED_CREDENTIALS_FILE=" + fileWith(t, profiles) + " "
		container = "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + roles + "/container "
		instance  = "AWS_EC2_METADATA_DISABLED=false "
	)
	for _, c := range []struct{ name, env, key, problem string }{
		{"environment", env + web + file + container + instance, "env", ""},
		{"web identity", web + file + container + instance, "web", ""},
		{"file", file + container + instance, "default", ""},
		{"profile", file + "AWS_PROFILE=other", "other", ""},
		{"container", container + instance, "container", ""},
		{"instance", instance, "instance", ""},
		{"no home", instance + "HOME= AWS_CONFIG_FILE= AWS_SHARED_CREDENTIALS_FILE=", "instance", ""},
		{"metadata disabled", "", "", "has no credentials"},
		{"no instance role", instance + "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + roles + "/none", "", "service gave none"},
		{"half a pair", file + "AWS_SECRET_ACCESS_KEY=hush", "", "only one of"},
		{"missing profile", file + instance + "AWS_PROFILE=third", "", "correct AWS_PROFILE"},
		{"malformed file", instance + "AWS_SHARED_CREDENTIALS_FILE=" + fileWith(t, "[default]\nhush\n"), "", "malformed"},
		{"refused identity", file + "AWS_WEB_IDENTITY_TOKEN_FILE=" + fileWith(t, "hush"), "", "InvalidIdentityToken"},
		{"refused container", instance + "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + roles + "/none", "", "the container's role (404"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s3test.Setenv(t, append(s3test.NoCredentials(), "AWS_EC2_METADATA_SERVICE_ENDPOINT="+roles, "AWS_ENDPOINT_URL_STS="+roles))
			s3test.Setenv(t, strings.Fields(c.env))
			found, err := findKeys()
			if c.problem != "" {
				wantProblem(t, err, c.problem)
				wantHidden(t, err, "hush")
			} else if err != nil || found.AccessKeyID != c.key {
				t.Errorf("got key %q and %v, want %q", found.AccessKeyID, err, c.key)
			}
		})
	}
}

func TestATestHasNoDefaultMetadataService(t *testing.T) {
	s3test.Setenv(t, append(s3test.NoCredentials(), "AWS_EC2_METADATA_DISABLED="))
	if got := metadataEndpoint(); got != "" {
		t.Errorf("a test would ask %s", got)
	}
}

func TestACorrectedFileTakesEffectAtOnce(t *testing.T) {
	server := s3test.Start(t)
	file := fileWith(t, "")
	s3test.Setenv(t, append(s3test.NoCredentials(), "AWS_SHARED_CREDENTIALS_FILE="+file))
	s := open(t, server.URL("p"))
	listWith := func(secret string) error {
		must.Succeed(t, os.WriteFile(file, fmt.Appendf(nil, "[default]\naws_access_key_id=%s\naws_secret_access_key=%s\n", server.AccessKey, secret), 0o600))
		_, err := s.List(t.Context(), "")
		return err
	}
	for _, err := range everyCall(t.Context(), s) {
		wantIs(t, err, errNoCredentials)
	}
	wantProblem(t, listWith("wrong"), "secret key is wrong", `the AWS profile "default"`)
	must.Succeed(t, listWith(server.SecretKey))
}

func TestARolesCredentialsOutlastItsService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int32
		var down atomic.Bool
		errDown := errors.New("down")
		ring := &keyring{find: func() (keys, error) {
			if lookups.Add(1); down.Load() {
				time.Sleep(roleTimeout)
				return keys{}, errDown
			}
			return keys{Value: credentials.Value{Expiration: time.Now().Add(time.Hour)}}, nil
		}}
		loadAfter := func(wait time.Duration, want error, wantLookups int32) {
			t.Helper()
			time.Sleep(wait)
			ctx, cancel := context.WithTimeout(t.Context(), roleTimeout*3/4)
			defer cancel()
			wantIs(t, ring.load(ctx), want)
			synctest.Wait()
			if got := lookups.Load(); got != wantLookups {
				t.Errorf("%d lookups, want %d", got, wantLookups)
			}
		}
		loadAfter(0, nil, 1)
		loadAfter(29*time.Minute, nil, 1)
		down.Store(true)
		loadAfter(2*time.Minute, nil, 2)
		loadAfter(30*time.Minute, context.DeadlineExceeded, 3)
		loadAfter(0, errDown, 3)
		down.Store(false)
		loadAfter(0, nil, 4)
	})
}
