"""The image, the chart, the plain manifests and the Compose file, run for real by `make test-k8s`.

pytest itself runs inside the throwaway cluster's namespaces, so it reaches Services by name and can reach no other
cluster. A `Namespace` runs kubectl and Helm, an `Installation` is Varve's pods in one, and a `Release` is an
installation that Helm manages.
"""
