package resp

import (
	"fmt"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/datedkey"
)

// An application gives a dated key an expiry only so that old counters do not pile up, and a
// sequence drops its old series by itself. So an expiry is accepted on such a key, and ignored.
// On any other key it is refused: the application may count on the counter to start again.

// errExpiry refuses an expiry on a key that is only a name.
func errExpiry(command string, key []byte) error {
	cure := "use a dated key, such as order:20270301, of a sequence that resets"
	if _, looksDated := datedkey.Parse(string(key)); looksDated {
		cure = fmt.Sprintf("%q is a sequence's own name, or %s", key, noDatedKey)
	}
	return fmt.Errorf("%s would let a counter expire, which would repeat IDs: %s", command, cure)
}

func isExpire(name []byte) bool {
	return isWord(name, "EXPIRE") || isWord(name, "PEXPIRE") || isWord(name, "EXPIREAT") || isWord(name, "PEXPIREAT")
}

// isExpiryOption reports whether an option of SET is followed by a time.
func isExpiryOption(option []byte) bool {
	return isWord(option, "EX") || isWord(option, "PX") || isWord(option, "EXAT") || isWord(option, "PXAT")
}

// checkExpire checks the arguments of EXPIRE or one of its kin, after the key.
func checkExpire(args [][]byte) error {
	for _, option := range args[1:] {
		if !isWord(option, "NX") && !isWord(option, "XX") && !isWord(option, "GT") && !isWord(option, "LT") {
			return fmt.Errorf("an expiry takes NX, XX, GT or LT, not %.32q", option)
		}
	}
	_, err := parseInteger(args[0])
	return err
}

// expire implements EXPIRE and its kin. Many applications send one after each INCR, so it leaves
// the pending INCRs in their batch, and flushIncrs writes its reply.
func (c *conn) expire(args [][]byte) error {
	if err := checkExpire(args[1:]); err != nil {
		return err
	}
	switch s, err := c.dated(args[0]); {
	case err != nil:
		return err
	case s == nil:
		return errExpiry("EXPIRE", args[0])
	}
	if c.expiries = append(c.expiries, len(c.pending.requests)); len(c.expiries) == ids.MaxBatch {
		c.flushIncrs()
	}
	return nil
}

// setEX implements SETEX and PSETEX.
func (c *conn) setEX(args [][]byte) error {
	return c.set([][]byte{args[0], args[2], []byte("EX"), args[1]})
}

// ttl implements TTL and PTTL.
func (c *conn) ttl(args [][]byte) error {
	c.writeResult(c.timeToLive(args[0]))
	return nil
}

// timeToLive gives Redis's code for a key without an expiry, or for a missing one.
func (c *conn) timeToLive(key []byte) result {
	const noExpiry, missing = -1, -2
	exists, err := c.keyExists(key)
	if exists {
		return result{last: noExpiry}
	}
	return result{last: missing, err: err}
}
