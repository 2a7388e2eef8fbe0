package main

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/rpc/auth"
)

func newCert(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:     "cert",
		Short:   "Make TLS certificates",
		Example: "  idraft cert create --dir certs n1.example n2.example n3.example",
	}, newCertCreate(p))
}

type issuedCert struct {
	Host        string    `json:"host"`
	Certificate string    `json:"certificate"`
	Key         string    `json:"key"`
	ExpireTime  time.Time `json:"expire_time"`
}

func newCertCreate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create --dir DIR HOST...",
		Short: "Make a CA, and a certificate for each node",
		Long: `Make a CA (ca.pem and ca-key.pem), and a certificate for each node: for
n1.example, n1.pem and n1-key.pem. A HOST is the name or IP address that the node
advertises. Certificates last two years, and are also valid for localhost.

A CA that is already in DIR is used again, so the same command adds a node or
renews a certificate.`,
		Example: "  idraft cert create --dir certs n1.example n2.example n3.example --also ids.example",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("HOST is missing")
			}
			return nil
		},
	}
	var dir string
	var also []string
	cmd.Flags().StringVar(&dir, "dir", "", "`DIR` for the files, made if missing")
	cmd.Flags().Var(commaList{&also}, "also", "further `NAME,...` for every certificate, such as a load balancer's")
	out := addOutput(p, cmd)
	completeDirectories(cmd, "dir")
	require(cmd, "dir")

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		hosts, hostsErr := canonicalHosts(args)
		others, othersErr := canonicalHosts(also)
		if err := errors.Join(hostsErr, othersErr); err != nil {
			return usageError{err}
		}
		if dir == "" {
			return usagef("--dir is empty")
		}
		d, now := certDir(dir), time.Now()
		ca, isNew, err := d.authority(now)
		if err != nil {
			return err
		}
		caFile, caKeyFile := d.paths(caStem)
		if isNew {
			p.notef("Made a CA. Nodes and clients need %s. Keep %s off the nodes: it can make a member.", caFile, caKeyFile)
		} else {
			p.notef("Using the CA in %s.", caFile)
		}
		var issued []issuedCert
		for _, host := range hosts {
			pair, err := ca.Issue(now, host, others...)
			if err != nil {
				return err
			}
			stem, err := d.stemFor(host, hosts)
			if err != nil {
				return err
			}
			if err := d.write(stem, pair); err != nil {
				return err
			}
			certificate, key := d.paths(stem)
			issued = append(issued, issuedCert{host, certificate, key, pair.Expiry.UTC().Truncate(time.Second)})
		}
		return out.print(map[string]any{"ca": caFile, "certificates": issued}, func(t table) {
			t.row("HOST", "CERTIFICATE", "KEY", "EXPIRES")
			for _, c := range issued {
				t.row(c.Host, c.Certificate, c.Key, c.ExpireTime.Format(time.DateOnly))
			}
		})
	}
	return cmd
}

func canonicalHosts(texts []string) (hosts []string, _ error) {
	for _, text := range texts {
		host, err := auth.CheckHost(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

const caStem = "ca"

// certDir is a directory of pairs STEM.pem and STEM-key.pem.
type certDir string

func (d certDir) paths(stem string) (certificate, key string) {
	return filepath.Join(string(d), stem+".pem"), filepath.Join(string(d), stem+"-key.pem")
}

// authority returns the directory's CA, and makes one only if no part of one is there.
func (d certDir) authority(now time.Time) (ca auth.KeyPair, isNew bool, err error) {
	if err := os.MkdirAll(string(d), 0o755); err != nil {
		return ca, false, err
	}
	if d.vacant(caStem) {
		if ca, err = auth.NewCA(now); err != nil {
			return ca, false, err
		}
		return ca, true, d.write(caStem, ca)
	}
	certificate, key := d.paths(caStem)
	if ca.Certificate, err = os.ReadFile(certificate); err == nil {
		ca.Key, err = os.ReadFile(key)
	}
	if err != nil {
		return ca, false, fmt.Errorf("cannot use the CA: %w; put the file back, or name an empty directory for a new CA", err)
	}
	return ca, false, nil
}

// stemFor names the files of host: those it already has, or else the shortest
// name that overwrites nothing and that no other of hosts would want.
func (d certDir) stemFor(host string, hosts []string) (string, error) {
	whole := strings.ReplaceAll(host, ":", "_")
	stems := []string{firstLabel(host), whole, whole + ".node"}
	if net.ParseIP(host) != nil {
		stems = stems[1:]
	}
	if i := slices.IndexFunc(stems, func(stem string) bool { return d.owner(stem) == host }); i >= 0 {
		return stems[i], nil
	}
	for _, stem := range stems {
		contested := stem != whole && slices.ContainsFunc(hosts, func(h string) bool { return h != host && firstLabel(h) == stem })
		if !contested && d.vacant(stem) {
			return stem, nil
		}
	}
	return "", fmt.Errorf("the file names for %s are taken in %s: move %s.pem and its key away", host, d, whole)
}

func firstLabel(host string) string {
	label, _, _ := strings.Cut(host, ".")
	return label
}

func (d certDir) vacant(stem string) bool {
	certificate, key := d.paths(stem)
	_, certificateErr := os.Lstat(certificate)
	_, keyErr := os.Lstat(key)
	return errors.Is(certificateErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist)
}

// owner returns the host whose certificate has the stem, or "".
func (d certDir) owner(stem string) string {
	path, _ := d.paths(stem)
	text, _ := os.ReadFile(path) // an unreadable file has no owner
	if block, _ := pem.Decode(text); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil && !certificate.IsCA {
			return certificate.Subject.CommonName
		}
	}
	return ""
}

func (d certDir) write(stem string, pair auth.KeyPair) error {
	certificate, key := d.paths(stem)
	if err := d.replace(key, pair.Key, 0o600); err != nil {
		return err
	}
	return d.replace(certificate, pair.Certificate, 0o644)
}

// replace renames the file into place, since a running node may be reading it.
func (d certDir) replace(path string, content []byte, mode fs.FileMode) error {
	f, err := os.CreateTemp(string(d), ".new-*")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
