package resp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// command is a row of commands. Its handler either writes one reply or returns an error.
type command struct {
	minArgs, maxArgs int
	handle           func(c *conn, args [][]byte) error
}

// commands lists all commands but INCR, INCRBY, and EXPIRE and its kin, which join the
// pending pipeline.
var commands = map[string]command{
	"GET":     {1, 1, (*conn).get},
	"EXISTS":  {1, maxArguments, (*conn).exists},
	"SET":     {2, maxArguments, (*conn).set},
	"SETNX":   {2, 2, (*conn).setNX},
	"SETEX":   {3, 3, (*conn).setEX},
	"PSETEX":  {3, 3, (*conn).setEX},
	"TTL":     {1, 1, (*conn).ttl},
	"PTTL":    {1, 1, (*conn).ttl},
	"EVALSHA": {1, maxArguments, (*conn).evalSHA},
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
	"MULTI":   {0, 0, (*conn).multi},
	"EXEC":    {0, 0, (*conn).exec},
	"DISCARD": {0, 0, (*conn).discard},
	"UNWATCH": {0, 0, (*conn).unwatch},
}

// keyCommands lists the commands that take a key, except those of [isExpire].
var keyCommands = []string{"INCR", "INCRBY", "GET", "EXISTS", "SET", "SETNX", "SETEX", "PSETEX", "TTL", "PTTL", "EVALSHA"}

func takesKey(name []byte) bool {
	return slices.ContainsFunc(keyCommands, func(word string) bool { return isWord(name, word) }) || isExpire(name)
}

// dispatch runs one command. An INCR or an EXPIRE may only join the pending pipeline. Before any
// other command or error, the pending INCRs are answered, which keeps the replies in
// order.
func (c *conn) dispatch(name []byte, args [][]byte) {
	var err error
	c.usedKeys = c.usedKeys || !c.otherDatabase && takesKey(name)
	switch {
	case c.transaction != nil && !controlsTransaction(name):
		c.enqueue(name, args)
	case c.otherDatabase && takesKey(name):
		err = errDatabase
	case isWord(name, "INCR") && len(args) == 1:
		err = c.incr(args[0], 1)
	case isWord(name, "INCRBY") && len(args) == 2:
		err = c.incrBy(args[0], args[1])
	case isExpire(name) && len(args) >= 2:
		err = c.expire(args)
	default:
		c.flushIncrs()
		err = c.dispatchFromTable(string(bytes.ToUpper(name)), args)
	}
	if err != nil {
		c.flushIncrs()
		c.out.fail(err)
	}
}

func (c *conn) dispatchFromTable(name string, args [][]byte) error {
	cmd, err := findCommand(name, len(args))
	if err != nil {
		return err
	}
	return cmd.handle(c, args)
}

// findCommand returns a row of commands, or why none takes that name and count of
// arguments.
func findCommand(name string, count int) (command, error) {
	cmd, known := commands[name]
	switch {
	case known && cmd.minArgs <= count && count <= cmd.maxArgs:
		return cmd, nil
	case known || name == "INCR" || name == "INCRBY" || isExpire([]byte(name)):
		return command{}, fmt.Errorf("wrong number of arguments for %s", name)
	}
	if reason := whyRefused(name); reason != "" {
		return command{}, fmt.Errorf("%s %s", name, reason)
	}
	// Clients look for "ERR unknown command" to learn that they must do without one.
	return command{}, codedError(fmt.Sprintf("ERR unknown command %.64q: idraft serves only counters, with INCR, INCRBY, GET, SET, SETNX and EXISTS", name))
}

