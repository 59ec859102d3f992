//! Whether an answer is the right one. A wrong one ends its workload, so speed never counts without correctness.

use std::ops::Range;

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::client::answers::{Commit, Difference, Json, Page, PathType, Stat};
use crate::client::{PAGE, Payload};
use crate::lake::{Change, Lake, Object};

fn entry(found: &Stat, prefix: &str, expected: &Object) -> Result<()> {
    let right = found.path.strip_prefix(prefix) == Some(&expected.path)
        && found.path_type == PathType::Object
        && found.size_bytes == Some(expected.size)
        && found.checksum == expected.checksum;
    ensure!(right, "expected {expected:?} under {prefix:?}, and got {found:?}");
    Ok(())
}

pub fn stat(answer: &Json, expected: &Object) -> Result<()> {
    entry(&answer.parse()?, "", expected)
}

/// A page that should hold the first of `remaining` items.
fn parse_page(answer: &Json, remaining: usize) -> Result<Vec<Stat<'_>>> {
    let Page { pagination, results } = answer.parse::<Page<Stat>>()?;
    ensure!(results.len() == remaining.min(PAGE), "a page has {} of the {remaining} items that remain", results.len());
    ensure!(pagination.has_more == (remaining > PAGE), "has_more is wrong with {remaining} items remaining");
    let resumes = !pagination.has_more || results.last().is_some_and(|last| last.path == pagination.next_offset);
    ensure!(resumes, "a page's next_offset, {:?}, is not its last path", pagination.next_offset);
    Ok(results)
}

/// The first page of those objects of the lake.
pub fn lake_page(answer: &Json, lake: &Lake, remaining: Range<usize>) -> Result<()> {
    parse_page(answer, remaining.len())?.iter().zip(remaining).try_for_each(|(found, number)| {
        let (zone, file) = lake.parts(number);
        entry(found, zone, file)
    })
}

/// The first page of any objects.
pub fn page(answer: &Json, remaining: Range<usize>, object: impl Fn(usize) -> Object) -> Result<()> {
    parse_page(answer, remaining.len())?.iter().zip(remaining).try_for_each(|(found, n)| entry(found, "", &object(n)))
}

pub fn folders(answer: &Json, expected: &[String]) -> Result<()> {
    for (found, folder) in parse_page(answer, expected.len())?.iter().zip(expected) {
        let right = found.path == *folder && found.path_type == PathType::CommonPrefix;
        ensure!(right, "expected the folder {folder}, and got {found:?}");
    }
    Ok(())
}

pub fn diff(found: &[Difference], expected: &[Change]) -> Result<()> {
    ensure!(found.len() == expected.len(), "a diff has {} changes instead of {}", found.len(), expected.len());
    for (found, Change { kind, object }) in found.iter().zip(expected) {
        ensure!(
            found.path == object.path && found.kind == *kind,
            "expected {kind:?} {}, and got {found:?}",
            object.path
        );
    }
    Ok(())
}

pub fn parents(commit: &Commit, expected: &[&str]) -> Result<()> {
    ensure!(commit.parents == expected, "expected the parents {expected:?}, and got {commit:?}");
    Ok(())
}

pub fn log(found: &[Commit], messages: &[String]) -> Result<()> {
    let found: Vec<_> = found.iter().map(|commit| commit.message.as_str()).collect();
    ensure!(found == messages, "expected the log {messages:?}, and got {found:?}");
    Ok(())
}

pub fn same(what: &str, found: &str, expected: &str) -> Result<()> {
    ensure!(found == expected, "expected {what} to be {expected}, and got {found}");
    Ok(())
}

/// Compares a download with what was uploaded, however either is cut into pieces.
pub struct Download {
    awaited: Payload,
    differs: bool,
}

impl Download {
    pub fn of(awaited: Payload) -> Self {
        Self { awaited, differs: false }
    }

