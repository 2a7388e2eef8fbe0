package migrate

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/idraft/idraft/internal/textfile"
)

// readText is [textfile.Read] with advice that suits a dump.
func readText(in io.Reader) (string, error) {
	text, err := textfile.Read(in)
	switch {
	case errors.Is(err, textfile.ErrTooLarge):
		err = fmt.Errorf("%w: export only the counter table, or split it", err)
	case errors.Is(err, textfile.ErrNotText):
		err = fmt.Errorf("%w: unpack it, or save it as CSV or SQL", err)
	}
	return text, err
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
