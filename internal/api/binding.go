package api

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxBodyBytes holds the longest command or patch, however JSON escapes it.
const maxBodyBytes = 32 << 20

func bindQuery(raw string, in reflect.Value, parameters []reflect.StructField, isForSandbox bool) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return newInvalidError("the query is malformed: %v", err)
	}
	if isForSandbox {
		delete(query, "task")
		delete(query, "mount")
	}
	var known []string
	for _, p := range parameters {
		name := p.Tag.Get("query")
		field := in.FieldByIndex(p.Index)
		text := query.Get(name)
		isPresent := query.Has(name)
		values := query[name]
		known = append(known, name)
		switch delete(query, name); {
		case text == "" && p.Tag.Get("required") != "":
			return newInvalidError("the parameter %s is required", name)
		case !isPresent:
		case field.Kind() == reflect.Slice:
			field.Set(reflect.ValueOf(values))
		case field.Kind() == reflect.String:
			field.SetString(text)
		case field.Kind() == reflect.Bool:
			on, err := strconv.ParseBool(text)
			isBareName := text == "" && !slices.Contains(strings.Split(raw, "&"), name+"=")
			if err != nil && !isBareName {
				return newInvalidError("the parameter %s must be true or false, not %.60q", name, text)
			}
			field.SetBool(on || isBareName)
		default:
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				return newInvalidError("the parameter %s must be a whole number, not %.60q", name, text)
			}
			field.SetInt(n)
		}
	}
	for name := range query {
		return newInvalidError("there is no parameter %.60q; this route takes [%s]", name, strings.Join(known, ", "))
	}
	return nil
}

// bindBody takes an empty body as an empty object. It refuses unknown fields, so
// that nothing a caller asks for is ignored.
func bindBody(w http.ResponseWriter, r *http.Request, in any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(in)
	if err == nil {
		if _, err = decoder.Token(); err == nil {
			err = errors.New("unexpected data after the object")
		}
	}
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && typeErr.Field != "" {
		return newInvalidError("the field %s cannot be a JSON %s; see %s/openapi.json", typeErr.Field, typeErr.Value, Prefix)
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return newFailure(http.StatusRequestEntityTooLarge, "too_large", "a JSON body is at most %d bytes; PUT large content as a file",
			maxBodyBytes)
	}
	if !errors.Is(err, io.EOF) {
		return newInvalidError("the body is not this route's JSON object: %.200s; see %s/openapi.json",
			strings.TrimPrefix(err.Error(), "json: "), Prefix)
	}
	return nil
}

// parseSeconds converts the value of a field to a duration.
func parseSeconds(field string, n float64) (time.Duration, error) {
	if n < 0 || n > math.MaxInt32 {
		return 0, newInvalidError("%s is %g, and must be from 0 to %d", field, n, math.MaxInt32)
	}
	return time.Duration(math.Ceil(n * float64(time.Second))), nil
}
