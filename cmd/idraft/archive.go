package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
)

func newArchive(p *process) *cobra.Command {
	return group(&cobra.Command{
		Use:   "archive",
		Short: "Keep an archive, and recover from it with no skip",
		Example: `  idraft archive enable s3://backups/idraft
  idraft archive restore s3://backups/idraft --endpoints n1:7400,n2:7400,n3:7400`,
	}, newArchiveEnable(p), newArchiveStatus(p), newArchiveRestore(p), newArchiveAdopt(p), newArchiveDisable(p))
}

// addArchiveRemote is addRemote with another timeout.
func addArchiveRemote(p *process, cmd *cobra.Command, timeout time.Duration) *remote {
	return addRemoteWith(p, cmd, client.Config{Endpoints: defaultConnection().Endpoints, Timeout: timeout})
}

// storeTimeout leaves the cluster time to store a record.
const storeTimeout = time.Minute

func newArchiveEnable(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "enable URL",
		Short: "Store records in a directory or an S3 bucket, or change the settings",
		Long: `Have the cluster store a record of its state every interval, and wait for the first.

URL is file:///DIR, which must be the same storage on every node, or
s3://BUCKET/PREFIX, with ?endpoint=URL&region=NAME for another server than AWS.
The nodes use it with their own credentials, and every member must reach it.
Records hold scrambling keys and token hashes: keep the storage private.

Each record promises ceilings that the cluster will not pass until it has stored
another. That lets a restore go on with no skip. It also means that sequences stop
if the archive is out of reach for longer than the headroom.

Run it again with the same URL to change settings. A flag that is not given keeps
its present value. Once an archive has been enabled, the members cannot be rolled
back to the first release.`,
		Example: `  idraft archive enable file:///mnt/idraft-archive
  idraft archive enable 's3://backups/idraft?region=eu-west-1' --headroom 3d --keep 30d`,
		Args: arguments("URL"),
	}
	r := addArchiveRemote(p, cmd, storeTimeout)
	var settings operate.ArchiveSettings
	add := func(into *time.Duration, name, usage string) {
		flag := cmd.Flags().VarPF(duration(into), name, "", usage)
		flag.DefValue = "" // a setting that is not given stays as it is
		setScope(flag, oneCommand)
	}
	add(&settings.Headroom, "headroom", "how long the ceilings should last at the recent demand; 24h at first")
	add(&settings.Interval, "interval", "the time between records; 1m at first")
	add(&settings.Keep, "keep", "how long records are kept, and at least a day; 7d at first")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings.URL = args[0]
		archive, err := operate.EnableArchive(cmd.Context(), r.config, settings)
		if err != nil {
			return err
		}
		p.notef("The archive is enabled, and holds a record. Records hold secrets: keep the storage private.")
		p.notef("Watch it with the alerts of deploy/monitoring: sequences stop at their ceilings while no record can be stored.")
		result := archiveResult{Enabled: true, Archive: view.NewArchive(archive, time.Now())}
		return r.print(result, func(t table) { archiveRows(t, result.Archive) })
	}
	return cmd
}

// archiveResult is what enable and status print.
type archiveResult struct {
	Enabled bool `json:"enabled"`
	*view.Archive
	// MemberProblems says, by name, why members cannot use the archive.
	MemberProblems map[string]string `json:"member_problems,omitempty"`
}

func newArchiveStatus(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the newest record, and how long the ceilings would last",
		Long: `Show the archive's settings, its newest record, and its problems.

The least headroom is how long the first sequence to reach its ceiling would take
to, at its recent rate, if no further record were stored.

It succeeds if a member answers, whether or not there is an archive.`,
		Example: "  idraft archive status -o json",
		Args:    arguments(),
	}
	r := addRemote(p, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reply, err := r.status(cmd.Context())
		if err != nil {
			return err
		}
		status := view.NewStatus(reply)
		if status.Cluster == "" {
			return fmt.Errorf("node %s is not a member of a cluster: give --endpoints of one that is, or see idraft status", status.Node)
		}
		if status.Problem != "" {
			p.warn([]string{fmt.Sprintf("this may be out of date, since %s does not serve: %s", status.Node, status.Problem)})
		}
		result := archiveResult{Enabled: status.Archive != nil, Archive: status.Archive, MemberProblems: map[string]string{}}
		for _, m := range status.Members {
			if m.ArchiveProblem != "" {
				result.MemberProblems[m.Name] = m.ArchiveProblem
			}
		}
		return r.print(result, func(t table) {
			if !result.Enabled {
				t.row("The cluster has no archive. Give it one with: idraft archive enable URL")
				return
			}
			archiveRows(t, status.Archive)
			archiveTrouble(t, status)
		})
	}
	return cmd
}

