use std::sync::Arc;

use s3s::dto::{
    Bucket, CreateBucketInput, CreateBucketOutput, DeleteBucketInput, DeleteBucketOutput, ListBucketsInput,
    ListBucketsOutput, Owner,
};
use s3s::{S3Request, S3Result, s3_error};
use varve_engine::{Engine, NewRepository, PageQuery};

use super::error::from_engine;
use super::{actor, repository, timestamp};

const PAGE_BUCKETS: i32 = 10_000;

/// Answers with the empty form of `T`, if the bucket exists: it has no region and no S3 versioning.
pub async fn describe<T: Default>(engine: &Engine, bucket: &str) -> S3Result<T> {
    engine.repository(&repository(bucket)?).await.map(|_| T::default()).map_err(from_engine)
}

/// Any region will do.
pub async fn create(engine: &Arc<Engine>, request: S3Request<CreateBucketInput>) -> S3Result<CreateBucketOutput> {
    let new = NewRepository::named(repository(&request.input.bucket)?);
    let created = engine.create_repository(&actor(&request)?, new).await.map_err(from_engine)?;
    Ok(CreateBucketOutput { location: Some(format!("/{}", created.name)) })
}

pub async fn delete(engine: &Arc<Engine>, request: S3Request<DeleteBucketInput>) -> S3Result<DeleteBucketOutput> {
    engine
        .delete_empty_repository(&actor(&request)?, &repository(&request.input.bucket)?)
        .await
        .map_err(from_engine)?;
    Ok(DeleteBucketOutput::default())
}

pub async fn list(engine: &Engine, input: ListBucketsInput) -> S3Result<ListBucketsOutput> {
    let limit = match input.max_buckets.unwrap_or(PAGE_BUCKETS) {
        limit @ 1..=PAGE_BUCKETS => limit as usize,
        _ => return Err(s3_error!(InvalidArgument, "max-buckets must be from 1 to {PAGE_BUCKETS}")),
    };
    let (prefix, after) = (input.prefix.clone().unwrap_or_default(), input.continuation_token.unwrap_or_default());
    let page = engine
        .repositories(&PageQuery { prefix, after, delimiter: String::new(), limit }, "")
        .await
        .map_err(from_engine)?;
    let buckets = page.items.iter().map(|repository| Bucket {
        name: Some(repository.name.to_string()),
        creation_date: Some(timestamp(repository.created_ms)),
        bucket_region: None,
    });
    Ok(ListBucketsOutput {
        buckets: Some(buckets.collect()),
        continuation_token: page.items.last().filter(|_| page.more).map(|last| last.name.to_string()),
        owner: Some(Owner { id: Some("varve".into()), display_name: Some("varve".into()) }),
        prefix: input.prefix,
    })
}
