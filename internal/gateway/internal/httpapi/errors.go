package httpapi

import (
	"errors"
	"net/http"
	"strings"

	"github.com/idraft/idraft/rpc/idraftv1"
)

// failure is the body of every error under /v1.
type failure struct {
	Message string `json:"error"`
	Reason  string `json:"reason"`
}

// methodError refuses a method, and holds those that the path allows.
type methodError string

func (e methodError) Error() string { return "this path takes only " + string(e) }

func writeError(w http.ResponseWriter, err error) {
	reason := idraftv1.NewError(err).GetReason()
	status, name := statusOf(reason), strings.ToLower(strings.TrimPrefix(reason.String(), "REASON_"))
	var allowed methodError
	switch {
	case errors.As(err, &allowed):
		status, name = http.StatusMethodNotAllowed, "invalid"
		w.Header().Set("Allow", string(allowed))
	case errors.Is(err, errTooLarge):
		status = http.StatusRequestEntityTooLarge
	case status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="idraft"`)
	case status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case status == http.StatusInternalServerError:
		name = "internal"
	}
	body, _ := jsonLine(failure{Message: err.Error(), Reason: name}) // strings always encode
	body.write(w, status)
}

func statusOf(reason idraftv1.Reason) int {
	switch reason {
	case idraftv1.Reason_REASON_INVALID:
		return http.StatusBadRequest
	case idraftv1.Reason_REASON_UNAUTHENTICATED:
		return http.StatusUnauthorized
	case idraftv1.Reason_REASON_DENIED:
		return http.StatusForbidden
	case idraftv1.Reason_REASON_NOT_FOUND:
		return http.StatusNotFound
	case idraftv1.Reason_REASON_EXHAUSTED, idraftv1.Reason_REASON_CONFLICT, idraftv1.Reason_REASON_EXISTS,
		idraftv1.Reason_REASON_KEY_REUSED, idraftv1.Reason_REASON_BACKWARDS:
		return http.StatusConflict
	case idraftv1.Reason_REASON_LIMIT:
		return http.StatusTooManyRequests
	case idraftv1.Reason_REASON_UNAVAILABLE, idraftv1.Reason_REASON_CLOCK:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
