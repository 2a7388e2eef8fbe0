package fsm

import "reflect"

// grantRun spares consecutive grants of one log entry the work that they would all repeat. Each
// rewrites the same few records, such as its sequence's. Those are kept decoded, and are stored
// once, when the run ends.
//
// Invariant: a run changes no result. A [Grant] reads those records only by [txn.get], and the run
// ends before any other command, which might scan them.
type grantRun struct {
	on bool
	// records holds what has been put, by key.
	records map[string]coded
	// young holds the prefixes of the queues whose oldest key has not expired. It cannot expire
	// during the run, since an entry has one uptime.
	young map[string]bool
}

// holds reports whether the run keeps the records of a table.
func (r *grantRun) holds(table byte) bool {
	return r.on && (table == tableSequence || table == tableKeyCount || table == tablePeriod || table == tableSeries)
}

func (r *grantRun) get(key []byte, v coded) bool {
	kept, found := r.records[string(key)]
	if found {
		copyRecord(v, kept)
	}
	return found
}

func (r *grantRun) put(key []byte, v coded) {
	kept, found := r.records[string(key)]
	if !found {
		kept = reflect.New(reflect.TypeOf(v).Elem()).Interface().(coded)
		r.records[string(key)] = kept
	}
	copyRecord(kept, v)
}

func (r *grantRun) noteYoung(prefix []byte) {
	if r.on {
		r.young[string(prefix)] = true
	}
}

// copyRecord is *to = *from, for two records of one type.
func copyRecord(to, from coded) { reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem()) }

// beginRun begins a run, unless one is under way.
func (t *txn) beginRun() {
	if !t.run.on {
		t.run = grantRun{on: true, records: make(map[string]coded), young: make(map[string]bool)}
	}
}

// endRun stores the records of the run, if there is one.
func (t *txn) endRun() {
	records := t.run.records
	t.run = grantRun{}
	for key, v := range records {
		t.put([]byte(key), v)
	}
}
