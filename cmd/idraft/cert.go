package main

import (
	"errors"
	"slices"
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

func newCertCreate(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create --dir DIR HOST...",
		Short: "Make a CA, and a certificate for each node",
		Long: `Make a CA (ca.pem and ca-key.pem), and a certificate and key for each HOST. A HOST
is the name or IP address that a node advertises. The files for n1.example are
n1.pem and n1-key.pem. Certificates last two years, and are also valid for localhost.

If DIR already holds a CA, that one is used. So the same command also adds a node or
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
	cmd.Flags().StringVar(&dir, "dir", "", "`DIR` for the files; created if missing")
	cmd.Flags().Var(commaList{&also}, "also", "make every certificate valid for `NAME,...` too, such as a load balancer's name")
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
		d, now := auth.CertDir(dir), time.Now()
		ca, isNew, err := d.CA(now)
		if err != nil {
			return err
		}
		caFile, caKeyFile := d.CAPaths()
		if isNew {
			p.notef("Made a CA. Nodes and clients need %s. Keep %s off the nodes: it can make a member.", caFile, caKeyFile)
		} else {
			p.notef("Using the CA in %s.", caFile)
		}
		issued, err := d.Issue(ca, now, hosts, others)
		if err != nil {
			return err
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
