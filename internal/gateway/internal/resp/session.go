package resp

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/source"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// redisVersion is what clients choose their commands by.
const redisVersion = "7.0.0"

const errWrongToken = codedError("WRONGPASS the token is unknown, or has been revoked")

var errDatabase = errors.New("there is only database 0, and keys of different databases would share counters: select 0, and give them distinct names")

func (c *conn) auth(args [][]byte) error {
	if err := c.signIn(args[len(args)-1]); err != nil {
		return err
	}
	c.out.ok()
	return nil
}

// signIn only gives an early answer: the token is checked again with each command.
func (c *conn) signIn(token []byte) error {
	if bytes.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errWrongToken
	}
	caller := c.callerWith(string(token))
	ctx, cancel := context.WithTimeout(caller, source.Timeout)
	defer cancel()
	_, err := c.server.source.IDs.Identify(ctx, new(idraftv1.IdentifyRequest))
	if errors.Is(err, ids.ErrUnauthenticated) {
		return errWrongToken
	}
	// Some clients send AUTH once, while connecting, and never read its reply.
	if err == nil || errors.Is(err, ids.ErrUnavailable) || errors.Is(err, ids.ErrLimit) {
		c.run.token, c.run.caller = string(token), caller
	}
	return err
}

func (c *conn) hello(args [][]byte) error {
	resp3, name := c.out.resp3, c.name
	if len(args) > 0 {
		if resp3 = is(args[0], "3"); !resp3 && !is(args[0], "2") {
			return codedError("NOPROTO unsupported protocol version")
		}
		args = args[1:]
	}
	var token []byte
	for len(args) > 0 {
		switch {
		case is(args[0], "AUTH") && len(args) >= 3:
			token, args = args[2], args[3:]
		case is(args[0], "SETNAME") && len(args) >= 2:
			name, args = string(args[1]), args[2:]
		default:
			return codedError("ERR syntax error in HELLO")
		}
	}
	if token != nil {
		if err := c.signIn(token); err != nil {
			return err
		}
	}
	c.out.resp3, c.name = resp3, name
	protocol := int64(2)
	if resp3 {
		protocol = 3
	}
	c.out.pairs(7)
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
	c.run.token, c.run.caller = "", c.callerWith("")
	c.name, c.inMulti, c.usedKeys, c.otherDatabase, c.out.resp3 = "", false, false, false, false
	c.out.line("+RESET")
	return nil
}

// selectDatabase remembers a refusal while a client connects, since some only log
// it and would go on to draw from the counters of database 0.
func (c *conn) selectDatabase(args [][]byte) error {
	if !is(args[0], "0") {
		c.otherDatabase = !c.usedKeys
		return errDatabase
	}
	c.otherDatabase = false
	c.out.ok()
	return nil
}

func (c *conn) client(args [][]byte) error {
	switch sub := args[0]; {
	case is(sub, "SETNAME") && len(args) == 2:
		c.name = string(args[1])
		c.out.ok()
	case is(sub, "GETNAME") && c.name == "":
		c.out.null()
	case is(sub, "GETNAME"):
		c.out.bulk(c.name)
	case is(sub, "ID"):
		c.out.integer(c.id)
	case is(sub, "SETINFO"), is(sub, "NO-EVICT"), is(sub, "NO-TOUCH"):
		c.out.ok()
	default:
		return codedError(fmt.Sprintf("ERR unknown subcommand %.64q of CLIENT", sub))
	}
	return nil
}

// command describes none, which leaves clients with their built-in tables.
func (c *conn) command(args [][]byte) error {
	switch {
	case len(args) == 0:
		c.out.array(0)
	case is(args[0], "COUNT"):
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
	if !is(args[0], "GET") {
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
	c.out.pairs(len(found) / 2)
	c.out.bulk(found...)
	return nil
}
