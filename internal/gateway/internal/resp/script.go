package resp

import (
	"errors"
	"strconv"
)

// cosidScript is the SHA-1 by which Redis knows the script with which CosId 4 takes a segment. Its
// arguments are a key, an offset and a step. It sets the key to the offset if it is missing, adds
// the step, and returns the sum as text.
//
// The front runs no Lua. It knows this one script, and does what that does. CosId sends the
// script's text only if its SHA-1 is unknown, so EVAL stays refused.
const cosidScript = "87A4E8D4AAA239771A64D6A509873FBB6841466A"

func (c *conn) evalSHA(args [][]byte) error {
	if !isWord(args[0], cosidScript) {
		return errors.New("EVALSHA is not supported for any script but CosId's: use INCR or INCRBY")
	}
	return c.takeSegment(args[1:])
}

// takeSegment does the work of cosidScript. Other callers may come between its two steps, which
// changes nothing: the segment is what the increment alone was granted.
func (c *conn) takeSegment(args [][]byte) error {
	if len(args) != 4 || !isWord(args[0], "1") {
		return errors.New("CosId's script takes one key, an offset and a step")
	}
	key := args[1]
	offset, err := parseAssignment(args[2], []byte("NX"))
	if err != nil {
		return err
	}
	step, err := parseAmount(args[3])
	if err != nil {
		return err
	}
	if step == 0 {
		return errors.New("the step of CosId's script must be at least 1")
	}
	if set := c.assign(key, offset); set.err != nil {
		return set.err
	}
	s, err := c.resolve(key, step)
	if err != nil {
		return err
	}
	if !s.takesRanges() {
		return errors.New("CosId's segments need a plain counter")
	}
	c.addIncr(s, step)
	taken := c.runIncrs()[0]
	if taken.err == nil {
		c.out.bulk(strconv.FormatInt(taken.last, 10))
	}
	return taken.err
}
