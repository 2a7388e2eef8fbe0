package apply

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/idraft/idraft/internal/attribute"
)

const (
	nullTag  = "!!null"
	mergeTag = "!!merge"
)

// walker reads YAML as nodes, so that every value keeps its line and the text that was written.
// YAML's own types would turn no into false, 010 into 8, and a large number into a float.
type walker struct {
	mistakes
	source string
	// merged has the pairs of each mapping, so that one is merged once however often it is used.
	// They are nil while the mapping is being read.
	merged map[*yaml.Node][]pair
}

func newWalker(file string) *walker {
	return &walker{mistakes: mistakes{file: file}, merged: map[*yaml.Node][]pair{}}
}

// documents returns the root of each document that is not empty.
func (w *walker) documents(text string) []*yaml.Node {
	w.source = text
	roots, err := decode(text)
	if err != nil {
		w.addSyntaxError(err)
	}
	return roots
}

func decode(text string) (roots []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return roots, err
		}
		if root := resolve(document.Content[0]); !isEmpty(root) {
			roots = append(roots, root)
		}
	}
}

var syntaxErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// addSyntaxError finds the line of err, as the first at which the text so far has that error. The
// library's own line may be missing, or that on which the whole list begins.
func (w *walker) addSyntaxError(err error) {
	lines := strings.SplitAfter(w.source, "\n")
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, soFar := decode(strings.Join(lines[:i+1], ""))
		return soFar != nil && soFar.Error() == err.Error()
	})
	w.addf(i+1, "not YAML (%s): %s", syntaxErrorPrefix.ReplaceAllString(err.Error(), ""), syntaxHint(lines[max(i-1, 0)], lines[i]))
}

// pair is a key with its value, which is no alias.
type pair struct {
	key   string
	line  int
	value *yaml.Node
}

// pairs returns the keys of a mapping with those that it merges. Its own come first, and then
// those of the earlier source.
func (w *walker) pairs(mapping *yaml.Node) []pair {
	if pairs, seen := w.merged[mapping]; seen {
		if pairs == nil {
			w.addf(mapping.Line, "the anchor &%s merges itself", mapping.Anchor)
		}
		return pairs
	}
	w.merged[mapping] = nil
	pairs, lines := []pair{}, map[string]int{}
	var inherited []pair
	for node := range slices.Chunk(mapping.Content, 2) {
		key := resolve(node[0])
		p := pair{key.Value, node[0].Line, resolve(node[1])}
		switch first, twice := lines[p.key]; {
		case key.Kind != yaml.ScalarNode:
			w.addf(p.line, "a key must be a word, not %s", describe(key))
			continue
		case twice:
			w.addf(p.line, "the key %q is already given on line %d", p.key, first)
			continue
		case key.ShortTag() == mergeTag:
			inherited = w.inherit(p)
		default:
			pairs = append(pairs, p)
		}
		lines[p.key] = p.line
	}
	for _, p := range inherited {
		if _, has := lines[p.key]; !has {
			pairs, lines[p.key] = append(pairs, p), p.line
		}
	}
	w.merged[mapping] = pairs
	return pairs
}

// inherit returns the pairs that a merge key brings in.
func (w *walker) inherit(merge pair) (pairs []pair) {
	sources := []*yaml.Node{merge.value}
	if merge.value.Kind == yaml.SequenceNode {
		sources = merge.value.Content
	}
	for _, source := range sources {
		if source = resolve(source); source.Kind == yaml.MappingNode {
			pairs = append(pairs, w.pairs(source)...)
		} else {
			w.addf(merge.line, "<< takes an alias of keys and values, or a list of such, not %s", describe(source))
		}
	}
	return pairs
}

// scalar returns a value as it was written.
func (w *walker) scalar(p pair) (text string, ok bool) {
	switch v := p.value; {
	case v.Kind == yaml.MappingNode && v.Style&yaml.FlowStyle != 0:
		w.addf(p.line, "%s takes one value: put it in quotes if it begins with {", p.key)
	case v.Kind != yaml.ScalarNode:
		w.addf(p.line, "%s takes one value, not %s", p.key, describe(v))
	case v.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!bool"}, v.Tag):
		w.addf(p.line, "%s has the unknown tag %s: put the value in quotes if it begins with !", p.key, v.Tag)
	case isEmpty(v):
		w.addf(p.line, "%s has no value: give one, in quotes if it begins with # or &", p.key)
	case v.Style == 0 && strings.TrimSpace(v.Value) != v.Value:
		w.addf(p.line, "%s %q begins or ends with a special space: remove it, or put the value in quotes", p.key, v.Value)
	case v.Style == 0 && w.swallowsALine(p):
		w.addf(p.line, "%s goes on into the next line, as %q: a key needs the indentation of the others, and a space after its colon", p.key, v.Value)
	case v.Style == 0 && slices.Contains(mayHoldHash, p.key) && v.LineComment != "" && !strings.HasPrefix(v.LineComment, "# "):
		w.addf(p.line, "YAML takes %q for a comment, so %s would be %q: put the value in quotes, or begin the comment with \"# \"", v.LineComment, p.key, v.Value)
	case v.Style&(yaml.FoldedStyle|yaml.LiteralStyle) != 0:
		return strings.TrimSuffix(v.Value, "\n"), true // no attribute can hold a line end
	default:
		return v.Value, true
	}
	return "", false
}

// mayHoldHash lists the keys whose text may have a # in it, and can never be corrected.
var mayHoldHash = []string{"name", "prefix", "format"}

// swallowsALine reports whether YAML has joined a mistyped line to a value without quotes. Only a
// description may rightly be long enough for several lines, if none of them looks like a key.
func (w *walker) swallowsALine(p pair) bool {
	words := strings.Fields(p.value.Value)
	if len(words) < 2 || p.key == "description" && !slices.ContainsFunc(words[1:], beginsWithKey) {
		return false
	}
	return !strings.Contains(w.source, p.value.Value) // the line end has become a space
}

func beginsWithKey(word string) bool {
	key, _, hasColon := strings.Cut(word, ":")
	_, known := attribute.Named(key)
	return hasColon && (known || key == "name")
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isEmpty(n *yaml.Node) bool { return n.Value == "" && n.ShortTag() == nullTag }

// describe says what a node is, where something else was expected.
func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case n.Kind == yaml.MappingNode:
		return "keys and values"
	case isEmpty(n):
		return "nothing"
	}
	return "a single value"
}
