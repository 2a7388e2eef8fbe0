package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxListed is the most mistakes that one error lists.
const maxListed = 50

type mistake struct {
	line int
	text string
}

// mistakes collects what is wrong with one file.
type mistakes struct {
	file string
	list []mistake
}

func (m *mistakes) addf(line int, format string, args ...any) {
	m.list = append(m.list, mistake{line, fmt.Sprintf(format, args...)})
}

// err returns nil, or an error with a line for each mistake, in the form that editors follow.
func (m *mistakes) err(heading string) error {
	if m.list == nil {
		return nil
	}
	slices.SortFunc(m.list, func(a, b mistake) int { return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.text, b.text)) })
	list := slices.Compact(m.list) // a mistake in an anchor is met at each use
	var text strings.Builder
	for _, each := range list[:min(len(list), maxListed)] {
		fmt.Fprintf(&text, "\n%s:%d: %s", m.file, each.line, each.text)
	}
	if len(list) > maxListed {
		fmt.Fprintf(&text, "\nand %d more", len(list)-maxListed)
	}
	return fmt.Errorf("%s:%s", heading, &text)
}
