package httpapi

import (
	"context"
	_ "embed" // for the description
)

//go:embed openapi.json
var openAPI []byte

func (v1) describe(context.Context, call) (reply, error) { return reply{typeJSON, openAPI}, nil }
