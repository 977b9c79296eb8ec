# A namespace for sandboxes, and a service account with all that Berth needs in
# it. To use your own account, name it in the RoleBinding's subjects.
apiVersion: v1
kind: Namespace
metadata:
  name: berth
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: berth
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: berth
rules:
  # A sandbox is a StatefulSet of one pod, which stops by scaling to none.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [create, get, list, watch, patch, delete]
  # A private sandbox is a Job, so that it goes when its client does.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # A TTL makes a Job the owner of the claim and the StatefulSet, so that the cluster deletes them.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, list, watch, patch, delete]
  # Events say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list]
  # Policies add up, so Berth deletes its own if it would undo one of yours.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [berth-network-open]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth
