package store

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	// attempts is small because the archive repeats its work anyway, and should report a problem soon.
	attempts   = 3
	retryPause = 50 * time.Millisecond

	connectTimeout = 5 * time.Second
	// replyTimeout runs from the end of a request to the beginning of its reply.
	replyTimeout = 30 * time.Second
)

// bucket keeps objects under a prefix in an S3 bucket.
type bucket struct {
	bucketURL
	server *url.URL
	keys   *keyring
	client minio.Core
}

func openBucket(at bucketURL) (Store, error) {
	b := &bucket{bucketURL: at, server: at.endpoint, keys: &keyring{find: findKeys}}
	lookup := minio.BucketLookupPath
	if at.endpoint == nil {
		b.server, lookup = &url.URL{Scheme: "https", Host: "s3.amazonaws.com"}, minio.BucketLookupAuto
	}
	client, err := minio.New(b.server.Host, &minio.Options{
		Creds:        credentials.New(b.keys),
		Secure:       b.server.Scheme == "https",
		Region:       at.region,
		BucketLookup: lookup,
		// The client's own retries rewind a body that the last attempt may still be reading.
		MaxRetries: 1,
		Transport: askFirst{&http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout:   connectTimeout,
			ResponseHeaderTimeout: replyTimeout,
			IdleConnTimeout:       15 * time.Second,
			DisableCompression:    true,
			ExpectContinueTimeout: time.Second,
		}},
	})
	if err != nil {
		return nil, badURL("has an endpoint that is neither a host's name nor an address: correct it")
	}
	b.client = minio.Core{Client: client}
	return b, nil
}

// askFirst lets the server refuse a large upload before it is sent, so that the reason arrives.
type askFirst struct{ http.RoundTripper }

func (a askFirst) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.ContentLength > 1<<20 {
		request = request.Clone(request.Context())
		request.Header.Set("Expect", "100-continue")
	}
	return a.RoundTripper.RoundTrip(request)
}

func (b *bucket) key(name string) string {
	if b.prefix == "" {
		return name
	}
	return b.prefix + "/" + name
}

// Prepare has nothing to make: a prefix needs no making, and a bucket is its owner's to set up.
func (b *bucket) Prepare(ctx context.Context) error { return ctx.Err() }

// Create sends one conditional PUT, with sums by which the server refuses damaged content.
func (b *bucket) Create(ctx context.Context, name string, content *io.SectionReader) error {
	if err := checkCall(ctx, name); err != nil {
		return err
	}
	md5Sum, sha256Sum := md5.New(), sha256.New()
	if _, err := io.CopyN(io.MultiWriter(md5Sum, sha256Sum), contextReader{ctx, whole(content)}, content.Size()); err != nil {
		return fmt.Errorf("cannot read the content of %s: %w", name, err)
	}
	// DisableContentSha256 turns off only the signing of chunks. The sum of the whole is signed.
	options := minio.PutObjectOptions{DisableContentSha256: true}
	options.SetMatchETagExcept("*")
	return b.call(ctx, "s3:PutObject", func() error {
		_, err := b.client.PutObject(ctx, b.bucket, b.key(name), whole(content), content.Size(),
			base64.StdEncoding.EncodeToString(md5Sum.Sum(nil)), hex.EncodeToString(sha256Sum.Sum(nil)), options)
		if replyOf(err).StatusCode == http.StatusPreconditionFailed {
			return ErrExists
		}
		// A server that refuses in the middle of the content may reset the connection, and lose its reply.
		if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, net.ErrClosed) {
			if _, missing := b.client.StatObject(ctx, b.bucket, b.key(name), minio.StatObjectOptions{}); missing == nil {
				return ErrExists
			}
		}
		return err
	})
}

func (b *bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := checkCall(ctx, name); err != nil {
		return nil, err
	}
	var body io.ReadCloser
	err := b.call(ctx, "s3:GetObject", func() (err error) {
		body, _, _, err = b.client.GetObject(ctx, b.bucket, b.key(name), minio.GetObjectOptions{})
		if replyOf(err).Code == minio.NoSuchKey {
			return ErrNotFound
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &download{contextReader{ctx, body}, body, b}, nil
}

// download is the content of an object. A broken connection must not read as a short object.
type download struct {
	content io.Reader
	io.Closer
	from *bucket
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.content.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the connection closed in the middle of an object")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = d.from.explain(err, "s3:GetObject")
	}
	return n, err
}

func (b *bucket) List(ctx context.Context, after string) ([]Object, error) {
	options := minio.ListObjectsOptions{Prefix: b.key(""), FetchOwner: new(false)}
	if after != "" {
		options.StartAfter = b.key(after)
	}
	var objects []Object
	err := b.call(ctx, "s3:ListBucket", func() error {
		objects = nil
		for info := range b.client.ListObjectsIter(ctx, b.bucket, options) {
			if info.Err != nil {
				return info.Err
			}
			if name, ours := strings.CutPrefix(info.Key, options.Prefix); ours && name > after && validName(name) {
				objects = append(objects, Object{Name: name, Created: info.LastModified})
			}
		}
		// When ctx ends, the client ends the listing as if it were complete.
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	sortByName(objects)
	return objects, nil
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	if err := checkCall(ctx, name); err != nil {
		return err
	}
	return b.call(ctx, "s3:DeleteObject", func() error {
		err := b.client.RemoveObject(ctx, b.bucket, b.key(name), minio.RemoveObjectOptions{})
		if replyOf(err).Code == minio.NoSuchKey {
			return nil
		}
		return err
	})
}

// call makes a request, and again after a passing failure. The action is its name in a policy.
func (b *bucket) call(ctx context.Context, action string, request func() error) error {
	if err := b.keys.load(ctx); err != nil {
		return err
	}
	var earlier error
	for attempt := 1; ; attempt++ {
		err := request()
		if err == nil || errors.Is(err, ErrExists) || errors.Is(err, ErrNotFound) {
			return err
		}
		if ctx.Err() != nil {
			if earlier != nil {
				return fmt.Errorf("%w (%w)", earlier, ended(ctx))
			}
			return b.explain(ended(ctx), action)
		}
		reply := replyOf(err)
		if reply.StatusCode == http.StatusBadRequest || reply.StatusCode == http.StatusForbidden {
			b.keys.doubt()
		}
		earlier = b.explain(err, action)
		if attempt == attempts || !b.passing(reply) {
			return earlier
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
}

// passing reports whether another attempt may get another reply.
func (b *bucket) passing(reply minio.ErrorResponse) bool {
	switch reply.StatusCode {
	case 0, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case http.StatusConflict:
		// Another write of the name was under way. It may yet fail, so this is not ErrExists.
		return true
	}
	// The client learns the bucket's region from a refusal.
	return reply.Code == "RequestTimeout" || b.region == "" && reply.Region != ""
}
