use std::ops::RangeInclusive;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use varve_blockstore::{Error, Namespace};

use crate::content::{MIB, body, bytes, spoiled};

pub async fn multipart(namespace: &Namespace) {
    let (first, last, other) = (bytes(5 * MIB, 2), bytes(10, 3), bytes(10, 4));
    let upload = namespace.open_multipart().await.unwrap();
    let put = async |number, content: &Bytes| {
        namespace.put_part(&upload, number, content.len() as u64, body(content)).await.unwrap()
    };
    put(7, &other).await;
    let parts = [put(2, &first).await, put(7, &last).await];
    let unused = put(9, &other).await;
    for content in [other.clone(), Bytes::new()] {
        let failed = namespace.put_part(&upload, 7, content.len() as u64, spoiled(&content)).await;
        assert!(matches!(failed, Err(Error::Body(_))));
    }
    for wrong in [&[][..], &[parts[1].clone(), parts[0].clone()]] {
        assert!(matches!(namespace.complete_multipart(&upload, wrong).await, Err(Error::Invalid(_))));
    }
    let (whole, address) = ([&first[..], &last].concat(), namespace.complete_multipart(&upload, &parts).await.unwrap());
    let again = namespace.complete_multipart(&upload, &parts).await.unwrap();
    assert!(namespace.read(&again).await.unwrap() == whole);
    let rival = namespace.complete_multipart(&upload, &[parts[0].clone(), unused]).await;
    assert!(rival.ok().is_none_or(|rival| rival != address));
    namespace.abort_multipart(&upload).await.unwrap();
    assert!(namespace.read(&address).await.unwrap() == whole);

    let upload = namespace.open_multipart().await.unwrap();
    let empty = [namespace.put_part(&upload, 1, 0, body(&Bytes::new())).await.unwrap()];
    let address = namespace.complete_multipart(&upload, &empty).await.unwrap();
    namespace.tidy_multipart(&upload).await.unwrap();
    assert!(namespace.read(&address).await.unwrap().is_empty());

    let upload = namespace.open_multipart().await.unwrap();
    let part = [namespace.put_part(&upload, 1, 10, body(&last)).await.unwrap()];
    for _ in 0..2 {
        namespace.abort_multipart(&upload).await.unwrap();
    }
    assert!(matches!(namespace.complete_multipart(&upload, &part).await, Err(Error::UploadGone)));
    assert!(matches!(namespace.size(&upload.address).await, Err(Error::NotFound(_))));
    assert_eq!(namespace.list(&format!("_varve/uploads/{}", upload.id)).await.unwrap(), []);
}

/// Not for S3, where each would need 5 MiB.
pub async fn small_parts(namespace: &Namespace, numbers: RangeInclusive<u32>) {
    let upload = namespace.open_multipart().await.unwrap();
    let content =
        |number: u32| Bytes::from(if number.is_multiple_of(7) { String::new() } else { format!("{number},") });
    let put =
        async |number| namespace.put_part(&upload, number, content(number).len() as u64, body(&content(number))).await;
    let parts: Vec<_> = stream::iter(numbers.clone()).map(put).buffered(16).try_collect().await.unwrap();
    let address = namespace.complete_multipart(&upload, &parts).await.unwrap();
    namespace.tidy_multipart(&upload).await.unwrap();
    assert!(namespace.read(&address).await.unwrap() == numbers.flat_map(content).collect::<Vec<_>>());
    assert_eq!(namespace.list(&format!("_varve/uploads/{}", upload.id)).await.unwrap(), []);
}
