"""Starts real Varve and MinIO processes on loopback, and builds the clients that the tests drive them with.

A `Sandbox` owns processes and their files. `Serve` and `Cluster` are the two deployments; each gives a `Lake`,
which holds the clients. A `Repository` is shorthand for REST calls on one repository. `wire` sends what no SDK would.
`Nodes` is a cluster put together by hand, and an `Operator` runs `varve cluster` and `varve fsck`.
"""
