package resp

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
)

var errMulti = errors.New("transactions are not supported, so nothing runs from MULTI until EXEC or DISCARD: use a plain pipeline")

// command has a handler that either writes one reply or returns an error.
type command struct {
	minArgs, maxArgs int
	handle           func(c *conn, args [][]byte) error
}

var commands = map[string]command{
	"GET":     {1, 1, (*conn).get},
	"EXISTS":  {1, maxArguments, (*conn).exists},
	"SET":     {2, maxArguments, (*conn).set},
	"SETNX":   {2, 2, (*conn).setNX},
	"AUTH":    {1, 2, (*conn).auth},
	"HELLO":   {0, 6, (*conn).hello},
	"PING":    {0, 1, (*conn).ping},
	"ECHO":    {1, 1, (*conn).ping},
	"QUIT":    {0, maxArguments, (*conn).quit},
	"RESET":   {0, 0, (*conn).reset},
	"SELECT":  {1, 1, (*conn).selectDatabase},
	"CLIENT":  {1, maxArguments, (*conn).client},
	"COMMAND": {0, maxArguments, (*conn).command},
	"INFO":    {0, maxArguments, (*conn).info},
	"CONFIG":  {1, maxArguments, (*conn).config},
	"MULTI":   {0, maxArguments, (*conn).multi},
	"EXEC":    {0, 0, (*conn).exec},
	"DISCARD": {0, 0, (*conn).discard},
}

func takesKey(name []byte) bool {
	return is(name, "INCR") || is(name, "INCRBY") || is(name, "GET") || is(name, "EXISTS") || is(name, "SET") || is(name, "SETNX")
}

func (c *conn) dispatch(name []byte, args [][]byte) {
	var err error
	c.usedKeys = c.usedKeys || !c.otherDatabase && takesKey(name)
	switch {
	case c.otherDatabase && takesKey(name):
		err = errDatabase
	case c.inMulti && !is(name, "EXEC") && !is(name, "DISCARD") && !is(name, "RESET") && !is(name, "QUIT"):
		err = errMulti
	case is(name, "INCR") && len(args) == 1:
		err = c.incr(args[0], 1)
	case is(name, "INCRBY") && len(args) == 2:
		err = c.incrBy(args[0], args[1])
	default:
		c.settle()
		err = c.other(string(bytes.ToUpper(name)), args)
	}
	if err != nil {
		c.settle()
		c.out.fail(err)
	}
}

func (c *conn) other(name string, args [][]byte) error {
	cmd, known := commands[name]
	switch {
	case known && cmd.minArgs <= len(args) && len(args) <= cmd.maxArgs:
		return cmd.handle(c, args)
	case known || name == "INCR" || name == "INCRBY":
		return fmt.Errorf("wrong number of arguments for %s", name)
	}
	if reason := whyRefused(name); reason != "" {
		return fmt.Errorf("%s %s", name, reason)
	}
	// Clients look for these words to tell that they can do without a command.
	return codedError(fmt.Sprintf("ERR unknown command %.64q: idraft serves only counters, with INCR, INCRBY, GET, SET, SETNX and EXISTS", name))
}

func whyRefused(name string) string {
	switch name {
	case "DECR", "DECRBY", "GETSET", "MSET", "MSETNX", "APPEND", "SETRANGE", "SETBIT", "BITFIELD", "BITOP", "RESTORE", "INCRBYFLOAT":
		return "could lower a counter, which would repeat IDs: use INCR, INCRBY or a SET that raises"
	case "DEL", "UNLINK", "GETDEL", "FLUSHALL", "FLUSHDB", "MIGRATE":
		return "would drop a counter, which would repeat IDs: retire one with `idraft sequence delete`"
	case "EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT", "SETEX", "PSETEX", "GETEX":
		return "would let a counter expire, which would repeat IDs: use a new key for each period"
	case "RENAME", "RENAMENX", "COPY", "MOVE", "SWAPDB":
		return "would give a counter's IDs out under a second name: create a new sequence"
	case "EVAL", "EVALSHA", "FCALL", "SCRIPT", "FUNCTION", "WATCH":
		return "is not supported, nor is any script or transaction: use INCR or INCRBY"
	case "HINCRBY", "HINCRBYFLOAT", "ZINCRBY":
		return "is not supported: give each counter its own key, and use INCRBY"
	}
	return ""
}

func parseInteger(arg []byte) (int64, error) {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.32q is not an integer, or is out of range", arg)
	}
	return n, nil
}

// multi refuses what follows as well, since clients send a whole transaction at
// once and would throw away the IDs.
func (c *conn) multi([][]byte) error {
	c.inMulti = true
	return errMulti
}

func (c *conn) exec([][]byte) error {
	c.inMulti = false
	return codedError("EXECABORT transactions are not supported, and nothing has run: use a plain pipeline")
}

func (c *conn) discard([][]byte) error {
	c.inMulti = false
	c.out.ok()
	return nil
}
