package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/singleflight"
)

const (
	// rereadAfter is how long credentials that never expire are used before they are looked up again.
	rereadAfter = time.Minute
	// roleTimeout bounds the requests for a role's credentials.
	roleTimeout = 10 * time.Second
	// metadataTimeout is shorter, since outside a cloud nothing answers at that address, and a
	// probe should still have time to say that there are no credentials.
	metadataTimeout = 1500 * time.Millisecond
)

var errNoCredentials = errors.New("this node has no credentials for S3: start it with AWS_ACCESS_KEY_ID and " +
	"AWS_SECRET_ACCESS_KEY, or with AWS_SHARED_CREDENTIALS_FILE, or give it a role")

// keys are credentials, and where they came from in words for a message.
type keys struct {
	credentials.Value
	source string
}

// findKeys looks where the AWS tools do, in their order. A source that is set up but fails is
// an error, so that a node never goes on under another identity than was meant.
func findKeys() (keys, error) {
	env, _ := new(credentials.EnvAWS).RetrieveWithCredContext(nil)
	switch {
	case env.AccessKeyID != "" && env.SecretAccessKey != "":
		return keys{env, "this node's environment"}, nil
	case env.AccessKeyID != "" || env.SecretAccessKey != "":
		return keys{}, errors.New("this node has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: start it with both")
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return roleKeys("the role of the web identity", os.Getenv("AWS_ENDPOINT_URL_STS"), roleTimeout, true)
	}
	if found, err := profileKeys(); err != nil || found.AccessKeyID != "" {
		return found, err
	}
	if os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "" || os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "" {
		return roleKeys("the container's role", "", roleTimeout, false)
	}
	endpoint := metadataEndpoint()
	if endpoint == "" {
		return keys{}, errNoCredentials
	}
	found, err := roleKeys("the instance's role", endpoint, metadataTimeout, false)
	if err != nil {
		return keys{}, fmt.Errorf("%w (the instance metadata service gave none)", errNoCredentials)
	}
	return found, nil
}

// metadataEndpoint returns where to ask for the instance's role, or "" for nowhere.
// A test that forgets to set credentials must not get those of the machine that runs it.
func metadataEndpoint() string {
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
		return ""
	}
	if endpoint := os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"); endpoint != "" || testing.Testing() {
		return strings.TrimSuffix(endpoint, "/")
	}
	return credentials.DefaultIAMRoleEndpoint
}

// profileKeys returns no keys and no error if there is no profile, and none was asked for.
func profileKeys() (keys, error) {
	named := os.Getenv("AWS_PROFILE")
	source := fmt.Sprintf("the AWS profile %q", cmp.Or(named, "default"))
	value, err := new(credentials.FileAWSCredentials).RetrieveWithCredContext(nil)
	_, noHome := os.UserHomeDir()
	_, unreadable := errors.AsType[*fs.PathError](err)
	_, processFailed := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil && value.AccessKeyID != "":
		return keys{value, source}, nil
	// The library has no error values for a missing home or section.
	case err == nil, errors.Is(err, fs.ErrNotExist), noHome != nil && err.Error() == noHome.Error(),
		strings.HasPrefix(err.Error(), "section "):
		if named == "" {
			return keys{}, nil
		}
		return keys{}, fmt.Errorf("%s is missing or has no keys: add them to the shared credentials file, or correct AWS_PROFILE", source)
	case errors.Is(err, fs.ErrPermission) && named == "" && os.Getenv("AWS_SHARED_CREDENTIALS_FILE") == "":
		return keys{}, nil // a service is often shut out of home directories
	case unreadable:
		return keys{}, fmt.Errorf("cannot read %s (%w): let this node's user read that file", source, err)
	case processFailed:
		return keys{}, fmt.Errorf("the credential_process of %s failed (%w): run it as this node's user to see why", source, err)
	}
	// The parser's own error quotes the line, which may be the secret.
	return keys{}, fmt.Errorf("%s is malformed, incomplete or expired: check it with aws configure list", source)
}

// roleKeys asks for temporary credentials. The library picks the protocol by the same variables
// as findKeys. A service on this machine's own link is never asked through a proxy.
func roleKeys(source, endpoint string, timeout time.Duration, remote bool) (keys, error) {
	transport := &http.Transport{DisableKeepAlives: true}
	if remote {
		transport.Proxy = http.ProxyFromEnvironment
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	role := credentials.IAM{Endpoint: endpoint, Client: &http.Client{Transport: transport}}
	value, err := role.RetrieveWithCredContext(&credentials.CredContext{Context: ctx})
	if refusal, ok := errors.AsType[credentials.ErrorResponse](err); ok {
		err = errors.New(refusal.STSError.Code) // its message may quote the token
	}
	if err == nil && (value.AccessKeyID == "" || value.SecretAccessKey == "") {
		err = errors.New("the reply holds no keys")
	}
	if err != nil {
		return keys{}, fmt.Errorf("cannot get credentials from %s (%w): check the role, and that this node may assume it",
			source, withoutAddresses(err))
	}
	return keys{value, source}, nil
}

// keyring holds a bucket's credentials. The S3 client would look them up under a lock that
// ignores contexts, so load does that before each call, and the client only reads the result.
type keyring struct {
	find   func() (keys, error)
	lookup singleflight.Group

	mu      sync.Mutex
	keys    keys
	renewAt time.Time
}

// load makes sure that the keyring holds credentials that have not expired.
func (k *keyring) load(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	k.mu.Lock()
	due, valid := !time.Now().Before(k.renewAt), time.Now().Before(k.keys.Expiration)
	k.mu.Unlock()
	if !due {
		return nil
	}
	renewed := k.lookup.DoChan("", func() (any, error) { return nil, k.renew() })
	if valid {
		return nil // a role's service may be down for as long as these last
	}
	select {
	case result := <-renewed:
		return result.Err
	case <-ctx.Done():
		return fmt.Errorf("no credentials for S3 came in time (%w): check this node's role or credential_process, "+
			"or start it with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", ended(ctx))
	}
}

func (k *keyring) renew() error {
	found, err := k.find()
	if err != nil {
		return err
	}
	life := rereadAfter
	if !found.Expiration.IsZero() {
		life = time.Until(found.Expiration) / 2
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keys, k.renewAt = found, time.Now().Add(life)
	return nil
}

// doubt has the next call look the credentials up again, so that a corrected file takes effect.
func (k *keyring) doubt() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.renewAt = time.Time{}
}

func (k *keyring) current() keys {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.keys
}

func (k *keyring) source() string { return k.current().source }

// redact hides the secrets in a text that a server wrote.
func (k *keyring) redact(text string) string {
	held := k.current()
	for _, secret := range []string{held.SessionToken, held.SecretAccessKey} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}

// RetrieveWithCredContext implements [credentials.Provider].
func (k *keyring) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return k.Retrieve()
}

// Retrieve implements [credentials.Provider].
func (k *keyring) Retrieve() (credentials.Value, error) { return k.current().Value, nil }

// IsExpired implements [credentials.Provider]. It keeps the client from holding a copy.
func (k *keyring) IsExpired() bool { return true }
