package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/idraft/idraft/internal/release"
)

func newVersion(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the release of this program",
		Example: "  idraft version -o json",
		Args:    arguments(),
	}
	out := addOutput(p, cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		version, platform := release.Version(), runtime.GOOS+"/"+runtime.GOARCH
		return out.print(map[string]string{"version": version, "go": runtime.Version(), "platform": platform}, func(t table) {
			t.row("idraft " + version + " (" + runtime.Version() + ", " + platform + ")")
		})
	}
	return cmd
}
