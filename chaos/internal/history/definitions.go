package history

import (
	"encoding/json"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Definitions are saved as the API's messages, since plain JSON would lose a layout.
type Definitions []ids.Definition

// MarshalJSON implements [json.Marshaler].
func (d Definitions) MarshalJSON() (data []byte, err error) {
	messages := make([]json.RawMessage, len(d))
	for i, def := range d {
		if messages[i], err = protojson.Marshal(idraftv1.NewDefinition(def)); err != nil {
			return nil, err
		}
	}
	return json.Marshal(messages)
}

// UnmarshalJSON implements [json.Unmarshaler]. It accepts only valid definitions.
func (d *Definitions) UnmarshalJSON(data []byte) (err error) {
	var messages []json.RawMessage
	if err := json.Unmarshal(data, &messages); err != nil {
		return err
	}
	*d = make(Definitions, len(messages))
	for i, text := range messages {
		var message idraftv1.Definition
		if err := protojson.Unmarshal(text, &message); err != nil {
			return err
		}
		if (*d)[i], err = message.AsDefinition(); err != nil {
			return err
		}
	}
	return nil
}
