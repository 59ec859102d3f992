use s3s::dto::{Bucket, CreateBucketOutput, DeleteBucketOutput, ListBucketsInput, ListBucketsOutput, Owner};
use s3s::{S3Result, s3_error};
use varve_auth::Action;
use varve_engine::{NewRepository, PageQuery};

use super::error::{from_engine, from_visit};
use super::gate::Gate;
use super::timestamp;

const PAGE_BUCKETS: i32 = 10_000;

/// Answers with the empty form of `T`, if the bucket exists: it has no region and no S3 versioning.
pub async fn describe<T: Default>(gate: &Gate, bucket: &str) -> S3Result<T> {
    let name = gate.bucket(Action::ReadRepository, bucket).await?;
    gate.engine.repository(&name).await.map(|_| T::default()).map_err(from_engine)
}

/// Any region will do.
pub async fn create(gate: &Gate, bucket: &str) -> S3Result<CreateBucketOutput> {
    let new = NewRepository::named(gate.bucket(Action::CreateRepository, bucket).await?);
    let created = gate.engine.create_repository(&gate.actor(), new).await.map_err(from_engine)?;
    Ok(CreateBucketOutput { location: Some(format!("/{}", created.name)) })
}

pub async fn delete(gate: &Gate, bucket: &str) -> S3Result<DeleteBucketOutput> {
    let name = super::repository(bucket)?;
    gate.visit.allow_all(varve_auth::Need::to_delete_repository(&name)).await.map_err(from_visit)?;
    gate.engine.delete_empty_repository(&gate.actor(), &name).await.map_err(from_engine)?;
    Ok(DeleteBucketOutput::default())
}

pub async fn list(gate: &Gate, input: ListBucketsInput) -> S3Result<ListBucketsOutput> {
    gate.visit.allow_somewhere(Action::ListRepositories).await.map_err(from_visit)?;
    let limit = match input.max_buckets.unwrap_or(PAGE_BUCKETS) {
        limit @ 1..=PAGE_BUCKETS => limit as usize,
        _ => return Err(s3_error!(InvalidArgument, "max-buckets must be from 1 to {PAGE_BUCKETS}")),
    };
    let (prefix, after) = (input.prefix.clone().unwrap_or_default(), input.continuation_token.unwrap_or_default());
    let page = gate
        .engine
        .repositories(&PageQuery { prefix, after, delimiter: String::new(), limit }, |name| gate.visit.may_see(name))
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
