"""Spark, the lakeFS Java SDK and MLflow against Varve. `make test-spark` installs them and runs this folder.

A `Route` is one way for Spark to reach a repository, and a `Driver` is a Spark application that takes one.
`installation` finds the jars and keeps Spark on loopback, and `java` compiles and runs a program on the SDK.
"""
