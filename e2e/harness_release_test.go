package e2e

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/must"
	"github.com/idraft/idraft/internal/overlay"
	"github.com/idraft/idraft/rpc/idraftv1"
)

var upgrades = flag.Bool("upgrades", false, "run the tests that build other releases from the git history")

// release is the programs of another release.
type release struct {
	idraft string
	// client is testdata/released_client, built with that release's package client.
	client string
}

// releases returns the commits that have been released, oldest first.
func releases(t testing.TB) []string {
	t.Helper()
	if !*upgrades {
		t.Skip("this test builds other releases, which takes a minute: run go test ./e2e -run Upgrade -upgrades")
	}
	list, err := os.ReadFile("../api/releases.txt")
	must.Succeed(t, err)
	return strings.Fields(string(list))
}

// building lets tests share the build of a release.
var building sync.Mutex

func buildRelease(t testing.TB, commit string) release {
	t.Helper()
	building.Lock()
	defer building.Unlock()
	dir := filepath.Join(scratch, commit)
	r := release{idraft: filepath.Join(dir, "bin/idraft"), client: filepath.Join(dir, "bin/released_client")}
	if _, err := os.Stat(r.client); err != nil {
		must.Succeed(t, os.CopyFS(filepath.Join(dir, "released_client"), os.DirFS("testdata/released_client")))
		runTool(t, dir, runTool(t, "..", nil, "git", "archive", commit), "tar", "-x")
		runTool(t, dir, nil, "go", "build", "-buildvcs=false", "-o", "bin/", "./cmd/idraft", "./released_client")
	}
	return r
}

// runTool runs a program in dir, and returns its output.
func runTool(t testing.TB, dir string, input []byte, program string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return output
}

func (r release) run(t testing.TB, args ...string) outcome {
	t.Helper()
	return runProgram(t, r.idraft, 3*callTimeout, args...)
}

func (r release) cli(c *cluster, args ...string) outcome {
	c.t.Helper()
	return r.run(c.t, append(args, "--endpoints", strings.Join(c.endpoints(), ","))...)
}

func (r release) startCluster(t *testing.T, flags ...string) *cluster {
	t.Helper()
	c := newCluster(t, 3, flags...)
	for _, n := range c.nodes {
		n.program = r.idraft
		n.start()
	}
	r.cli(c, "cluster", "init").succeeds()
	return c
}

// joinLoad adds a caller of each mode to the load, each a process with the release's
// client. The load checks their counter IDs together with its own.
func (r release) joinLoad(c *cluster, l *load) {
	c.t.Helper()
	var snowflakes sync.Map
	for _, mode := range []ids.Mode{ids.Unique, ids.Ordered, ids.Gapless} {
		cmd := exec.CommandContext(c.t.Context(), r.client, append([]string{mode.String()}, c.endpoints()...)...)
		cmd.Stderr = os.Stderr
		input, err := cmd.StdinPipe()
		must.Succeed(c.t, err)
		output, err := cmd.StdoutPipe()
		must.Succeed(c.t, err)
		must.Succeed(c.t, cmd.Start())
		c.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
		replies := bufio.NewReader(output)

		l.spawn(fmt.Sprint(mode, "/released"), mode, l.checker, func(context.Context, *client.Sequence, string, int) (grant, error) {
			var id, snowflake int64
			fmt.Fprintln(input)
			if _, err := fmt.Fscanln(replies, &id, &snowflake); err != nil {
				return grant{}, fmt.Errorf("the released client has stopped: %w", err)
			}
			if _, repeated := snowflakes.LoadOrStore(snowflake, true); repeated {
				return grant{}, fmt.Errorf("the Snowflake ID %d was issued twice", snowflake)
			}
			return grant{Range: ids.Range{First: id, Count: 1, Increment: 1}}, nil
		})
	}
	l.progress()
}

// colorNumber is the number of the field color in the message Definition.
const colorNumber = 1000

// colorVersion is the command version that brings the field color.
const colorVersion = uint32(fsm.NewestVersion) + 1

