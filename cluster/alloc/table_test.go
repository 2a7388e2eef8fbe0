package alloc

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

// A window that the table lost would be opened a second time, and would miss its raises.
func TestTheTableFindsWhatAMapWould(t *testing.T) {
	const names = 20 * tableShards
	table, model := newWindowTable(), make(map[string]*window)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 * names {
		name := fmt.Sprint(random.IntN(names))
		if table.find(name) != model[name] {
			t.Fatalf("%q has the window %p, want %p", name, table.find(name), model[name])
		}
		if random.IntN(3) == 0 {
			table.remove(name)
			delete(model, name)
			continue
		}
		w, err := table.findOrAdd(name, func() (*window, error) {
			if model[name] != nil {
				t.Fatalf("%q is opened twice", name)
			}
			return &window{name: name}, nil
		})
		must.Succeed(t, err)
		model[name] = w
	}
}
