apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeagent
  namespace: nodeagent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent
rules:
  # The agent asks only for its own node and that node's pods, but RBAC can't say so.
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
  # The image pulls of a pod that has just started.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # A claim's size and class, and the directory behind a hostPath volume.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  # A namespace's labels, for `cost report --by namespace-label:KEY`.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # --auth kubernetes.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeagent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodeagent
subjects:
  - kind: ServiceAccount
    name: nodeagent
    namespace: nodeagent
---
# For callers of the agent, and bound to nobody here. It opens the same routes of the kubelet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-reader
rules:
  - apiGroups: [""]
    resources: [nodes/metrics]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes/stats]
    verbs: [get, create]  # a POST counts as create
---
# For callers of /pods, and bound to nobody here. It shows the pods' whole specs, with their `env` values, so it
# is a role of its own. A collector that also reads the stats needs nodeagent-reader too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeagent-pods-reader
rules:
  - apiGroups: [""]
    resources: [nodes/pods]
    verbs: [get]
