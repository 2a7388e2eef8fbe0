package page

import (
	"net/url"
	"strings"
)

// query is what the visitor asked for, and all the state that the page has.
type query struct {
	Search, PageToken string
	// Name and ID are the decoder's fields.
	Name, ID string
}

func parseQuery(values url.Values) query {
	// Protocol buffers carry only valid UTF-8.
	get := func(name string) string { return strings.ToValidUTF8(values.Get(name), "\uFFFD") }
	return query{Search: get("search"), PageToken: get("page_token"), Name: get("name"), ID: strings.TrimSpace(get("id"))}
}
