//! Which function serves each operation.

use std::sync::Arc;

use s3s::dto::*;
use s3s::{S3, S3Request, S3Response, S3Result};
use varve_auth::Action;
use varve_engine::Engine;

use super::gate::Gate;
use super::{buckets, completion, list, multipart, read, uploads, write};

type Reply<T> = S3Result<S3Response<T>>;

pub struct Operations(pub Arc<Engine>);

impl Operations {
    fn gate<T>(&self, request: &S3Request<T>) -> S3Result<Gate> {
        Gate::new(&self.0, request)
    }
}

#[async_trait::async_trait]
impl S3 for Operations {
    async fn list_buckets(&self, request: S3Request<ListBucketsInput>) -> Reply<ListBucketsOutput> {
        buckets::list(&self.gate(&request)?, request.input).await.map(S3Response::new)
    }

    async fn create_bucket(&self, request: S3Request<CreateBucketInput>) -> Reply<CreateBucketOutput> {
        buckets::create(&self.gate(&request)?, &request.input.bucket).await.map(S3Response::new)
    }

    async fn delete_bucket(&self, request: S3Request<DeleteBucketInput>) -> Reply<DeleteBucketOutput> {
        buckets::delete(&self.gate(&request)?, &request.input.bucket).await.map(S3Response::new)
    }

    async fn head_bucket(&self, request: S3Request<HeadBucketInput>) -> Reply<HeadBucketOutput> {
        buckets::describe(&self.gate(&request)?, &request.input.bucket).await.map(S3Response::new)
    }

    async fn get_bucket_location(&self, request: S3Request<GetBucketLocationInput>) -> Reply<GetBucketLocationOutput> {
        buckets::describe(&self.gate(&request)?, &request.input.bucket).await.map(S3Response::new)
    }

    async fn get_bucket_versioning(
        &self,
        request: S3Request<GetBucketVersioningInput>,
    ) -> Reply<GetBucketVersioningOutput> {
        buckets::describe(&self.gate(&request)?, &request.input.bucket).await.map(S3Response::new)
    }

    async fn list_objects(&self, request: S3Request<ListObjectsInput>) -> Reply<ListObjectsOutput> {
        let input = &request.input;
        self.gate(&request)?.listing(&input.bucket, input.prefix.as_deref(), input.delimiter.as_deref()).await?;
        list::v1(&self.0, request.input).await.map(S3Response::new)
    }

    async fn list_objects_v2(&self, request: S3Request<ListObjectsV2Input>) -> Reply<ListObjectsV2Output> {
        let input = &request.input;
        self.gate(&request)?.listing(&input.bucket, input.prefix.as_deref(), input.delimiter.as_deref()).await?;
        list::v2(&self.0, request.input).await.map(S3Response::new)
    }

    async fn get_object_tagging(&self, request: S3Request<GetObjectTaggingInput>) -> Reply<GetObjectTaggingOutput> {
        read::tagging(&self.gate(&request)?, request.input).await.map(S3Response::new)
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> Reply<PutObjectOutput> {
        write::put(&self.gate(&request)?, request).await
    }

    async fn copy_object(&self, request: S3Request<CopyObjectInput>) -> Reply<CopyObjectOutput> {
        write::copy(&self.gate(&request)?, request).await.map(S3Response::new)
    }

    async fn delete_object(&self, request: S3Request<DeleteObjectInput>) -> Reply<DeleteObjectOutput> {
        write::delete(&self.gate(&request)?, request).await.map(S3Response::new)
    }

    async fn delete_objects(&self, request: S3Request<DeleteObjectsInput>) -> Reply<DeleteObjectsOutput> {
        write::delete_many(&self.gate(&request)?, request).await.map(S3Response::new)
    }

    async fn create_multipart_upload(
        &self,
        request: S3Request<CreateMultipartUploadInput>,
    ) -> Reply<CreateMultipartUploadOutput> {
        multipart::create(&self.gate(&request)?, request).await.map(S3Response::new)
    }

    async fn upload_part(&self, request: S3Request<UploadPartInput>) -> Reply<UploadPartOutput> {
        multipart::upload_part(&self.gate(&request)?, request).await
    }

    async fn upload_part_copy(&self, request: S3Request<UploadPartCopyInput>) -> Reply<UploadPartCopyOutput> {
        multipart::copy_part(&self.gate(&request)?, request).await.map(S3Response::new)
    }

    async fn list_multipart_uploads(
        &self,
        request: S3Request<ListMultipartUploadsInput>,
    ) -> Reply<ListMultipartUploadsOutput> {
        self.gate(&request)?.bucket(Action::ListObjects, &request.input.bucket).await?;
        uploads::list(&self.0, request.input).await.map(S3Response::new)
    }

    async fn list_parts(&self, request: S3Request<ListPartsInput>) -> Reply<ListPartsOutput> {
        multipart::list_parts(&self.gate(&request)?, request.input).await.map(S3Response::new)
    }

    async fn complete_multipart_upload(
        &self,
        request: S3Request<CompleteMultipartUploadInput>,
    ) -> Reply<CompleteMultipartUploadOutput> {
        completion::complete(&self.gate(&request)?, request).await.map(S3Response::new)
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<AbortMultipartUploadInput>,
    ) -> Reply<AbortMultipartUploadOutput> {
        multipart::abort(&self.gate(&request)?, request.input).await.map(S3Response::new)
    }
}
