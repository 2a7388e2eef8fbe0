package apply

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/attribute"
	"github.com/idraft/idraft/internal/calendar"
	"github.com/idraft/idraft/internal/textfile"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// File is a file of definitions that has no mistakes.
type File struct {
	name    string
	entries []entry
}

// entry is one sequence of a file.
type entry struct {
	line     int // of its name
	settings []setting
	// stated holds what the entry says, and want is that with the defaults.
	stated *idraftv1.Definition
	want   ids.Definition
}

// setting is a key of an entry other than its name.
type setting struct {
	attribute attribute.Attribute
	text      string
	line      int
}

// ReadFile is [Read] for the file at path.
func ReadFile(path string) (*File, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return Read(in, path)
}

// Read reads and checks a file. Errors call it name.
func Read(in io.Reader, name string) (*File, error) {
	text, err := textfile.Read(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r := reader{walker: newWalker(name), lines: map[string]int{}}
	documents := r.documents(text)
	if documents == nil && r.list == nil {
		// It may be the output of a command that failed, and must not pass for a cluster that matches.
		return nil, fmt.Errorf("%s is empty: for a file with no sequences, write `sequences: []`", name)
	}
	for _, document := range documents {
		r.readDocument(document)
	}
	if err := r.err(name + " is not valid"); err != nil {
		return nil, err
	}
	return &File{name: name, entries: r.entries}, nil
}

type reader struct {
	*walker
	entries []entry
	// lines has the line of each name so far.
	lines map[string]int
}

func (r *reader) readDocument(document *yaml.Node) {
	if document.Kind != yaml.MappingNode {
		r.addf(document.Line, "expected `sequences:` with a list below it, not %s", describe(document))
		return
	}
	before, listed := len(r.list), false
	for _, p := range r.pairs(document) {
		switch {
		case p.key == "sequences":
			listed = true
			r.readList(p)
		case !strings.HasPrefix(p.key, "x-"):
			r.addf(p.line, "unknown key %q: %s", p.key, topKeyHint(p.key))
		}
	}
	if !listed && len(r.list) == before {
		r.addf(document.Line, "`sequences` is missing")
	}
}

func (r *reader) readList(p pair) {
	if p.value.Kind != yaml.SequenceNode {
		r.addf(p.line, "sequences must be a list, not %s: begin each entry with `- name:`, or write [] for none", describe(p.value))
		return
	}
	for _, item := range p.value.Content {
		r.readEntry(item)
	}
}

func (r *reader) readEntry(item *yaml.Node) {
	mapping := resolve(item)
	if mapping.Kind != yaml.MappingNode {
		r.addf(item.Line, "an entry must be keys and values, such as `name: orders`, not %s", describe(mapping))
		return
	}
	before := len(r.list)
	var e entry
	var name string
	for _, p := range r.pairs(mapping) {
		if p.key == "name" {
			name, e.line = r.readName(p), p.line
		} else if s, ok := r.readSetting(p); ok {
			e.settings = append(e.settings, s)
		}
	}
	if e.line == 0 {
		r.addf(item.Line, "this entry has no name")
	} else if first, twice := r.lines[name]; twice && name != "" {
		r.addf(max(e.line, item.Line), "sequence %q is already defined on line %d", name, first)
	} else {
		r.lines[name] = e.line
	}
	if len(r.list) > before {
		return // what is left of the entry may be invalid for that reason alone
	}
	var err error
	if e.stated, e.want, err = define(name, e.settings); err != nil {
		r.addf(e.blame(name), "sequence %q: %v", name, err)
	}
	r.entries = append(r.entries, e)
}

// readName returns "" after a mistake.
func (r *reader) readName(p pair) string {
	name, ok := r.scalar(p)
	if !ok {
		return ""
	}
	if err := ids.CheckName(name); err != nil {
		r.addf(p.line, "%v", err)
		return ""
	}
	return name
}

func (r *reader) readSetting(p pair) (_ setting, ok bool) {
	a, known := attribute.Named(p.key)
	if !known {
		r.addf(p.line, "unknown key %q: %s", p.key, keyHint(p.key))
		return setting{}, false
	}
	text, ok := r.scalar(p)
	if !ok {
		return setting{}, false
	}
	if a.Type == attribute.TextType && p.value.ShortTag() == nullTag {
		// Its author may mean "none", and a prefix that reads "null" could never be corrected.
		r.addf(p.line, "%s is %s: leave the key out, or put the value in quotes if it is text", p.key, text)
		return setting{}, false
	}
	if err := new(attribute.Draft).Set(a, text); err != nil {
		r.addf(p.line, "invalid %s %q: %v", p.key, text, err)
		return setting{}, false
	}
	return setting{a, text, p.line}, true
}

func define(name string, settings []setting) (*idraftv1.Definition, ids.Definition, error) {
	var draft attribute.Draft
	for _, s := range settings {
		if err := draft.Set(s.attribute, s.text); err != nil {
			return nil, ids.Definition{}, err
		}
	}
	stated, want, err := draft.ForCreate(name)
	if err == nil {
		_, err = calendar.For(want) // a valid definition may name a zone that does not exist
	}
	return stated, want, err
}

// blame returns the line that makes an entry invalid: that of the last key without which it
// would be valid, or else that of its name.
func (e entry) blame(name string) int {
	for i, s := range slices.Backward(e.settings) {
		if _, _, err := define(name, slices.Concat(e.settings[:i], e.settings[i+1:])); err == nil {
			return s.line
		}
	}
	return e.line
}

// lineOf returns the line that states an attribute, or else that of the name.
func (e entry) lineOf(name string) (line int, stated bool) {
	for _, s := range e.settings {
		if s.attribute.Name == name || name == "workers" && s.attribute.Name == "datacenter" {
			return s.line, true
		}
	}
	return e.line, false
}
