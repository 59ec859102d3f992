//! What an operation asks for. Names are validated, and so have one spelling, before they become a resource.

use std::fmt;

use varve_engine::{IdentityKind, REPOSITORY_ARN};
use varve_model::{BranchName, RefExpr, RepositoryName, TagName};

use crate::Action;
use crate::policy::STORAGE_ARN;

#[derive(Debug, Clone)]
pub struct Need {
    pub(crate) action: Action,
    pub(crate) resource: String,
    /// It is for every resource that starts with this one.
    pub(crate) is_prefix: bool,
    /// It needs no allow, and only a deny stands in its way.
    pub(crate) is_implied: bool,
    /// Only for the audit log.
    pub(crate) reference: String,
}

impl Action {
    fn on(self, resource: &[&str]) -> Need {
        Need {
            action: self,
            resource: resource.concat(),
            is_prefix: false,
            is_implied: false,
            reference: String::new(),
        }
    }

    /// Only a statement whose resource is `*` covers this.
    pub fn on_everything(self) -> Need {
        self.on(&["*"])
    }

    pub fn on_repository(self, repository: &RepositoryName) -> Need {
        self.on(&[REPOSITORY_ARN, repository.as_str()])
    }

    /// An object's resource has no ref in it, so a rule about a path holds on every branch and at every commit.
    pub fn on_object(self, repository: &RepositoryName, path: &str) -> Need {
        self.on(&[REPOSITORY_ARN, repository.as_str(), "/object/", path])
    }

    pub fn on_branch(self, repository: &RepositoryName, branch: &BranchName) -> Need {
        self.on(&[REPOSITORY_ARN, repository.as_str(), "/branch/", branch.as_str()]).at(branch)
    }

    /// As if the name that the ref starts from were a branch's.
    pub fn on_ref(self, repository: &RepositoryName, reference: &RefExpr) -> Need {
        self.on(&[REPOSITORY_ARN, repository.as_str(), "/branch/", reference.base()]).at(reference)
    }

    pub fn on_tag(self, repository: &RepositoryName, tag: &TagName) -> Need {
        self.on(&[REPOSITORY_ARN, repository.as_str(), "/tag/", tag.as_str()]).at(tag)
    }

    /// A place in the blockstore, by the one URL that the blockstore gives it.
    pub fn on_storage(self, url: &str) -> Need {
        self.on(&[STORAGE_ARN, url])
    }

    pub fn on_identity(self, kind: IdentityKind, name: &str) -> Need {
        self.on(&["arn:lakefs:auth:::", &kind.as_str_name().to_lowercase(), "/", name])
    }

    pub fn on_audit_log(self) -> Need {
        self.on(&["arn:lakefs:audit:::log"])
    }
}

impl Need {
    /// Its files stay, and could be imported under any path, or be restored without some, or with other heads.
    pub fn to_delete_repository(name: &RepositoryName) -> Vec<Self> {
        let everywhere = |action: Action| action.on_object(name, "").as_prefix(true).unless_denied();
        vec![
            Action::DeleteRepository.on_repository(name),
            everywhere(Action::ReadObject),
            everywhere(Action::DeleteObject),
            Self::to_set_every_head(name),
        ]
    }

    /// A migration names any file as an object, at any path, and makes, moves or deletes any ref.
    pub fn to_migrate(name: &RepositoryName) -> Vec<Self> {
        let everywhere = |action: Action| action.on_object(name, "").as_prefix(true).unless_denied();
        let mut needs = vec![Action::MigrateRepository.on_repository(name), Self::to_set_every_head(name)];
        needs.extend([Action::ReadObject, Action::WriteObject, Action::DeleteObject].map(everywhere));
        let every =
            |action: Action, kind| action.on(&[REPOSITORY_ARN, name.as_str(), kind]).as_prefix(true).unless_denied();
        needs
            .extend([Action::CreateBranch, Action::DeleteBranch, Action::RevertBranch].map(|it| every(it, "/branch/")));
        needs.extend([Action::CreateTag, Action::DeleteTag].map(|it| every(it, "/tag/")));
        needs.push(Action::ImportFromStorage.on_storage("").as_prefix(true));
        needs
    }

    /// Whoever is denied commits on a branch must not give it a head in any other way.
    pub fn to_set_head(repository: &RepositoryName, branch: &BranchName) -> Self {
        Action::CreateCommit.on_branch(repository, branch).unless_denied()
    }

    pub fn to_set_every_head(repository: &RepositoryName) -> Self {
        Action::CreateCommit.on(&[REPOSITORY_ARN, repository.as_str(), "/branch/"]).as_prefix(true).unless_denied()
    }

    /// With `true`, for everything that starts with the resource.
    pub fn as_prefix(self, is_prefix: bool) -> Self {
        Self { is_prefix, ..self }
    }

    /// For what an operation amounts to, though it is allowed under another name.
    pub fn unless_denied(self) -> Self {
        Self { is_implied: true, ..self }
    }

    pub fn at(self, reference: impl ToString) -> Self {
        Self { reference: reference.to_string(), ..self }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extent = if self.is_prefix { "everything that starts with " } else { "" };
        write!(f, "{} on {extent}{:?}", self.action.name(), self.resource)
    }
}
