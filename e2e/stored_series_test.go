package e2e

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/view"
)

const (
	storedScope = "acme/东区"
	// storedBills is how many numbers the series of storedScope has issued.
	storedBills = 3
)

// seriesFacts is what clients were told of series, formats, shards and the ledger. Periods
// close only as a cluster runs, so these stay open however old the files are.
type seriesFacts struct {
	// Bills is what the request key "draft-1" was given in storedScope.
	Bills view.IDs
	// Ledger is what `ledger list -o json` said of the bills.
	Ledger any
	// Ticket, Code and Sharded are the last ID of their sequences.
	Ticket, Code, Sharded view.IDs
}

// take runs `idraft next`.
func (c *cluster) take(args ...string) (taken view.IDs) {
	c.t.Helper()
	must.Succeed(c.t, json.Unmarshal([]byte(c.cli(append([]string{"next", "-o", "json"}, args...)...).succeeds()), &taken))
	return taken
}

func (c *cluster) ledger(name string) (rows any) {
	c.t.Helper()
	must.Succeed(c.t, json.Unmarshal([]byte(c.cli("ledger", "list", name, "-o", "json").succeeds()), &rows))
	return rows
}

// populateSeries draws on the sequences that populate has created.
func (c *cluster) populateSeries(prefix string) *seriesFacts {
	c.t.Helper()
	bills := prefix + "bills"
	f := &seriesFacts{Bills: c.take(bills, "--scope", storedScope, "--key", "draft-1", "--note", "=订单 7", "-n", fmt.Sprint(storedBills))}
	c.cli("ledger", "void", bills, f.Bills.IDs[1], "--scope", storedScope, "--reason", "cancelled").succeeds()
	c.cli("next", bills, "--scope", "other", "--date", f.Bills.Period.String(), "--key", "draft-1").succeeds()
	c.cli("sequence", "advance", bills, "--scope", "other", "--date", f.Bills.Period.String(), "--to", "50", "--yes").succeeds()
	f.Ledger = c.ledger(bills)
	f.Ticket, f.Code, f.Sharded = c.take(prefix+"tickets"), c.take(prefix+"codes"), c.take(prefix+"sharded", "--shard-key", "5")
	return f
}

// releaseSeries ends the hold that any recovery puts on the bills. They go on without a gap.
func (f facts) releaseSeries(c *cluster) {
	c.t.Helper()
	if f.Series == nil {
		return
	}
	bills, series := f.Prefix+"bills", []string{"--scope", storedScope, "--date", f.Series.Bills.Period.String()}
	c.cli(append([]string{"next", bills}, series...)...).fails("held")
	wantText(c.t, c.cli("sequence", "show", bills).succeeds(), "idraft sequence release NAME")
	c.cli(append([]string{"sequence", "advance", bills, "--to", fmt.Sprint(storedBills + 1)}, series...)...).succeeds()
	c.cli("sequence", "release", bills, "--yes").succeeds()
}

// check verifies f against a cluster whose counters a restore has moved on by skip IDs.
func (f seriesFacts) check(c *cluster, prefix string, skip int64) {
	t, bills, period := c.t, prefix+"bills", f.Bills.Period
	t.Helper()
	if got := c.ledger(bills); !reflect.DeepEqual(got, f.Ledger) {
		t.Errorf("the ledger is %v, want %v", got, f.Ledger)
	}
	c.cli("next", bills, "--scope", "other", "--key", "draft-1").prints(fmt.Sprintf("INV-other-%d-000001", period.Year()))
	c.cli("next", bills, "--scope", storedScope, "--date", period.String()).
		prints(fmt.Sprintf("INV-%s-%d-%06d", storedScope, period.Year(), storedBills+1))

	ticket := c.take(prefix+"tickets", "--date", f.Ticket.Period.String())
	if got, last := firstNumber(c, ticket), firstNumber(c, f.Ticket); ticket.Period != f.Ticket.Period || got <= last+skip {
		t.Errorf("the tickets go on at %v after %v and a skip of %d", ticket, f.Ticket, skip)
	}
	if got := firstNumber(c, c.take(prefix+"sharded", "--shard-key", "5")); got%16 != 5 || got <= firstNumber(c, f.Sharded)+skip {
		t.Errorf("shard 5 goes on at %d after %v and a skip of %d", got, f.Sharded, skip)
	}
	wantText(t, c.cli("decode", prefix+"codes", strings.ToLower(f.Code.IDs[0]), "-o", "json").succeeds(), `"position": "0"`)
}

func firstNumber(c *cluster, taken view.IDs) int64 {
	c.t.Helper()
	id, err := strconv.ParseInt(taken.IDs[0], 10, 64)
	must.Succeed(c.t, err)
	return id
}
