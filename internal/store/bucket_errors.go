package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7"
)

// replyOf returns the server's refusal, which is zero if err is not one. Code and Message are
// empty unless the reply is an S3 error document. The client would guess them from the status,
// and so take any web server's 404 for a missing object.
func replyOf(err error) minio.ErrorResponse {
	var reply minio.ErrorResponse
	if errors.As(err, &reply) && reply.XMLName.Local == "" {
		reply.Code, reply.Message = "", ""
	}
	return reply
}

// explain gives an error its cause and cure, and shows no credentials.
func (b *bucket) explain(err error, action string) error {
	reply := replyOf(err)
	if reply.StatusCode == 0 {
		return b.explainNoReply(err)
	}
	server, source := b.server.Host, b.keys.source()
	code := b.keys.redact(reply.Code)
	if code == "" {
		code = fmt.Sprint("HTTP status ", reply.StatusCode)
	}
	problem := func(cause, cure string) error {
		return fmt.Errorf("%s (%.100s): %s", cause, code, cure)
	}

	switch reply.Code {
	case "InvalidAccessKeyId", "XAdminUserNotFound": // the second is versitygw's
		return problem(server+" does not know the access key", "correct the credentials from "+source+", or the URL's endpoint")
	case "SignatureDoesNotMatch":
		return problem(server+" says that the secret key is wrong", "correct the credentials from "+source)
	case "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		return problem(server+" refuses the session token", "renew the credentials from "+source+", or use a role, which renews itself")
	case "RequestTimeTooSkewed":
		return problem("the clocks of this node and of "+server+" are too far apart", "set both by NTP")
	case "NoSuchBucket":
		return problem(server+" has no bucket "+b.bucket, "create it, or correct the URL")
	case "AuthorizationHeaderMalformed", "InvalidRegion", "PermanentRedirect", "TemporaryRedirect", "IllegalLocationConstraintException":
		region := "the bucket's region as region=REGION"
		if regionPattern.MatchString(reply.Region) {
			region = "region=" + reply.Region
		}
		return problem("the bucket "+b.bucket+" is in another region", "put "+region+" in the URL")
	case "NotImplemented":
		return problem(server+" lacks a feature that "+action+" needs here", "use a server that has conditional writes and ListObjectsV2")
	}
	switch status := reply.StatusCode; {
	case strings.Contains(reply.Code, "Quota"), status == http.StatusInsufficientStorage:
		return problem("the bucket "+b.bucket+" is full", "raise its quota or add space, but do not delete the newest records")
	case status == http.StatusForbidden, status == http.StatusUnauthorized:
		return problem(server+" denies access to the bucket "+b.bucket,
			"allow "+action+" to the credentials from "+source+", and check that the bucket is not read-only")
	case status == http.StatusConflict:
		return problem("another write to the bucket "+b.bucket+" got in the way, so the outcome is unknown",
			"try again, and if that lasts, find what else writes there")
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return problem(server+" is failing or overloaded", "if that lasts, check its health and its log")
	case reply.Code == "":
		return problem(server+" does not answer as an S3 server", "correct the URL's endpoint, with http:// only if it has no TLS")
	}
	return problem(fmt.Sprintf("%s refuses %s with %.300q", server, action, b.keys.redact(reply.Message)),
		"check the bucket's settings and the server's log")
}

func (b *bucket) explainNoReply(err error) error {
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	err = withoutAddresses(err)
	var certificate *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	switch {
	case errors.As(err, &certificate):
		return fmt.Errorf("the certificate of %s is not trusted (%w): renew it, or name its authority's file in SSL_CERT_FILE",
			b.server.Host, certificate.Err)
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, &notTLS):
		return fmt.Errorf("%s does not speak TLS: turn that on, or write endpoint=http://%[1]s", b.server.Host)
	}
	return fmt.Errorf("%s is out of reach (%w): check that it runs, the network, and the URL's endpoint", b.server.Host, err)
}

// withoutAddresses leaves out the request's URL and the local port, so that a lasting problem
// always reads the same.
func withoutAddresses(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return withoutAddresses(operation.Err)
	}
	return err
}