// buildWithColor builds a later release, in which a definition has the attribute color.
// The edits store and carry the attribute. A real one is also validated, shown in the
// table of `sequence show`, and described in openapi.json.
func buildWithColor(t *testing.T) string {
	t.Helper()
	after := func(file, anchor, added string) overlay.Edit {
		return overlay.Edit{File: file, Old: anchor, New: anchor + added}
	}
	dir := t.TempDir()
	edits, err := overlay.Write("..", dir, []overlay.Edit{
		{File: "fsm/version.go", Old: fmt.Sprint("NewestVersion Version = ", colorVersion-1), New: fmt.Sprint("NewestVersion Version = ", colorVersion)},
		{File: "rpc/idraftv1/types.pb.go", New: generateWithColor(t)},
		after("ids/definition.go", "\tDescription string\n", "Color string\n"),
		after("fsm/definition.go", "optional(c, ShardsFeature, &d.Shards, number)\n",
			`optional(c, Feature{Name: "color", Since: NewestVersion}, &d.Color, text)`+"\n"),
		after("rpc/idraftv1/definition.go", "unlessZero(d.Shards),\n", "Color: unlessZero(d.Color),\n"),
		after("rpc/idraftv1/definition.go", "overlay(&d.Prefix, x.Prefix)\n", "overlay(&d.Color, x.Color)\n"),
		after("internal/attribute/attribute.go", "var All = []Attribute{\n",
			`define("color", Changeable, nonEmptyText, "", func(d *Draft, v string) { d.message.Color = &v }, func(d ids.Definition) string { return d.Color }),`+"\n"),
		after("internal/view/sequence.go", "type Sequence struct {\n", "Color string `json:\"color,omitempty\"`\n"),
		after("internal/view/sequence.go", "v := Sequence{\n", "Color: d.GetColor(),\n"),
	})
	must.Succeed(t, err)
	program := filepath.Join(dir, "idraft")
	runTool(t, ".", nil, "go", "build", "-buildvcs=false", "-overlay", edits, "-o", program, command)
	return program
}

// generateWithColor returns the Go code of types.proto with the field color added.
func generateWithColor(t *testing.T) string {
	t.Helper()
	definition := new(idraftv1.Definition).ProtoReflect().Descriptor()
	types := definition.ParentFile()
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: []string{types.Path()}}
	for i := range types.Imports().Len() {
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(types.Imports().Get(i)))
	}
	file := protodesc.ToFileDescriptorProto(types)
	request.ProtoFile = append(request.ProtoFile, file)

	// This is how protoc describes `optional string color = 1000;`.
	message := file.MessageType[definition.Index()]
	message.Field = append(message.Field, &descriptorpb.FieldDescriptorProto{
		Name: new("color"), Number: new(int32(colorNumber)), Proto3Optional: new(true), OneofIndex: new(int32(len(message.OneofDecl))),
		Type: descriptorpb.FieldDescriptorProto_TYPE_STRING.Enum(), Label: descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(),
	})
	message.OneofDecl = append(message.OneofDecl, &descriptorpb.OneofDescriptorProto{Name: new("_color")})

	input, err := proto.Marshal(request)
	must.Succeed(t, err)
	var response pluginpb.CodeGeneratorResponse
	must.Succeed(t, proto.Unmarshal(runTool(t, ".", input, "go", "run", "google.golang.org/protobuf/cmd/protoc-gen-go"), &response))
	if len(response.GetFile()) != 1 {
		t.Fatal(response.GetError())
	}
	return response.GetFile()[0].GetContent()
}

// withColor returns a definition with a color, as a stub of the later release would send it.
func withColor(name string) *idraftv1.Definition {
	definition := &idraftv1.Definition{Name: name}
	definition.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, colorNumber, protowire.BytesType), "red"))
	return definition
}

// definitionCalls are the RPCs that take a definition.
var definitionCalls = map[string]func(*node, *idraftv1.Definition) error{
	"create": func(n *node, d *idraftv1.Definition) error {
		_, err := n.admin().CreateSequence(callContext(n.t), &idraftv1.CreateSequenceRequest{Definition: d})
		return err
	},
	"update": func(n *node, d *idraftv1.Definition) error {
		_, err := n.admin().UpdateSequence(callContext(n.t), &idraftv1.UpdateSequenceRequest{Definition: d})
		return err
	},
	"import": func(n *node, d *idraftv1.Definition) error {
		_, err := n.admin().Import(callContext(n.t), &idraftv1.ImportRequest{Counters: []*idraftv1.ImportedCounter{{Definition: d}}})
		return err
	},
}
