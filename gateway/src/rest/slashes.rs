//! Most clients send the slash in a ref as `%2F`, and some leave it bare.

use http::Uri;

use super::{Failure, ROOT, Result};

/// What can follow a branch in a route, longest first. Where a bare
/// name is ambiguous, the route wins: `branches/a/diff` is the diff of `a`.
const AFTER_BRANCH: &[&str] = &[
    "/objects/stat/user_metadata",
    "/objects/stage_allowed",
    "/objects/delete",
    "/objects/rename",
    "/objects/copy",
    "/objects",
    "/staging/backing",
    "/staging/pmpu",
    "/hard_reset",
    "/cherry-pick",
    "/rollback",
    "/commits",
    "/restore",
    "/reflog",
    "/revert",
    "/import",
    "/diff",
];
const AFTER_REF: &[&str] = &[
    "/objects/underlyingProperties",
    "/objects/totals",
    "/objects/stat",
    "/objects/ls",
    "/objects",
    "/inventory",
    "/commits",
    "/symlink",
];
const BETWEEN_REFS: &[&str] = &["/merge/", "/diff/"];

const BEFORE_UPLOAD_ID: &str = "/staging/pmpu/";

/// Leaves the path below the API's root, with each ref as one segment.
pub fn to_route(uri: &mut Uri) -> Result<()> {
    let path = uri.path().strip_prefix(ROOT).unwrap_or_default();
    if path.contains("//") {
        return Err(Failure::bad_request("a name in the URL's path is empty"));
    }
    let route = format!("{}?{}", encoded(path).as_deref().unwrap_or(path), uri.query().unwrap_or_default());
    *uri = route.parse().map_err(|error| Failure::bad_request(format!("invalid URL: {error}")))?;
    Ok(())
}

fn encoded(path: &str) -> Option<String> {
    let (_, rest) = path.strip_prefix("/repositories/")?.split_once('/')?;
    let (family, rest) = rest.strip_prefix("otf/").unwrap_or(rest).split_once('/')?;
    let (start, encode) = (&path[..path.len() - rest.len()], |name: &str| name.replace('/', "%2F"));
    let ending = |endings: &[&'static str]| endings.iter().copied().find(|ending| rest.ends_with(ending));
    let two_refs = BETWEEN_REFS
        .iter()
        .filter_map(|word| Some((rest.split_once(word)?, word)))
        .min_by_key(|((left, _), _)| left.len());
    let ending = match (family, two_refs) {
        ("branches", _) => rest.rfind(BEFORE_UPLOAD_ID).map(|at| &rest[at..]).or(ending(AFTER_BRANCH)).unwrap_or(""),
        ("tags" | "commits", _) => "",
        // Already a route as it stands, even if its second ref is called `objects`.
        ("refs", Some(((left, right), _))) if !left.contains('/') && !right.contains('/') => return None,
        ("refs", Some(((left, right), word))) if ending(AFTER_REF).is_none() => {
            return Some(format!("{start}{}{word}{}", encode(left), encode(right)));
        }
        ("refs", _) => ending(AFTER_REF)?,
        _ => return None,
    };
    Some(format!("{start}{}{ending}", encode(&rest[..rest.len() - ending.len()])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_slashes_of_refs_are_encoded() {
        for (given, expected) in [
            ("branches/a/b/objects?path=c/d", "branches/a%2Fb/objects?path=c/d"),
            ("branches/a/objects/objects?x", "branches/a%2Fobjects/objects?x"),
            ("branches/a/b?x", "branches/a%2Fb?x"),
            ("branches/a%2Fdiff?x", "branches/a%2Fdiff?x"),
            ("branches/main/import?x", "branches/main/import?x"),
            ("branches/main/objects/delete?x", "branches/main/objects/delete?x"),
            ("branches/a/b/staging/pmpu/id/parts/1?x", "branches/a%2Fb/staging/pmpu/id/parts/1?x"),
            ("refs/dump?x", "refs/dump?x"),
            ("tags/v/1?x", "tags/v%2F1?x"),
            ("refs/a/b/objects/ls?x", "refs/a%2Fb/objects/ls?x"),
            ("refs/a/b/merge/c/d?x", "refs/a%2Fb/merge/c%2Fd?x"),
            ("otf/refs/a/b/diff/c/d?x", "otf/refs/a%2Fb/diff/c%2Fd?x"),
            ("refs/a/merge/objects?x", "refs/a/merge/objects?x"),
            ("refs/diff/diff/merge?x", "refs/diff/diff/merge?x"),
        ] {
            let mut uri = format!("/api/v1/repositories/lake/{given}").parse().unwrap();
            assert!(to_route(&mut uri).is_ok());
            assert_eq!(uri.to_string(), format!("/repositories/lake/{expected}"));
        }
    }
}
