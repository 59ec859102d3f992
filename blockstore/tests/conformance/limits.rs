//! The largest uploads, which take minutes and 11 GiB of disk. Run one test at a time, for the sake of its memory.

use futures::{StreamExt, stream};

use crate::content::{MIB, bytes, download};
use crate::lake::{Kind, Lake};
use crate::parts;

const MEMORY_BYTES: usize = 128 * MIB;

fn peak_memory_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("this test needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[tokio::test]
#[ignore = "slow: docs/blockstores.md says how to run it"]
async fn the_largest_part_needs_little_memory() {
    // The emulator of GCS holds an upload in memory, and hashes all of it again for each chunk.
    for (kind, mebibytes) in [(Kind::Directory, 5120), (Kind::S3, 5120), (Kind::Azure, 5120), (Kind::Gcs, 256)] {
        let lake = Lake::start(kind).await;
        let namespace = lake.open().namespace("a").unwrap();
        let (upload, piece) = (namespace.open_multipart().await.unwrap(), |index: usize| bytes(MIB, index as u8));
        let body = stream::iter(0..mebibytes).map(move |index| Ok(piece(index))).boxed();
        let part = namespace.put_part(&upload, 1, (mebibytes * MIB) as u64, body).await.unwrap();
        let address = namespace.complete_multipart(&upload, &[part]).await.unwrap();
        assert_eq!(namespace.size(&address).await.unwrap(), (mebibytes * MIB) as u64);
        // Azure's first block ends at 4,000 MiB.
        for index in [0, 3999, 4000, mebibytes - 1].into_iter().filter(|&index| index < mebibytes) {
            assert!(download(&namespace, &address, index * MIB..(index + 1) * MIB).await == piece(index));
        }
        println!("{kind:?}: a part of {mebibytes} MiB; peak memory so far {} MiB", peak_memory_bytes() / MIB);
        assert!(peak_memory_bytes() < MEMORY_BYTES);
    }
}

#[tokio::test]
#[ignore = "slow: docs/blockstores.md says how to run it"]
async fn the_most_parts_need_little_memory() {
    for kind in [Kind::Directory, Kind::Gcs, Kind::Azure] {
        let lake = Lake::start(kind).await;
        parts::small_parts(&lake.open().namespace("a").unwrap(), 1..=10_000).await;
        println!("{kind:?}: 10,000 parts; peak memory so far {} MiB", peak_memory_bytes() / MIB);
        assert!(peak_memory_bytes() < MEMORY_BYTES);
    }
}
