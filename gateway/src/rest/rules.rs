//! What each operation needs. One that is not named here is refused to everyone.

use varve_auth::Action::{self, *};
use varve_auth::{ACL_POLICY, Need};
use varve_engine::{Error, IdentityKind};
use varve_model::ObjectPath;

use super::Result;
use super::call::Asking;

pub enum Rule {
    AnyUser,
    Needs(Vec<Need>),
    /// It depends on the body or on the settings, so the handler takes an [`Asking`], and has no engine until it has been allowed.
    InHandler,
}

pub fn of(operation: &str, asking: &Asking) -> Result<Rule> {
    let repository = |action: Action| Result::Ok(action.on_repository(&asking.repository()?));
    let branch = |action: Action| Result::Ok(action.on_branch(&asking.repository()?, &asking.branch()?));
    let new_head = || Result::Ok(Need::to_set_head(&asking.repository()?, &asking.branch()?));
    let tag = |action: Action| Result::Ok(action.on_tag(&asking.repository()?, &asking.segment("tag")?));
    let object = |action: Action, path: &str| Result::Ok(action.on_object(&asking.repository()?, path));
    let read = |action| {
        Result::Ok(object(action, asking.required::<ObjectPath>("path")?.as_str())?.at(asking.parsed_reference()?))
    };
    let user = |action: Action| action.on_identity(IdentityKind::User, asking.segment_text("user"));
    let group = |action: Action| action.on_identity(IdentityKind::Group, asking.segment_text("group"));
    let policy = |action: Action| action.on_identity(IdentityKind::Policy, asking.segment_text("policy"));
    let acl =
        |action: Action| action.on_identity(IdentityKind::Policy, &[ACL_POLICY, asking.segment_text("group")].concat());
    Ok(Rule::Needs(match operation {
        "getCurrentUser" | "getLakeFSVersion" | "postStatsEvents" => return Ok(Rule::AnyUser),
        "getConfig" | "getStorageConfig" | "getGarbageCollectionConfig" => vec![ReadConfig.on_everything()],
        "listAuditRecords" => vec![ReadAuditLog.on_audit_log()],
        "getClusterStatus" => vec![ReadClusterStatus.on_everything()],

        "statObject" | "getObject" | "headObject" | "getUnderlyingProperties" => vec![read(ReadObject)?],
        "uploadObject" | "uploadObjectPreflight" | "updateObjectUserMetadata" | "getPhysicalAddress" => {
            vec![asking.on_path(WriteObject, "path")?]
        }
        "createPresignMultipartUpload"
        | "uploadPart"
        | "uploadPartContent"
        | "completePresignMultipartUpload"
        | "abortPresignMultipartUpload" => {
            vec![asking.on_path(WriteObject, "path")?]
        }
        "deleteObject" => {
            [asking.on_path(DeleteObject, "path")?].into_iter().chain(asking.to_delete_for_good()?).collect()
        }
        "listObjects" | "getPrefixTotals" | "getInventory" | "diffRefs" => {
            vec![repository(ListObjects)?.at(asking.parsed_reference()?)]
        }
        "diffBranch" => vec![repository(ListObjects)?.at(asking.branch()?)],
        // The files tell where each object of the folder is.
        "createSymlinkFile" => {
            let (reference, prefix) = (asking.reference()?, asking.text("location").unwrap_or_default());
            let folder = &prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)];
            vec![object(WriteObject, reference.base())?, object(ReadObject, folder)?.as_prefix(true).at(reference)]
        }

        "getRepository" | "getRepositoryMetadata" => vec![repository(ReadRepository)?],
        "setRepositoryMetadata" | "deleteRepositoryMetadata" => vec![repository(UpdateRepository)?],
        "deleteRepository" => {
            let purges = asking.flag("purge", false)?.then_some(repository(RunGarbageCollection)?);
            Need::to_delete_repository(&asking.repository()?).into_iter().chain(purges).collect()
        }
        "getGCRules" | "internalGetGarbageCollectionRules" => vec![repository(GetGarbageCollectionRules)?],
        "setGCRules" | "deleteGCRules" | "setGarbageCollectionRulesPreflight" => {
            vec![repository(SetGarbageCollectionRules)?]
        }
        "internalSetGarbageCollectionRules" | "internalDeleteGarbageCollectionRules" => {
            vec![repository(SetGarbageCollectionRules)?]
        }
        "startGarbageCollection" | "cancelGarbageCollection" => vec![repository(RunGarbageCollection)?],
        "listGarbageCollectionRuns" | "getGarbageCollectionRun" | "getGarbageCollectionReport" => {
            vec![repository(GetGarbageCollectionRuns)?]
        }
        "getMigratedCommit"
        | "migrateCommit"
        | "migrateBranch"
        | "migrateTag"
        | "deleteMigratedBranch"
        | "deleteMigratedTag"
        | "storeMigratedFile"
        | "finishMigration" => Need::to_migrate(&asking.repository()?),
        "getBranchProtectionRules" | "internalGetBranchProtectionRules" => vec![repository(GetBranchProtectionRules)?],
        "setBranchProtectionRules" | "createBranchProtectionRulePreflight" => {
            vec![repository(SetBranchProtectionRules)?]
        }
        "internalCreateBranchProtectionRule" | "internalDeleteBranchProtectionRule" => {
            vec![repository(SetBranchProtectionRules)?]
        }
        "dumpRefs" | "dumpSubmit" | "dumpStatus" => {
            vec![repository(ListCommits)?, repository(ListBranches)?, repository(ListTags)?]
        }
        "restoreRefs" | "restoreSubmit" | "restoreStatus" => {
            let heads = Need::to_set_every_head(&asking.repository()?);
            vec![repository(CreateBranch)?, repository(CreateTag)?, repository(CreateCommit)?, heads]
        }

        "listBranches" | "listDeletedBranches" => vec![repository(ListBranches)?],
        "getBranch" | "getReflog" | "importStatus" => vec![branch(ReadBranch)?],
        "restoreBranch" => vec![branch(CreateBranch)?, new_head()?],
        "resetBranch" => vec![branch(RevertBranch)?],
        "commit" | "mergeIntoBranch" => vec![branch(CreateCommit)?],
        "cherryPick" => vec![branch(CreateCommit)?, repository(ReadCommit)?],
        "revertBranch" | "rollbackBranch" | "hardResetBranch" => {
            vec![branch(RevertBranch)?, new_head()?]
        }
        "deleteBranch" => vec![branch(DeleteBranch)?, new_head()?],
        "importCancel" => vec![branch(ImportCancel)?],
        "getCommit" => vec![repository(ReadCommit)?.at(asking.parsed_reference()?)],
        "logCommits" => vec![ReadBranch.on_ref(&asking.repository()?, &asking.reference()?)],
        "findMergeBase" => vec![repository(ListCommits)?],
        "listTags" => vec![repository(ListTags)?],
        "getTag" => vec![tag(ReadTag)?],
        "deleteTag" => vec![tag(DeleteTag)?],
        "listRepositoryRuns" | "getRun" | "listRunHooks" | "getRunHookOutput" => vec![repository(ReadAction)?],
        "listPullRequests" => vec![repository(ListPullRequests)?],
        "getPullRequest" => vec![repository(ReadPullRequest)?],
        // A merge then asks for its destination too.
        "createPullRequest" | "updatePullRequest" | "mergePullRequest" => vec![repository(WritePullRequest)?],

        "listUsers" => vec![ListUsers.on_everything()],
        "getUser" | "listUserGroups" | "listUserPolicies" => vec![user(ReadUser)],
        "deleteUser" => vec![user(DeleteUser)],
        "attachPolicyToUser" => vec![user(AttachPolicy)],
        "detachPolicyFromUser" => vec![user(DetachPolicy)],
        "listUserCredentials" => vec![user(ListCredentials)],
        "getCredentials" => vec![user(ReadCredentials)],
        "createCredentials" => vec![user(CreateCredentials)],
        "deleteCredentials" => vec![user(DeleteCredentials)],
        "listGroups" => vec![ListGroups.on_everything()],
        "getGroup" | "listGroupMembers" | "listGroupPolicies" => vec![group(ReadGroup)],
        "deleteGroup" => vec![group(DeleteGroup)],
        "addGroupMembership" => vec![group(AddGroupMember)],
        "deleteGroupMembership" => vec![group(RemoveGroupMember)],
        "attachPolicyToGroup" => vec![group(AttachPolicy)],
        "detachPolicyFromGroup" => vec![group(DetachPolicy)],
        "getGroupACL" => vec![group(ReadGroup), acl(ReadPolicy)],
        "setGroupACL" => vec![group(ReadGroup), acl(AttachPolicy), acl(UpdatePolicy)],
        "listPolicies" => vec![ListPolicies.on_everything()],
        "getPolicy" => vec![policy(ReadPolicy)],
        "updatePolicy" => vec![policy(UpdatePolicy)],
        "deletePolicy" => vec![policy(DeletePolicy)],

        "listRepositories" | "createRepository" | "createBranch" | "createTag" | "importStart" => {
            return Ok(Rule::InHandler);
        }
        "deleteObjects" | "copyObject" | "renameObjects" | "uploadPartCopy" | "otfDiff" => return Ok(Rule::InHandler),
        "linkPhysicalAddress" | "stageObject" | "createUser" | "createGroup" | "createPolicy" => {
            return Ok(Rule::InHandler);
        }
        _ => Err(Error::Internal(format!("the operation {operation:?} has no rule")))?,
    }))
}
