//! The events that an action can be for.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Commit,
    Merge,
    Revert,
    CherryPick,
    CreateBranch,
    DeleteBranch,
    CreateTag,
    DeleteTag,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    PrepareCommit,
    Pre(Subject),
    Post(Subject),
}

const SUBJECTS: [(Subject, &str); 8] = [
    (Subject::Commit, "commit"),
    (Subject::Merge, "merge"),
    (Subject::Revert, "revert"),
    (Subject::CherryPick, "cherry-pick"),
    (Subject::CreateBranch, "create-branch"),
    (Subject::DeleteBranch, "delete-branch"),
    (Subject::CreateTag, "create-tag"),
    (Subject::DeleteTag, "delete-tag"),
];

impl Event {
    pub fn named(name: &str) -> Option<Self> {
        let mut all = SUBJECTS.iter().flat_map(|&(it, _)| [Self::Pre(it), Self::Post(it)]).chain([Self::PrepareCommit]);
        all.find(|event| event.to_string() == name)
    }

    /// Their names, for someone who has got one wrong.
    pub fn advice() -> String {
        format!("use prepare-commit, or pre- or post- and one of {}", SUBJECTS.map(|(_, name)| name).join(", "))
    }

    pub fn has_branch(self) -> bool {
        use Subject::{CreateTag, DeleteTag};
        !matches!(self, Self::Pre(CreateTag | DeleteTag) | Self::Post(CreateTag | DeleteTag))
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (phase, subject) = match *self {
            Self::PrepareCommit => ("prepare", Subject::Commit),
            Self::Pre(subject) => ("pre", subject),
            Self::Post(subject) => ("post", subject),
        };
        write!(f, "{phase}-{}", SUBJECTS[subject as usize].1)
    }
}
