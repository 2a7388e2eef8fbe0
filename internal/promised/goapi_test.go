package promised

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/idraft/idraft/"

var offeredPackages = []string{"client", "ids", "rpc/idraftv1"}

// Generated code is left to buf, which holds the .proto files to api/proto.binpb.
func TestTheOfferedGoAPIKeepsItsPromises(t *testing.T) {
	files := token.NewFileSet()
	compiled := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-f", "{{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(out)))
	})
	var lines []string
	for _, name := range offeredPackages {
		// The test cache sees only what is opened.
		if _, err := os.ReadDir(filepath.Join("../..", name)); err != nil {
			t.Fatal(err)
		}
		pkg, err := compiled.Import(module + name)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, describe(pkg, func(o types.Object) bool {
			return o.Exported() && !strings.HasSuffix(files.Position(o.Pos()).Filename, ".pb.go")
		})...)
	}
	Check(t, "../../api/go.txt", lines)
}

// describe returns a line for each fact about pkg that another program can depend on.
func describe(pkg *types.Package, offered func(types.Object) bool) (lines []string) {
	add := func(o types.Object, format string, args ...any) {
		if offered(o) {
			lines = append(lines, pkg.Name()+": "+fmt.Sprintf(format, args...))
		}
	}
	for _, name := range pkg.Scope().Names() {
		switch o := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			add(o, "const %s %s", name, spell(o.Type()))
			if !strings.HasPrefix(name, "Max") { // a limit may be raised
				add(o, "const %s = %s", name, o.Val().ExactString())
			}
		case *types.Var:
			add(o, "var %s %s", name, spell(o.Type()))
		case *types.Func:
			add(o, "func %s %s", name, spell(o.Type()))
		case *types.TypeName:
			if !o.Exported() || o.IsAlias() && !offered(o) {
				continue
			}
			if fields, ok := o.Type().Underlying().(*types.Struct); ok {
				add(o, "type %s struct", name)
				for field := range fields.Fields() {
					add(field, "type %s field %s %s", name, field.Name(), spell(field.Type()))
				}
			} else {
				add(o, "type %s %s", name, spell(o.Type().Underlying()))
			}
			// A handle is used by pointer, and what it holds may change.
			if types.Comparable(o.Type()) && !isHandle(o.Type()) {
				add(o, "type %s is comparable", name)
			}
			for _, receiver := range []types.Type{o.Type(), types.NewPointer(o.Type())} {
				for method := range types.NewMethodSet(receiver).Methods() {
					if m := method.Obj(); receiver == o.Type() || types.NewMethodSet(o.Type()).Lookup(pkg, m.Name()) == nil {
						add(m, "type %s method (%s) %s %s", name, spell(receiver), m.Name(), spell(m.Type()))
					}
				}
			}
		}
	}
	return lines
}

// isHandle reports whether only pointers to t have methods.
func isHandle(t types.Type) bool {
	return types.NewMethodSet(t).Len() == 0 && types.NewMethodSet(types.NewPointer(t)).Len() > 0
}

// spell leaves out the names of parameters, on which no caller depends.
func spell(t types.Type) string {
	if f, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}

func unnamed(list *types.Tuple) *types.Tuple {
	var vars []*types.Var
	for v := range list.Variables() {
		vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(vars...)
}

func TestABreakLosesALineAndAnAdditionDoesNot(t *testing.T) {
	const released = `package p
const One = 1
type T struct{ A int; b int }
func (T) M(n int) {}
func F(t T) error { return nil }`
	lines := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", source, 0)
		if err != nil {
			t.Fatal(err)
		}
		pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return describe(pkg, types.Object.Exported)
	}
	for _, change := range []struct {
		old, new string
		breaks   bool
	}{
		{"func F", "func G", true},
		{"(t T)", "(t T, more ...int)", true},
		{"A int", "A int64", true},
		{"b int", "b []int", true},
		{"(T) M", "(*T) M", true},
		{"= 1", "= 2", true},
		{"b int", "B, c string", false},
		{"(n int)", "(count int)", false},
		{"const One", "func New() {}\nconst One", false},
	} {
		lost := missing(lines(released), lines(strings.Replace(released, change.old, change.new, 1)))
		if breaks := len(lost) > 0; breaks != change.breaks {
			t.Errorf("%q to %q loses %q", change.old, change.new, slices.Sorted(slices.Values(lost)))
		}
	}
}
