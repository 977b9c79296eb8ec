package api

import (
	"net/http"
	"reflect"
	"slices"
)

// A selector names what a request acts on. An empty one, as from an unset variable, is rejected, since it would select the default.
var (
	querySelectors = []string{"assignee", "mount", "shell", "status", "task", "tenant"}
	bodySelectors  = []string{"branch", "network", "shell", "snapshot"}
)

// repeatableParameters are those that a route binds to a slice.
var repeatableParameters = []string{"label", "state"}

// absentSelector is the value of a body field that the request has not set. No shell or snapshot has this name.
const absentSelector = "\x00absent"

// checkQuery rejects an empty selector, and any value that another would override.
func checkQuery(r *http.Request) error {
	query := r.URL.Query()
	for name, values := range query {
		if len(values) > 1 && !slices.Contains(repeatableParameters, name) {
			return newInvalidError("the parameter %.60q is given %d times", name, len(values))
		}
		if values[0] == "" && slices.Contains(querySelectors, name) {
			return newInvalidError("the parameter %s is empty; give it a value, or omit it", name)
		}
	}
	if inPath := r.PathValue("task"); query.Has("task") && !slices.Contains([]string{"", "-", query.Get("task")}, inPath) {
		return newInvalidError("the path has the task %.200q and the query has another; write - in the path to use the query's", inPath)
	}
	return nil
}

func listSelectorFields(fields []reflect.StructField) []reflect.StructField {
	return slices.DeleteFunc(fields, func(field reflect.StructField) bool { return !slices.Contains(bodySelectors, field.Tag.Get("json")) })
}

// bindBodyWithSelectors is bindBody, and rejects an empty value in the fields of *in that selectors lists.
func bindBodyWithSelectors(w http.ResponseWriter, r *http.Request, in any, selectors []reflect.StructField) error {
	fields := reflect.ValueOf(in).Elem()
	for _, selector := range selectors {
		fields.FieldByIndex(selector.Index).SetString(absentSelector)
	}
	if err := bindBody(w, r, in); err != nil {
		return err
	}
	for _, selector := range selectors {
		switch field := fields.FieldByIndex(selector.Index); field.String() {
		case "":
			return newInvalidError("the field %s is empty; give it a value, or omit it", selector.Tag.Get("json"))
		case absentSelector:
			field.SetString("")
		}
	}
	return nil
}