// whyRefused explains why a Redis command is left out on purpose, or returns "".
func whyRefused(name string) string {
	switch name {
	case "DECR", "DECRBY", "GETSET", "MSET", "MSETNX", "APPEND", "SETRANGE", "SETBIT", "BITFIELD", "BITOP", "RESTORE", "INCRBYFLOAT":
		return "could lower a counter, which would repeat IDs: use INCR, INCRBY or a SET that raises"
	case "DEL", "UNLINK", "GETDEL", "FLUSHALL", "FLUSHDB", "MIGRATE":
		return "would drop a counter, which would repeat IDs: retire one with `idraft sequence delete`"
	case "GETEX":
		return "could let a counter expire, which would repeat IDs: use GET, and on a dated key EXPIRE"
	case "RENAME", "RENAMENX", "COPY", "MOVE", "SWAPDB":
		return "would give a counter's IDs out under a second name: create a new sequence"
	case "EVAL", "FCALL", "SCRIPT", "FUNCTION":
		return "is not supported, since idraft runs no scripts: use INCR or INCRBY"
	case "WATCH":
		return "is not supported, since a transaction does not hold other callers back: take IDs from the replies of INCR or INCRBY"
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

// redisVersion is the version that the front reports. Clients choose their commands by
// it.
const redisVersion = "7.0.0"

const errWrongToken = codedError("WRONGPASS the token is unknown, or has been revoked")

var errDatabase = errors.New("there is only database 0, and keys of different databases would share counters: select 0, and give them distinct names")

func (c *conn) auth(args [][]byte) error {
	if err := c.authenticate(args[len(args)-1]); err != nil {
		return err
	}
	c.out.ok()
	return nil
}

// authenticate checks a token, and makes it the connection's. The check only gives the
// client an early answer: the token goes with each later call, and is checked again.
func (c *conn) authenticate(token []byte) error {
	if bytes.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errWrongToken
	}
	ctx, cancel := c.callAs(c.callerWith(string(token)))
	defer cancel()
	_, err := c.server.backend.IDs.Identify(ctx, new(idraftv1.IdentifyRequest))
	if errors.Is(err, ids.ErrUnauthenticated) {
		// The cause may be the node's and not the token's: it may lack its token file.
		return codedError("WRONGPASS " + err.Error())
	}
	// Keep the token even if it could not be checked just now. Some clients send AUTH
	// once, while connecting, and never read its reply.
	if err == nil || errors.Is(err, ids.ErrUnavailable) || errors.Is(err, ids.ErrLimit) {
		c.setToken(string(token))
	}
	return err
}

// setToken changes the connection's token. What a dated key stands for depends on the token's
// rights, so the connection forgets its keys.
func (c *conn) setToken(token string) {
	c.pending.token, c.pending.caller = token, c.callerWith(token)
	clear(c.sequences)
}

func (c *conn) hello(args [][]byte) error {
	resp3, name := c.out.resp3, c.name
	if len(args) > 0 {
		if resp3 = isWord(args[0], "3"); !resp3 && !isWord(args[0], "2") {
			return codedError("NOPROTO unsupported protocol version")
		}
		args = args[1:]
	}
	var token []byte
	for len(args) > 0 {
		switch {
		case isWord(args[0], "AUTH") && len(args) >= 3:
			token, args = args[2], args[3:]
		case isWord(args[0], "SETNAME") && len(args) >= 2:
			name, args = string(args[1]), args[2:]
		default:
			return codedError("ERR syntax error in HELLO")
		}
	}
	if token != nil {
		if err := c.authenticate(token); err != nil {
			return err
		}
	}
	c.out.resp3, c.name = resp3, name
	protocol := int64(2)
	if resp3 {
		protocol = 3
	}
	c.out.mapHeader(7)
	c.out.bulk("server", "redis", "version", redisVersion, "proto")
	c.out.integer(protocol)
	c.out.bulk("id")
	c.out.integer(c.id)
	c.out.bulk("mode", "standalone", "role", "master", "modules")
	c.out.array(0)
	return nil
}

func (c *conn) ping(args [][]byte) error {
	if len(args) == 0 {
		c.out.line("+PONG")
	} else {
		c.out.bulk(string(args[0]))
	}
	return nil
}

func (c *conn) quit([][]byte) error {
	c.closing = true
	c.out.ok()
	return nil
}

func (c *conn) reset([][]byte) error {
	c.setToken("")
	c.name, c.usedKeys, c.otherDatabase, c.out.resp3 = "", false, false, false
	c.endTransaction()
	c.out.line("+RESET")
	return nil
}

// selectDatabase refuses every database but 0. Some clients only log that refusal while
// they connect, and would go on to use the counters of database 0. So if no key has been
// used yet, commands on keys are refused from here on.
func (c *conn) selectDatabase(args [][]byte) error {
	if !isWord(args[0], "0") {
		c.otherDatabase = !c.usedKeys
		return errDatabase
	}
	c.otherDatabase = false
	c.out.ok()
	return nil
}

func (c *conn) client(args [][]byte) error {
	switch sub := args[0]; {
	case isWord(sub, "SETNAME") && len(args) == 2:
		c.name = string(args[1])
		c.out.ok()
	case isWord(sub, "GETNAME") && c.name == "":
		c.out.null()
	case isWord(sub, "GETNAME"):
		c.out.bulk(c.name)
	case isWord(sub, "ID"):
		c.out.integer(c.id)
	case isWord(sub, "SETINFO"), isWord(sub, "NO-EVICT"), isWord(sub, "NO-TOUCH"):
		c.out.ok()
	default:
		return codedError(fmt.Sprintf("ERR unknown subcommand %.64q of CLIENT", sub))
	}
	return nil
}

// command answers COMMAND with an empty list, so that clients fall back on their
// built-in tables of commands.
func (c *conn) command(args [][]byte) error {
	switch {
	case len(args) == 0:
		c.out.array(0)
	case isWord(args[0], "COUNT"):
		c.out.integer(0)
	default:
		return codedError(fmt.Sprintf("ERR unknown subcommand %.64q of COMMAND", args[0]))
	}
	return nil
}

func (c *conn) info([][]byte) error {
	c.out.bulk("# Server\r\nredis_version:" + redisVersion + "\r\nserver_name:idraft\r\nredis_mode:standalone\r\n\r\n" +
		"# Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\nconnected_slaves:0\r\n\r\n# Cluster\r\ncluster_enabled:0\r\n")
	return nil
}

func (c *conn) config(args [][]byte) error {
	if !isWord(args[0], "GET") {
		return errors.New("CONFIG can only GET: idraft takes its settings from its flags")
	}
	settings := map[string]string{"save": "", "appendonly": "yes", "databases": "1", "timeout": "0", "maxmemory-policy": "noeviction"}
	var found []string
	for _, arg := range args[1:] {
		name := string(bytes.ToLower(arg))
		if value, ok := settings[name]; ok {
			found = append(found, name, value)
		}
	}
	c.out.mapHeader(len(found) / 2)
	c.out.bulk(found...)
	return nil
}
