// Package overlay builds variants of idraft without touching the source: it writes
// edited copies of files for the go command's flag -overlay.
package overlay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Edit replaces text that occurs exactly once in a file. An empty Old stands for the
// whole file.
type Edit struct{ File, Old, New string }

// Write applies the edits to copies of the files under root, and puts the copies in
// dir. It returns the path to pass to -overlay.
func Write(root, dir string, edits []Edit) (string, error) {
	copies := map[string]string{}
	for _, e := range edits {
		original, err := filepath.Abs(filepath.Join(root, e.File))
		if err != nil {
			return "", err
		}
		source, err := os.ReadFile(cmp.Or(copies[original], original))
		if err != nil {
			return "", err
		}
		text, old := string(source), cmp.Or(e.Old, string(source))
		if n := strings.Count(text, old); n != 1 {
			return "", fmt.Errorf("%s has changed: it holds %q %d times, not once", e.File, old, n)
		}
		copies[original] = filepath.Join(dir, strings.ReplaceAll(e.File, "/", "_"))
		if err := os.WriteFile(copies[original], []byte(strings.Replace(text, old, e.New, 1)), 0o600); err != nil {
			return "", err
		}
	}
	list, _ := json.Marshal(map[string]any{"Replace": copies}) // strings cannot fail
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, list, 0o600)
}
