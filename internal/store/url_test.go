package store

import (
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
)

var canonicalForms = map[string]string{
	"file:///mnt/archive":                                   "file:///mnt/archive",
	"FILE:/mnt//old/../archive/":                            "file:///mnt/archive",
	"file:///mnt/an archive@2%3F":                           "file:///mnt/an%20archive@2%3F",
	"s3://bucket/":                                          "s3://bucket",
	"s3://bucket/a%40b/c d/":                                "s3://bucket/a%40b/c%20d",
	"s3://bucket/p?region=r&endpoint=Host:9000":             "s3://bucket/p?endpoint=https://host:9000&region=r",
	"s3://bucket?endpoint=https://host:443/":                "s3://bucket?endpoint=https://host",
	"s3://bucket/p?endpoint=http%3A%2F%2F%5B::1%5D%3A07070": "s3://bucket/p?endpoint=http://[::1]:7070",
}

func TestCanonical(t *testing.T) {
	for url, want := range canonicalForms {
		if got, err := Canonical(url); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", url, got, err, want)
		}
	}
}

func TestBadURLsAreExplainedAndNeverQuoted(t *testing.T) {
	for url, want := range map[string]string{
		"":                                       "file:///DIR or s3://BUCKET/PREFIX",
		"hush":                                   "file:///DIR or s3://BUCKET/PREFIX",
		"hush://bucket":                          "file:///DIR or s3://BUCKET/PREFIX",
		"/mnt/hush":                              "put file:// before it",
		"file://hush/dir":                        "three slashes",
		"file:hush":                              "three slashes",
		"file:///":                               "root directory",
		"file:///dir?hush":                       "takes none",
		"file:///dir#hush":                       "%23",
		"file:///hush%0A":                        "cannot be printed",
		"file:///hush%zz":                        "malformed",
		"file:///" + strings.Repeat("hush", 200): "longer than",
		"file://user:hush@host/dir":              "credentials",
		"s3://key:hush@bucket/p":                 "credentials",
		"s3://key:hush/hush@bucket/p":            "credentials",
		"s3://key:12/hush@bucket/p":              "credentials",
		"s3://bucket?endpoint=http://key:hush@h": "credentials",
		"s3://bucket?endpoint=key:hush%40h":      "malformed endpoint",
		"s3://bucket?secret=hush":                "unknown parameter",
		"s3://bucket?hush":                       "unknown parameter",
		"s3://bucket?region=a;hush":              "malformed parameters",
		"s3://bucket?region=a&region=hush":       "twice",
		"s3://bucket?region=":                    "malformed region",
		"s3://bucket?endpoint=":                  "malformed endpoint",
		"s3://bucket?endpoint=ftp://hush":        "malformed endpoint",
		"s3://bucket?endpoint=hush:99999":        "malformed endpoint",
		"s3://bucket?endpoint=host/hush":         "malformed endpoint",
		"s3://hush:9000/bucket":                  "?endpoint=HOST:PORT",
		"s3:///hush":                             "bucket's name",
		"s3://bucket/a/../hush":                  "prefix",
	} {
		_, canonicalErr := Canonical(url)
		_, openErr := Open(url)
		for _, err := range []error{canonicalErr, openErr} {
			wantIs(t, err, ids.ErrInvalid)
			wantProblem(t, err, want)
			wantHidden(t, err, "hush")
		}
	}
}

func FuzzCanonicalIsStable(f *testing.F) {
	for url := range canonicalForms {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, url string) {
		once, err := Canonical(url)
		if err != nil {
			wantIs(t, err, ids.ErrInvalid)
		} else if twice, err := Canonical(once); twice != once {
			t.Errorf("%q became %q, and then %q, %v", url, once, twice, err)
		}
	})
}
