package api

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
)

// route is one operation. Its types are also what the OpenAPI file is made from.
type route struct {
	method, path, id, summary string
	in, out                   reflect.Type
	status                    int
	// description states what the types cannot, such as the protocol after an upgrade.
	description string
	// needsSession means that only a Server with SessionRoutes has the route.
	needsSession bool
	// hasBody means that in has fields for a JSON body.
	hasBody bool
	// requestType and responseType are media types, for bodies that are not JSON of in and out.
	requestType, responseType string
	// events are the server-sent events that it may give instead of out, by name.
	events map[string]any
	// offersFrames means that it gives its events as outputFramesType to a caller that accepts that.
	offersFrames bool
	run          func(*call) (any, error)
}

// none is an input with no fields, or a response with no body.
type none struct{}

// writtenResponse is a response that the handler has written itself.
type writtenResponse struct{}

// newRoute makes a route. The fields of In that have a query tag come from the
// URL, and those with a json tag from the body.
func newRoute[In, Out any](pattern, id, summary string, fn func(*call, In) (Out, error)) route {
	method, path, _ := strings.Cut(pattern, " ")
	r := route{method: method, path: path, id: id, summary: summary, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](), status: http.StatusOK}
	if r.out == reflect.TypeFor[none]() {
		r.status = http.StatusNoContent
	}
	r.hasBody = len(r.listTaggedFields("json")) > 0
	parameters := r.listTaggedFields("query")
	isForSandbox := r.isForSandbox()
	selectors := listSelectorFields(r.listTaggedFields("json"))
	r.run = func(c *call) (any, error) {
		var in In
		if err := checkQuery(c.r); err != nil {
			return nil, err
		}
		if err := bindQuery(c.r.URL.RawQuery, reflect.ValueOf(&in).Elem(), parameters, isForSandbox); err != nil {
			return nil, err
		}
		if r.hasBody {
			if err := bindBodyWithSelectors(c.w, c.r, &in, selectors); err != nil {
				return nil, err
			}
		}
		return fn(c, in)
	}
	return r
}

func (r route) withCreatedStatus() route                { r.status = http.StatusCreated; return r }
func (r route) withRequestType(mediaType string) route  { r.requestType = mediaType; return r }
func (r route) withResponseType(mediaType string) route { r.responseType = mediaType; return r }

func (r route) withStatus(status int) route {
	r.status = status
	return r
}

func (r route) withDescription(description string) route {
	r.description = description
	return r
}

func (r route) requiresSession() route {
	r.needsSession = true
	return r
}

func (r route) withEvents(events map[string]any) route { r.events = events; return r }

// streamsOutput is withEvents for a route that uses newOutputStream.
func (r route) streamsOutput(events map[string]any) route {
	r.offersFrames = true
	return r.withEvents(events)
}

// runChecked rejects a body that the route would ignore, and otherwise runs it.
func (r route) runChecked(c *call) (any, error) {
	if c.r.ContentLength != 0 && r.requestType == "" && !r.hasBody {
		if err := bindBody(c.w, c.r, new(none)); err != nil {
			return nil, err
		}
	}
	return r.run(c)
}

func (r route) isForSandbox() bool { return strings.Contains(r.path, "{task}") }

// listTaggedFields lists the input's fields that have a tag.
func (r route) listTaggedFields(key string) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(r.in), func(f reflect.StructField) bool {
		return f.Tag.Get(key) == "" || f.Tag.Get(key) == "-"
	})
}
