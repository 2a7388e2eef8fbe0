package operate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const (
	// probeTimeout bounds the wait for the old nodes, which are all asked at once.
	probeTimeout = 2 * time.Second
	// clockTolerance is how far two clocks may differ without a warning.
	clockTolerance = 2 * time.Second
)

// Precautions are the checks that a restore makes just before it changes a node. They
// only warn: an old node that does not answer may still be running behind a partition, and
// of two clocks either may be the wrong one.
type Precautions struct {
	// OldEndpoints are asked besides the endpoints that the backup records.
	OldEndpoints []string
	// Warn gets the warnings, if there are any. Its error ends the restore. If Warn is
	// nil, nothing is checked.
	Warn func(warnings []string) error
}

// check passes the warnings about the planned restore onto ns to p.Warn. newCluster is the
// identity that the restored cluster gets.
func (p Precautions) check(ctx context.Context, cfg client.Config, ns nodes, planned Restored, newCluster string) error {
	if p.Warn == nil {
		return nil
	}
	old := slices.Compact(slices.Sorted(slices.Values(slices.Concat(planned.Backup.Endpoints, p.OldEndpoints))))
	old = slices.DeleteFunc(old, func(endpoint string) bool { return slices.Contains(cfg.Endpoints, endpoint) })
	warnings := make([]string, len(old))
	var probing sync.WaitGroup
	for i, endpoint := range old {
		probing.Go(func() { warnings[i] = oldNodeWarning(ctx, cfg, endpoint, planned, newCluster) })
	}
	probing.Wait()
	if !planned.Complete() {
		clocks, err := ns.clockWarning(ctx, planned.Backup.Time)
		if err != nil {
			return err
		}
		warnings = append(warnings, clocks)
	}
	if warnings = slices.DeleteFunc(warnings, func(w string) bool { return w == "" }); len(warnings) == 0 {
		return nil
	}
	return p.Warn(warnings)
}

// oldNodeWarning asks what runs at an endpoint of the old cluster. It returns "" if that
// cannot issue the old cluster's IDs, or if nothing can be reached there.
func oldNodeWarning(ctx context.Context, cfg client.Config, endpoint string, planned Restored, newCluster string) string {
	const stagingAdvice = "To make a staging copy and leave it running, use `idraft snapshot restore` instead."
	status, err := probe(ctx, cfg, endpoint)
	cluster, itsArchive := status.GetCluster(), status.GetArchive().GetSettings().GetUrl()
	oldAnswers := cluster == planned.Backup.Cluster
	seesTakeover := oldAnswers && planned.Contents != nil && itsArchive == planned.Contents.GetUrl()
	switch {
	case errors.Is(err, errNoConnection), seesTakeover && status.GetHalt().GetByArchive():
		return ""
	case seesTakeover:
		return fmt.Sprintf("the old cluster %s still answers at %s, and the takeover will halt it. %s", cluster, endpoint, stagingAdvice)
	case oldAnswers && planned.Complete() && itsArchive == "":
		return fmt.Sprintf("the old cluster %s still answers at %s, and has no archive, so it may have passed these ceilings. "+
			"Save a backup of it, stop all its nodes for good, and use `idraft snapshot restore` instead.", cluster, endpoint)
	case oldAnswers && planned.Complete():
		return fmt.Sprintf("the old cluster %s still answers at %s, and keeps its archive at %s. If that is the same storage, the takeover will halt it. "+
			"If this is a copy, it will not, and the two clusters would issue the same IDs. %s", cluster, endpoint, itsArchive, stagingAdvice)
	case err != nil && planned.Complete():
		return fmt.Sprintf("the old cluster's address %s still accepts connections, but gives no status (%v). "+
			"If that is an old node, the takeover will halt its cluster. %s", endpoint, err, stagingAdvice)
	case err != nil:
		return fmt.Sprintf("the old cluster's address %s still accepts connections, but gives no status (%v). "+
			"If that is an old node, stop it for good: it would issue the same IDs as the new cluster.", endpoint, err)
	case oldAnswers:
		return fmt.Sprintf("the old cluster %s still answers at %s. Stop all its nodes for good: they would issue the same IDs as the new cluster.",
			cluster, endpoint)
	case cluster != "" && cluster != newCluster:
		return fmt.Sprintf("another cluster, %s, answers at the old cluster's address %s. "+
			"If an earlier restore made it, stop it for good: it would issue the same IDs as the new cluster.", cluster, endpoint)
	}
	return ""
}

var errNoConnection = errors.New("no connection")

// probe returns the status of the node at endpoint, which it calls with cfg's token and
// TLS settings. It returns errNoConnection if it cannot connect, and does so at the first
// failure, where a client would go on trying until its timeout.
func probe(ctx context.Context, cfg client.Config, endpoint string) (*idraftv1.StatusResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connect := cfg.Dial
	if connect == nil {
		connect = new(net.Dialer).DialContext
	}
	var connected atomic.Bool
	cfg.Timeout = probeTimeout
	cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := connect(ctx, network, address)
		if err != nil {
			cancel()
			return nil, err
		}
		connected.Store(true)
		return conn, nil
	}
	n, err := dial(cfg, endpoint)
	if err != nil {
		return nil, errNoConnection
	}
	defer n.close()
	status, err := n.ownStatus(ctx)
	if err != nil && !connected.Load() {
		return nil, errNoConnection
	}
	return status, err
}

// ownStatus returns a status for which the node does not wait for other members.
func (n *node) ownStatus(ctx context.Context) (*idraftv1.StatusResponse, error) {
	return n.admin.Status(ctx, &idraftv1.StatusRequest{SelfOnly: true})
}

// clockWarning compares this machine's clock with those of the nodes, and with the time of
// the backup. It returns "" if they agree.
func (ns nodes) clockWarning(ctx context.Context, backup time.Time) (string, error) {
	var differences []string
	for _, n := range ns {
		sent := time.Now()
		status, err := n.ownStatus(ctx)
		if err != nil {
			return "", fmt.Errorf("%s: %w", n.endpoint, err)
		}
		// The node read its clock between the request and the reply, so only a time outside
		// that span shows a difference. A slow call thus causes no warning.
		switch read, name := status.GetTime().AsTime(), status.GetSelf().GetName(); {
		case status.GetTime() == nil: // the first release does not report its clock
		case time.Until(read) > clockTolerance:
			differences = append(differences, fmt.Sprintf("%v behind that of %s", time.Until(read).Round(time.Second), name))
		case sent.Sub(read) > clockTolerance:
			differences = append(differences, fmt.Sprintf("%v ahead of that of %s", sent.Sub(read).Round(time.Second), name))
		}
	}
	if behind := time.Until(backup); behind > clockTolerance {
		differences = append(differences, fmt.Sprintf("%v behind the time of the backup", behind.Round(time.Second)))
	}
	if differences == nil {
		return "", nil
	}
	return fmt.Sprintf("this machine's clock is %s. Put the clocks right first: this one decides the suggested skips, "+
		"and how long Snowflake sequences wait for the old cluster's leases.", strings.Join(differences, ", and ")), nil
}
