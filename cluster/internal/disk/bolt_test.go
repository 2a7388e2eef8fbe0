package disk

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

// instantDevice spares a test the syncs.
type instantDevice struct{}

func (instantDevice) Simulated() bool                { return true }
func (instantDevice) Write(write func() error) error { return write() }

// bbolt would crash the process over many of these flips. Some hit free pages, or bits without
// a meaning, and the directory may then be opened.
func TestAFlipInTheHeadOfAnyPageCrashesNothing(t *testing.T) {
	f := newFixture(t)
	f.device = instantDevice{}
	f.restart()
	f.store(1, 40) // enough for a branch above several leaves
	f.close()
	path := filepath.Join(f.root, logFile)
	intact, err := os.ReadFile(path)
	must.Succeed(t, err)

	refused := 0
	for page := 2 * os.Getpagesize(); page < len(intact); page += os.Getpagesize() {
		for offset := page; offset < page+pageHeader+2*elementSize; offset++ {
			edit(t, path, func([]byte) []byte {
				damaged := slices.Clone(intact)
				damaged[offset] ^= 1
				return damaged
			})
			if err := f.open(); errors.Is(err, ErrDamaged) {
				refused++
			} else if err != nil {
				t.Errorf("a flip at %d gave %v, want %v", offset, err, ErrDamaged)
			}
			f.close()
		}
	}
	if refused == 0 {
		t.Error("no flip was refused")
	}
}
