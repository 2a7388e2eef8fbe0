package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	defaultPort    = 7400
	defaultTimeout = 10 * time.Second
)

func loopback(port int64) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// remote holds the flags of every command that calls a cluster.
type remote struct {
	*output
	config client.Config
}

// addRemote adds the client flags to cmd, with the usual defaults.
func addRemote(p *process, cmd *cobra.Command) *remote {
	return addRemoteWith(p, cmd, defaultConnection())
}

func defaultConnection() client.Config {
	return client.Config{Endpoints: []string{loopback(defaultPort)}, Timeout: defaultTimeout}
}

func addRemoteWith(p *process, cmd *cobra.Command, defaults client.Config) *remote {
	r := &remote{output: addOutput(p, cmd), config: defaults}
	// Buffered IDs would be lost when the process exits, leaving a gap at every run.
	r.config.Unbuffered = true
	addConnection(p, cmd, &r.config)
	return r
}

// addConnection adds the flags that say how to reach a cluster.
func addConnection(p *process, cmd *cobra.Command, config *client.Config) {
	cmd.Flags().Var(&endpoints{list: &config.Endpoints}, "endpoints", "gRPC addresses of the nodes to call")
	cmd.Flags().Var(duration(&config.Timeout), "timeout", "how long to wait for an answer, retries included")
	addCredentials(p, cmd, config)
}

// call is the body of a command that calls a cluster. ctx has no deadline: the client
// applies --timeout to each request, so time spent at a prompt or on earlier pages
// does not count against it.
type call func(ctx context.Context, c *client.Client, args []string) error

// connected returns a cobra RunE that opens a client, runs do and closes the client.
func (r *remote) connected(do call) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := client.New(r.config)
		if err != nil {
			return usageError{err}
		}
		defer c.Close()
		return do(cmd.Context(), c, args)
	}
}

// status returns the most useful status that any of the endpoints gives.
func (r *remote) status(ctx context.Context) (*idraftv1.StatusResponse, error) {
	status, err := operate.Status(ctx, r.config)
	return status, invalidAsUsage(err)
}

func admin(c *client.Client) idraftv1.AdminServiceClient {
	return idraftv1.NewAdminServiceClient(c.Conn())
}

// maxTokenFile bounds the read of a token file, in case its path names a device or a
// huge file by mistake.
const maxTokenFile = 4096

// credentialFiles holds the flags that name a client's token and certificates.
type credentialFiles struct{ token, ca, cert, key string }

// addCredentials adds the flags to cmd, and reads their files into config before
// its body runs.
func addCredentials(p *process, cmd *cobra.Command, config *client.Config) {
	var f credentialFiles
	addFile(cmd, &f.token, "token-file", "`FILE` with the token to send to the cluster")
	addFile(cmd, &f.ca, "tls-ca", "`FILE` with the CA that signed the nodes' certificates; turns TLS on")
	addFile(cmd, &f.cert, "tls-cert", "`FILE` with a client certificate to present")
	addFile(cmd, &f.key, "tls-key", "`FILE` with the key of --tls-cert")

	// Cobra runs only the nearest PersistentPreRunE, so this one must call the root's,
	// which applies the environment variables.
	cmd.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		if err := cmd.Root().PersistentPreRunE(cmd, args); err != nil {
			return err
		}
		if (f.cert == "") != (f.key == "") {
			return errors.New("--tls-cert and --tls-key go together: give both")
		}
		if err := f.read(config); err != nil {
			// run treats an error from this hook as wrong usage, with exit code 2. An
			// unreadable file is a plain failure, so report it here.
			p.notef("idraft: %v", err)
			return exitCode(exitFailure)
		}
		return nil
	}
}

func (f credentialFiles) read(config *client.Config) (err error) {
	if f.token != "" {
		if config.Token, err = readToken("--token-file", f.token); err != nil {
			return err
		}
	}
	if f.ca == "" && f.cert == "" {
		return nil
	}
	config.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	if f.ca != "" {
		bundle, err := os.ReadFile(f.ca)
		if err != nil {
			return fmt.Errorf("cannot read --tls-ca: %w", err)
		}
		if config.TLS.RootCAs = x509.NewCertPool(); !config.TLS.RootCAs.AppendCertsFromPEM(bundle) {
			return fmt.Errorf("--tls-ca %s holds no PEM certificate: give the cluster's ca.pem", f.ca)
		}
	}
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return fmt.Errorf("cannot use --tls-cert %s with --tls-key %s: %w", f.cert, f.key, err)
		}
		config.TLS.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// readToken returns the token in a file, without a byte-order mark or surrounding
// white space. If the file cannot be read, the error names the flag but not the path,
// because the user may have passed the secret itself as the path.
func readToken(flag, path string) (string, error) {
	var content []byte
	f, err := os.Open(path)
	if err == nil {
		defer f.Close()
		content, err = io.ReadAll(io.LimitReader(f, maxTokenFile+1))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF"))
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read the file that %s names: %w", flag, err)
	case token == "":
		return "", fmt.Errorf("%s %s is empty: put the token in it", flag, path)
	case len(content) > maxTokenFile, strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("%s %s must hold the token alone: one line of ASCII with no space", flag, path)
	}
	return token, nil
}
