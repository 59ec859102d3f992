//! What a policy can allow or deny. The names are lakeFS's, but for those of the audit log, of the cluster, of runs of
//! garbage collection, and of migration.

use wildmatch::WildMatch;

macro_rules! actions {
    ($($service:literal: [$($name:ident),+],)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Action {
            $($($name,)+)+
        }

        const NAMES: &[&str] = &[$($(concat!($service, ":", stringify!($name)),)+)+];
    };
}

actions! {
    "fs": [
        ReadRepository, CreateRepository, UpdateRepository, DeleteRepository, ListRepositories,
        AttachStorageNamespace, ImportFromStorage, ImportCancel, ReadObject, WriteObject, DeleteObject, ListObjects,
        CreateCommit, ReadCommit, ListCommits, CreateBranch, DeleteBranch, ReadBranch, RevertBranch, ListBranches,
        CreateTag, DeleteTag, ReadTag, ListTags, ReadConfig
    ],
    "auth": [
        ReadUser, CreateUser, DeleteUser, ListUsers, ReadGroup, CreateGroup, DeleteGroup, ListGroups,
        AddGroupMember, RemoveGroupMember, ReadPolicy, CreatePolicy, UpdatePolicy, DeletePolicy, ListPolicies,
        AttachPolicy, DetachPolicy, ReadCredentials, CreateCredentials, DeleteCredentials, ListCredentials
    ],
    "branches": [
        GetBranchProtectionRules, SetBranchProtectionRules
    ],
    "pr": [
        ReadPullRequest, WritePullRequest, ListPullRequests
    ],
    "ci": [
        ReadAction
    ],
    "retention": [
        GetGarbageCollectionRules, SetGarbageCollectionRules, GetGarbageCollectionRuns, RunGarbageCollection
    ],
    "migration": [
        MigrateRepository
    ],
    "audit": [
        ReadAuditLog
    ],
    "cluster": [
        ReadClusterStatus
    ],
}

/// A policy that was written for lakeFS may name these, and nothing asks for them.
const UNUSED: &[&str] = &[
    "fs:CreateMetaRange",
    "auth:CreateUserExternalPrincipal",
    "auth:DeleteUserExternalPrincipal",
    "auth:ReadExternalPrincipal",
    "retention:PrepareGarbageCollectionCommits",
    "retention:PrepareGarbageCollectionUncommitted",
    "catalog:ListNamespaces",
    "catalog:GetNamespace",
    "catalog:CreateNamespace",
    "catalog:UpdateNamespace",
    "catalog:DeleteNamespace",
    "catalog:ListTables",
    "catalog:ReadTable",
    "catalog:CreateTable",
    "catalog:UpdateTable",
    "catalog:DeleteTable",
    "catalog:ListViews",
    "catalog:ReadView",
    "catalog:CreateView",
    "catalog:UpdateView",
    "catalog:DeleteView",
];

impl Action {
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    pub(crate) fn manages_identities(self) -> bool {
        self.name().starts_with("auth:")
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Actions(u128);

const _: () = assert!(NAMES.len() <= u128::BITS as usize);

impl Actions {
    /// `None` if the pattern matches no action at all, which is a mistake, and in a deny a dangerous one.
    pub fn matching(pattern: &str) -> Option<Self> {
        let pattern = WildMatch::new(pattern);
        let bits =
            NAMES.iter().enumerate().filter(|(_, name)| pattern.matches(name)).map(|(index, _)| 1 << index).sum();
        (bits != 0 || UNUSED.iter().any(|name| pattern.matches(name))).then_some(Self(bits))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn contains(self, action: Action) -> bool {
        self.0 & 1 << action as usize != 0
    }
}