    pub fn receive(&mut self, mut piece: Bytes) {
        while !piece.is_empty() && !self.differs {
            let Some(next) = self.awaited.0.front_mut() else {
                self.differs = true;
                return;
            };
            let length = next.len().min(piece.len());
            self.differs = next.split_to(length) != piece.split_to(length);
            if next.is_empty() {
                self.awaited.0.pop_front();
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        ensure!(!self.differs, "a download has other bytes than were uploaded");
        ensure!(self.awaited.0.is_empty(), "a download ended {} bytes early", self.awaited.bytes());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::client::answers::ChangeKind;

    fn answer(value: &Value) -> Json {
        Json(value.to_string().into())
    }

    fn listing(lake: &Lake, numbers: Range<usize>, has_more: bool) -> Value {
        let next_offset = lake.path(numbers.end - 1);
        let stat =
            |o: Object| json!({ "path": o.path, "path_type": "object", "size_bytes": o.size, "checksum": o.checksum });
        let results: Vec<_> = numbers.map(|number| stat(lake.object(number))).collect();
        json!({ "pagination": { "has_more": has_more, "next_offset": next_offset }, "results": results })
    }

    #[test]
    fn any_flaw_in_a_page_is_found() {
        let lake = Lake::new(1, 400);
        let accepts = |spoil: fn(&mut Value)| {
            let mut value = listing(&lake, 5..1005, true);
            spoil(&mut value);
            let verdict = lake_page(&answer(&value), &lake, 5..2000).is_ok();
            assert_eq!(page(&answer(&value), 5..2000, |number| lake.object(number)).is_ok(), verdict);
            verdict
        };
        assert!(accepts(|_| ()));
        assert!(!accepts(|page| page["results"][7]["size_bytes"] = json!(1)));
        assert!(!accepts(|page| page["results"][7]["checksum"] = json!("00")));
        assert!(!accepts(|page| page["results"][7]["path_type"] = json!("common_prefix")));
        assert!(!accepts(|page| page["results"].as_array_mut().unwrap().swap(7, 8)));
        assert!(!accepts(|page| page["results"].as_array_mut().unwrap().swap(7, 407)));
        assert!(!accepts(|page| page["results"].as_array_mut().unwrap().truncate(999)));
        assert!(!accepts(|page| page["pagination"]["has_more"] = json!(false)));
        assert!(!accepts(|page| page["pagination"]["next_offset"] = json!("zone-00/")));
    }

    #[test]
    fn a_stat_of_another_version_and_an_object_among_folders_are_wrong() {
        let lake = Lake::new(1, 100);
        let mut value = listing(&lake, 3..4, false);
        assert!(stat(&answer(&value["results"][0]), &lake.object(3)).is_ok());
        assert!(stat(&answer(&value["results"][0]), &lake.rewritten(3, 1)).is_err());
        assert!(folders(&answer(&value), &[lake.path(3)]).is_err());
        value["results"][0]["path_type"] = json!("common_prefix");
        assert!(folders(&answer(&value), &[lake.path(3)]).is_ok());
        assert!(folders(&answer(&value), &[lake.path(4)]).is_err());
    }

    #[test]
    fn a_diff_needs_every_change_with_its_kind() {
        let changes = Lake::new(1, 100).scattered(100, 10, 0, 1);
        let mut found: Vec<_> =
            changes.iter().map(|c| Difference { kind: c.kind, path: c.object.path.clone() }).collect();
        assert!(diff(&found, &changes).is_ok());
        assert!(diff(&found[..9], &changes).is_err());
        found[0].kind = ChangeKind::Removed;
        assert!(diff(&found, &changes).is_err());
    }

    #[test]
    fn logs_and_parents_have_an_order() {
        let commit =
            |message: &str| Commit { id: "c".into(), message: message.into(), parents: vec!["a".into(), "b".into()] };
        let messages = ["2".to_owned(), "1".to_owned()];
        assert!(log(&[commit("2"), commit("1")], &messages).is_ok());
        assert!(log(&[commit("1"), commit("2")], &messages).is_err());
        assert!(log(&[commit("2")], &messages).is_err());
        assert!(parents(&commit(""), &["a", "b"]).is_ok());
        assert!(parents(&commit(""), &["b", "a"]).is_err());
    }

    #[test]
    fn a_download_may_be_cut_anywhere_but_not_differ() {
        let accepts = |pieces: &[&'static str]| {
            let mut download = Download::of(Payload(["abc".into(), "def".into()].into()));
            pieces.iter().for_each(|&piece| download.receive(piece.into()));
            download.finish().is_ok()
        };
        assert!(accepts(&["a", "bcde", "f"]) && accepts(&["abcdef"]));
        assert!(!accepts(&["abXdef"]) && !accepts(&["abcde"]) && !accepts(&["abcdef", "g"]));
    }
}
