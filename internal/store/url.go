package store

import (
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
)

const (
	urlForms = "write file:///DIR or s3://BUCKET/PREFIX"
	// maxURL leaves room for an object's name within the 1,024 bytes of an S3 key.
	maxURL = 700
)

var (
	bucketPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	regionPattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	hostPattern   = regexp.MustCompile(`^([a-z0-9_]([a-z0-9_.-]*[a-z0-9])?|\[[0-9a-f:.]+\])$`)
)

// location is a URL that has been checked. It prints in the canonical form.
type location interface {
	String() string
	open() (Store, error)
}

// parse checks a URL. No error quotes any of it, since a mistaken URL may hold a secret anywhere.
func parse(raw string) (location, error) {
	if len(raw) > maxURL {
		return nil, badURL("is longer than " + strconv.Itoa(maxURL) + " bytes: choose a shorter path")
	}
	if strings.HasPrefix(raw, "/") {
		return nil, badURL("is a bare path: put file:// before it, as in file:///mnt/archive")
	}
	u, err := url.Parse(raw)
	isPath := err == nil && u.Scheme == "file" && u.User == nil
	switch {
	// A secret key may hold a slash, and then does not parse as a password.
	case strings.Contains(raw, "@") && !isPath:
		return nil, badURL("must not hold credentials, since it is stored and shown: " +
			"give each node AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a role")
	case err != nil:
		return nil, badURL("is malformed: " + urlForms)
	case u.Scheme != "file" && u.Scheme != "s3":
		return nil, badURL("names neither a directory nor a bucket: " + urlForms)
	case strings.Contains(raw, "#"):
		return nil, badURL("holds a #: write %23 if that is part of a name")
	case !utf8.ValidString(u.Path) || strings.ContainsFunc(u.Path, unicode.IsControl):
		return nil, badURL("holds a character that cannot be printed: choose another path")
	}
	var at location
	if u.Scheme == "file" {
		at, err = parseDirectory(u)
	} else {
		at, err = parseBucket(u)
	}
	if err == nil && len(at.String()) > maxURL {
		return nil, badURL("is longer than " + strconv.Itoa(maxURL) + " bytes once escaped: choose a shorter path")
	}
	return at, err
}

func badURL(why string) error { return ids.ErrInvalid.Errorf("the archive's URL %s", why) }

// directoryURL is an absolute, clean path.
type directoryURL string

func parseDirectory(u *url.URL) (location, error) {
	switch {
	case u.Host != "" || !path.IsAbs(u.Path):
		return nil, badURL("needs an absolute path, and so three slashes, as in file:///mnt/archive")
	case u.RawQuery != "":
		return nil, badURL("has parameters, but a directory takes none: remove them, or write %3F if the ? is part of a name")
	case path.Clean(u.Path) == "/":
		return nil, badURL("names the root directory: give the archive one of its own, as in file:///mnt/archive")
	}
	return directoryURL(path.Clean(u.Path)), nil
}

func (d directoryURL) String() string { return (&url.URL{Scheme: "file", Path: string(d)}).String() }

func (d directoryURL) open() (Store, error) { return &directory{path: string(d)}, nil }

type bucketURL struct {
	bucket string
	// prefix has no slash at either end, and may be empty.
	prefix string
	// endpoint is nil for AWS.
	endpoint *url.URL
	// region is empty if the server is to be asked.
	region string
}

func parseBucket(u *url.URL) (location, error) {
	b := bucketURL{bucket: u.Host, prefix: strings.Trim(u.Path, "/")}
	if !bucketPattern.MatchString(b.bucket) || strings.Contains(b.bucket, "..") {
		return nil, badURL("needs a bucket's name after s3://, of 3 to 63 lower-case letters, digits, dots and hyphens; " +
			"a server's address goes at the end, as in s3://BUCKET/PREFIX?endpoint=HOST:PORT")
	}
	if b.prefix != "" && path.Clean("/"+b.prefix) != "/"+b.prefix {
		return nil, badURL("has //, . or .. in its prefix, which servers read in different ways: remove it")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, badURL("has malformed parameters: write ?endpoint=HOST:PORT&region=REGION")
	}
	for name, values := range query {
		if name != "endpoint" && name != "region" {
			return nil, badURL("has an unknown parameter: it takes only endpoint and region, " +
				"and credentials come from each node's environment")
		}
		if len(values) > 1 {
			return nil, badURL("has a parameter twice: keep one")
		}
	}
	if b.region = query.Get("region"); query.Has("region") && !regionPattern.MatchString(b.region) {
		return nil, badURL("has a malformed region: write one such as region=eu-west-1")
	}
	if query.Has("endpoint") {
		if b.endpoint = parseEndpoint(query.Get("endpoint")); b.endpoint == nil {
			return nil, badURL("has a malformed endpoint: write HOST:PORT, or http://HOST:PORT for a server without TLS")
		}
	}
	return b, nil
}

// parseEndpoint returns a scheme and a host without the scheme's default port, or nil.
func parseEndpoint(raw string) *url.URL {
	if !strings.Contains(raw, "://") {
		raw = "https://" + raw
	}
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(raw, "/")))
	if err != nil || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return nil
	}
	defaultPort, known := map[string]uint64{"http": 80, "https": 443}[u.Scheme]
	port := defaultPort
	if u.Port() != "" {
		port, err = strconv.ParseUint(u.Port(), 10, 16)
		u.Host = strings.TrimSuffix(u.Host, ":"+u.Port())
	}
	if !known || err != nil || port == 0 || !hostPattern.MatchString(u.Host) {
		return nil
	}
	if port != defaultPort {
		u.Host += ":" + strconv.FormatUint(port, 10)
	}
	return u
}

func (b bucketURL) String() string {
	var query []string
	if b.endpoint != nil {
		query = append(query, "endpoint="+b.endpoint.String())
	}
	if b.region != "" {
		query = append(query, "region="+b.region)
	}
	u := url.URL{Scheme: "s3", Host: b.bucket, Path: b.prefix, RawQuery: strings.Join(query, "&")}
	return strings.ReplaceAll(u.String(), "@", "%40")
}

func (b bucketURL) open() (Store, error) { return openBucket(b) }
