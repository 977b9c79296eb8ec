package wire

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
)

// JSONOptions give messages the format of encoding/json, except that <, > and & are not escaped.
// Without that package's kind of errors, a message is parsed only once.
var JSONOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.EscapeForHTML(false), json.ReportErrorsWithLegacySemantics(false))

// encodedNone is None as a message.
const encodedNone = "{}\n"

// encodePayload appends a request or a result to prefix.
func encodePayload(prefix []byte, message any) ([]byte, error) {
	if _, isNone := message.(None); isNone {
		return append(prefix, encodedNone...), nil
	}
	buffer := bytes.NewBuffer(prefix)
	if err := jsonv2.MarshalWrite(buffer, message, JSONOptions); err != nil {
		return nil, err
	}
	buffer.WriteByte('\n')
	if buffer.Len() > MaxMessage {
		return nil, Errorf(TooLarge, "a message of %d bytes is over the limit of %d", buffer.Len(), MaxMessage)
	}
	return buffer.Bytes(), nil
}

// decodePayload parses a request or a result into what target points to.
func decodePayload(payload []byte, target any) error {
	if _, isNone := target.(*None); isNone && string(payload) == encodedNone {
		return nil
	}
	return jsonv2.Unmarshal(payload, target, JSONOptions)
}
