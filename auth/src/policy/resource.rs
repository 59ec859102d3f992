//! The resources of a statement: `*`, an ARN with `*` and `?` in it, or a JSON list of these.

use varve_engine::REPOSITORY_ARN;
use varve_model::Invalid;
use wildmatch::WildMatch;

const SERVICES: [&str; 4] = ["fs", "auth", "audit", "catalog"];
const FILES: &str = "arn:lakefs:fs:::";
pub const STORAGE_ARN: &str = "arn:lakefs:fs:::namespace/";
/// How the blockstore spells places.
const STORES: [&str; 4] = ["file:///", "s3://", "gs://", "https://"];
const IN_A_REPOSITORY: [&str; 3] = ["object/", "branch/", "tag/"];

pub struct Pattern {
    /// If the pattern is about what is inside repositories, which ones. A `*` here stays within the name, or
    /// `repository/*/object/public/*` would take in the path `private/object/public/a`.
    repository: Option<Glob>,
    rest: Glob,
}

struct Glob {
    text: String,
    /// Where its first wildcard is, and the whole of it compiled, unless that is only one `*` at its end.
    literal_bytes: usize,
    compiled: Option<WildMatch>,
}

impl Glob {
    fn new(text: &str) -> Self {
        let literal_bytes = text.find(['*', '?']).unwrap_or(text.len());
        let compiled = (!matches!(&text[literal_bytes..], "" | "*")).then(|| WildMatch::new(text));
        Self { text: text.to_owned(), literal_bytes, compiled }
    }

    fn matches(&self, text: &str) -> bool {
        let (literal, wild) = self.text.split_at(self.literal_bytes);
        let fits = if wild.is_empty() { text == literal } else { text.starts_with(literal) };
        fits && self.compiled.as_ref().is_none_or(|compiled| compiled.matches(text))
    }

    fn matches_all_from(&self, prefix: &str) -> bool {
        self.text.ends_with('*') && self.matches(prefix)
    }

    fn matches_some_from(&self, prefix: &str) -> bool {
        let mut pattern = self.text.chars();
        for given in prefix.chars() {
            match pattern.next() {
                Some('*') => break,
                Some(wanted) if wanted == given || wanted == '?' => {}
                _ => return false,
            }
        }
        true
    }
}

impl Pattern {
    /// `${user}` stands for the user's name, which holds no wildcard.
    pub fn all(resource: &str, user: &str) -> Result<Vec<Self>, Invalid> {
        let listed = match resource.starts_with('[') {
            true => serde_json::from_str(resource).ok().filter(|listed: &Vec<String>| !listed.is_empty()),
            false => Some(vec![resource.to_owned()]),
        };
        let listed = listed.ok_or_else(|| Invalid::value("resource", resource, "it is no JSON list of ARNs"))?;
        listed.iter().map(|one| Self::new(one, user).map_err(|rule| Invalid::value("resource", one, rule))).collect()
    }

    fn new(text: &str, user: &str) -> Result<Self, &'static str> {
        let arn = match text.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["*"] => "*".to_owned(),
            // As in lakeFS, the region is ignored.
            ["arn", "lakefs", service, _, "", id] if SERVICES.contains(&service) && !id.is_empty() => {
                format!("arn:lakefs:{service}:::{id}")
            }
            _ => return Err("it must be * or an ARN such as arn:lakefs:fs:::repository/lake/object/private/*"),
        };
        if arn.replace("${user}", "").contains("${") {
            return Err("the only variable is ${user}");
        }
        let arn = arn.replace("${user}", user);
        check_shape(&arn)?;
        Ok(
            match inside_repository(&arn).filter(|(_, rest)| IN_A_REPOSITORY.iter().any(|kind| rest.starts_with(kind)))
            {
                Some((repository, rest)) => Self { repository: Some(Glob::new(repository)), rest: Glob::new(rest) },
                None => Self { repository: None, rest: Glob::new(&arn) },
            },
        )
    }

    pub fn is_about_objects(&self) -> bool {
        self.repository.is_some() && self.rest.text.starts_with("object/")
    }

    fn test(&self, resource: &Resource<'_>, test: impl Fn(&Glob, &str) -> bool) -> bool {
        match &self.repository {
            None => test(&self.rest, resource.arn),
            Some(wanted) => resource.inside.is_some_and(|(name, rest)| test(&self.rest, rest) && wanted.matches(name)),
        }
    }

    /// Whether it matches the resource or, for a prefix, is sure to match all that starts with it.
    pub fn covers(&self, resource: &Resource<'_>) -> bool {
        self.test(
            resource,
            |glob, text| if resource.is_prefix { glob.matches_all_from(text) } else { glob.matches(text) },
        )
    }

    /// Whether it matches the resource or, for a prefix, anything that starts with it.
    pub fn touches(&self, resource: &Resource<'_>) -> bool {
        self.test(
            resource,
            |glob, text| if resource.is_prefix { glob.matches_some_from(text) } else { glob.matches(text) },
        )
    }
}

/// What is asked for, split once for all the patterns.
pub struct Resource<'a> {
    arn: &'a str,
    inside: Option<(&'a str, &'a str)>,
    is_prefix: bool,
}

impl<'a> Resource<'a> {
    pub fn new(arn: &'a str, is_prefix: bool) -> Self {
        Self { arn, inside: inside_repository(arn), is_prefix }
    }
}

/// Refuses what no resource could match.
fn check_shape(arn: &str) -> Result<(), &'static str> {
    let could_be = |text: &str, starts: &[&str]| starts.iter().any(|start| Glob::new(text).matches_some_from(start));
    if arn.starts_with(FILES) && !could_be(arn, &[REPOSITORY_ARN, STORAGE_ARN]) {
        return Err("after fs::: it must go on with repository/ or namespace/");
    }
    if inside_repository(arn).is_some_and(|(name, rest)| !name.contains('*') && !could_be(rest, &IN_A_REPOSITORY)) {
        return Err("after the repository it must go on with object/, branch/ or tag/");
    }
    if arn.strip_prefix(STORAGE_ARN).is_some_and(|url| !could_be(url, &STORES)) {
        return Err("a place must be spelt file:///…, s3://…, gs://… or https://account.blob.core.windows.net/…");
    }
    Ok(())
}

fn inside_repository(arn: &str) -> Option<(&str, &str)> {
    arn.strip_prefix(REPOSITORY_ARN)?.split_once('/')
}
