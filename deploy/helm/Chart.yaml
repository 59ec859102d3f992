apiVersion: v2
name: varve
description: "Git for a data lake: branches, commits and merges over object storage, behind the S3 and lakeFS APIs"
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [data-lake, s3, version-control]
