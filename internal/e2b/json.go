package e2b

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"reflect"
)

// maxBodyBytes bounds the JSON body of a control request.
const maxBodyBytes = 1 << 20

// readJSON decodes the body of r into request, which an empty body leaves unchanged.
// An unknown field is an error, since it may ask for a restriction that Berth would not apply, unless it is null, [] or {}.
func readJSON(w http.ResponseWriter, r *http.Request, request any) error {
	// net/http cancels the context of r at a disconnection only after the body has been read to its end.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return newError(http.StatusRequestEntityTooLarge, "the request body is larger than %d bytes", maxBodyBytes)
	}
	if err == nil && len(bytes.TrimSpace(body)) > 0 {
		err = json.Unmarshal(body, request)
	}
	if err != nil {
		return newInvalidError("Berth cannot read the request body: %v", err)
	}
	var document any
	_ = json.Unmarshal(body, &document)                            // body is valid or empty
	nonEmptyFields, _ := json.Marshal(removeEmptyFields(document)) // it was decoded from JSON
	decoder := json.NewDecoder(bytes.NewReader(nonEmptyFields))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(reflect.New(reflect.TypeOf(request).Elem()).Interface()); err != nil {
		return newInvalidError("Berth does not support a field of the request (%v); omit that option, or upgrade Berth", err)
	}
	return nil
}

// removeEmptyFields deletes each field that is null, [] or {} from the objects in a decoded JSON value, and returns the value.
func removeEmptyFields(value any) any {
	switch container := value.(type) {
	case []any:
		for _, item := range container {
			removeEmptyFields(item)
		}
	case map[string]any:
		maps.DeleteFunc(container, func(_ string, field any) bool { return isEmptyJSON(removeEmptyFields(field)) })
	}
	return value
}

func isEmptyJSON(value any) bool {
	switch container := value.(type) {
	case []any:
		return len(container) == 0
	case map[string]any:
		return len(container) == 0
	}
	return value == nil
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has disconnected
}