func archiveRows(t table, a *view.Archive) {
	t.row("URL:", printable(a.URL))
	t.row("Headroom:", a.Headroom)
	t.row("Interval:", a.Interval)
	t.row("Keep:", a.Keep)
	t.row("Newest record:", newestRecord(a))
	t.row("Least headroom:", leastHeadroom(a))
	if a.FromLeader {
		t.row("Held sequences:", a.Held)
	}
}

func newestRecord(a *view.Archive) string {
	if a.RecordAge == nil {
		return "none yet"
	}
	return fmt.Sprintf("%d, made %v ago", a.Record, *a.RecordAge)
}

func leastHeadroom(a *view.Archive) string {
	switch {
	case !a.FromLeader:
		return "unknown without a leader"
	case a.LeastHeadroom == nil:
		return "no sequence is moving towards its ceiling"
	}
	return fmt.Sprintf("%v, in sequence %q", *a.LeastHeadroom, a.LeastHeadroomSequence)
}

const releaseAdvice = "idraft sequence advance NAME --to ID"

// archiveTrouble shows what an operator must see to, if anything.
func archiveTrouble(t table, status view.Status) {
	for _, problem := range status.ArchiveProblems() {
		advise(t, "ARCHIVE: "+printable(problem), nil)
	}
	if a := status.Archive; a != nil && a.Held > 0 {
		advise(t, fmt.Sprintf("HELD: %d of the gapless sequences issue nothing since a recovery.", a.Held), []string{
			"See which with: idraft sequence list",
			"Give each the next ID from your books: " + releaseAdvice,
			"With series, add --scope and --date, and then free the rest: idraft sequence release NAME",
		})
	}
}

func newArchiveDisable(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "disable",
		Short: "Stop storing records, and lift every ceiling",
		Long: `Store a closing record, stop storing records, and lift every ceiling.

The records stay where they are. A restore from them then demands a skip, as one
from a backup does.

--force stores no closing record, and is for storage that is out of reach. Use it only
if no cluster has been restored from the archive, and none will be: the two would
repeat each other's IDs. A cluster that is cut off from its archive cannot tell.`,
		Example: "  idraft archive disable --yes",
		Args:    arguments(),
	}
	r := addArchiveRemote(p, cmd, storeTimeout)
	confirm := addConfirmation(p, cmd)
	force := cmd.Flags().Bool("force", false, "store no closing record (this flag has no environment variable)")
	setScope(cmd.Flag("force"), noVariable)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		action := "disable the archive"
		if *force {
			action += " with no closing record, which repeats IDs if another cluster has been or will be restored from it"
		}
		if err := confirm(cmd.Context(), action); err != nil {
			return err
		}
		url, err := operate.DisableArchive(cmd.Context(), r.config, *force)
		switch {
		case err != nil:
			return err
		case url == "":
			p.notef("The cluster has no archive; nothing changed.")
		case *force:
			p.notef("The archive is disabled, with no closing record, so a restore from it would repeat IDs.\n"+
				"When %s is back, make sure that no other cluster writes there, and delete its records.", printable(url))
		default:
			p.notef("The archive is disabled. Its records stay at %s, and a restore from them needs a skip.", printable(url))
		}
		return r.print(struct {
			Disabled bool   `json:"disabled"`
			URL      string `json:"url,omitempty"`
		}{url != "", url}, func(table) {})
	}
	return cmd
}
