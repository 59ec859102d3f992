//! What can be told from the physical addresses that the two servers give for an object.

use varve_model::COLLECTED_ADDRESS;

use crate::remote::Object;

/// Whether the gateway's object was migrated without its bytes.
pub fn is_gone(ours: &Object) -> bool {
    ours.physical_address.strip_suffix(COLLECTED_ADDRESS).is_some_and(|namespace| namespace.ends_with('/'))
}

/// Even without `--copy`, a file is copied if no request of the gateway's would reach exactly its key. Most such files
/// are the markers of folders, which lakeFS imports.
pub fn is_copied(theirs: &Object, is_copy: bool) -> bool {
    let is_odd = |part: &str| matches!(part, "" | "." | "..") || part.contains(|c: char| c.is_ascii_control());
    // The key follows the scheme and the bucket.
    is_copy || theirs.physical_address.split('/').skip(3).any(is_odd)
}

/// Whether the gateway's object, which a diff would take for the source's, may have lost its bytes where that has not.
pub fn may_lack_bytes(theirs: &Object, ours: &Object, is_copy: bool) -> bool {
    if is_copied(theirs, is_copy) { is_gone(ours) } else { theirs.physical_address != ours.physical_address }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(address: &str) -> Object {
        let object = serde_json::json!({ "path": "a", "physical_address": address, "checksum": "c", "mtime": 0 });
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn only_a_file_that_cannot_be_read_in_place_is_copied_unasked() {
        for stays in ["s3://b/data/a b%41", "s3://b/.a/..b", "local:///var/lakefs/a", "https://x.net/container/a"] {
            assert!(!is_copied(&at(stays), false) && is_copied(&at(stays), true), "{stays}");
        }
        for odd in ["s3://b/folder/", "s3://b//a", "s3://b/a//b", "s3://b/a/../b", "s3://b/./a", "s3://b/a\tb"] {
            assert!(is_copied(&at(odd), false), "{odd}");
        }
    }

    #[test]
    fn bytes_may_be_lacking_in_another_file_or_in_none() {
        let (file, gone) = (at("s3://b/1"), at(&format!("s3://varve/repo/{COLLECTED_ADDRESS}")));
        assert!(may_lack_bytes(&file, &at("s3://b/2"), false));
        assert!(!may_lack_bytes(&file, &at("s3://b/2"), true));
        assert!(may_lack_bytes(&file, &gone, true));
        assert!(!may_lack_bytes(&file, &file, false));
        assert!(!may_lack_bytes(&at("s3://b/folder/"), &at("s3://varve/repo/data/1"), false));
    }
}
