package httpapi

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestUncleanPathNeverReachesAnotherSequence(t *testing.T) {
	handler := RefuseUncleanPaths(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for path, want := range map[string]int{
		"/": 200, "/v1/": 200, "/v1/sequences/a/b/next": 200, "/v1/sequences/a%2F%2Fb/next": 200,
		"/v1/sequences/a//b/next": 400, "/v1/sequences/a/../b/next": 400, "/api/segment/get/./a": 400,
	} {
		reply := httptest.NewRecorder()
		if handler(reply, httptest.NewRequest(http.MethodPost, path, nil)); reply.Code != want {
			t.Errorf("%s: got %d, want %d", path, reply.Code, want)
		}
		if want != 200 && !json.Valid(reply.Body.Bytes()) {
			t.Errorf("%s: the error is not JSON: %s", path, reply.Body)
		}
	}
}

// Operations lists the routes under /v1, each as "METHOD path".
func Operations() (list []string) {
	for _, o := range operations {
		list = append(list, o.method+" "+o.path)
	}
	return list
}
