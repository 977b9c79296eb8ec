package kubernetes

import (
	"context"
	"encoding/json"
	"slices"
)

// reference names another object of the namespace.
type reference struct {
	Name string `json:"name"`
}

func buildReferences(names []string) (all []reference) {
	for _, name := range names {
		all = append(all, reference{name})
	}
	return all
}

// renewSecrets gives a StatefulSet's next pod the configured pull secrets. A pod that
// serves has its image and is left alone. One that waits with the old ones is replaced.
func (k kubectl) renewSecrets(ctx context.Context, controller *object, names []string) error {
	name := controller.Metadata.Name
	secrets := buildReferences(names)
	if len(secrets) == 0 || slices.Equal(secrets, controller.Spec.Template.Spec.ImagePullSecrets) {
		return nil
	}
	patch, _ := json.Marshal(fields{"spec": fields{ // strings always encode
		"updateStrategy": fields{"type": "OnDelete", "rollingUpdate": nil},
		"template":       fields{"spec": fields{"imagePullSecrets": secrets}},
	}})
	if err := k.run(ctx, queryTimeout, nil, nil, "patch", "statefulset", name, "--type=merge", "--patch="+string(patch)); err != nil {
		return err
	}
	pods, err := k.listObjects(ctx, "pods", buildNameSelector(name))
	for _, pod := range pods {
		if at, _, _ := classifyPod(pod); at != serving {
			return k.deleteObjects(ctx, "pods", buildNameSelector(name))
		}
	}
	return err
}
