//! What a hook is told of its event, under lakeFS's names.

use serde_json::{Value as Json, json};
use varve_model::{TreeId, format_time, now_ms};

use crate::run::Context;

/// What Go writes for a time that is not set.
const NO_TIME: &str = "0001-01-01T00:00:00Z";

fn in_seconds(time_ms: u64) -> String {
    format!("{}Z", format_time(time_ms).split('.').next().unwrap_or_default())
}

impl Context<'_> {
    fn facts(&self) -> Json {
        let order = self.order;
        json!({
            "event_type": order.event,
            "action_name": self.action.name,
            "hook_id": self.hook.id,
            "run_id": order.id,
            "repository_id": self.repository.name().as_str(),
            "branch_id": order.branch,
            "tag_id": order.tag,
            "source_ref": order.source_ref,
            "commit_id": order.commit_id,
            "candidate_id": order.candidate_id,
            "previous_commit_id": order.previous_commit_id,
            "merge_source": order.merge_source,
        })
    }

    /// For another server. What is empty is left out.
    pub fn event(&self) -> Json {
        let (mut event, commit) = (self.facts(), self.order.commit.clone().unwrap_or_default());
        event["event_time"] = in_seconds(now_ms()).into();
        (event["commit_message"], event["committer"]) = (commit.message.into(), commit.committer.into());
        event["commit_metadata"] = json!(commit.metadata);
        event.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| *value != "" && *value != json!({})));
        event
    }

    /// The global `action` of a script. Every field is there.
    pub fn action_table(&self) -> Json {
        let (mut table, given) = (self.facts(), self.order.commit.as_ref());
        let commit = given.cloned().unwrap_or_default();
        table["pre_run_id"] = self.order.pre_run_id.as_str().into();
        table["storage_namespace"] = self.repository.info().namespace_url.as_str().into();
        table["commit"] = json!({
            "message": commit.message,
            "committer": commit.committer,
            "metadata": commit.metadata,
            "parents": Vec::from_iter(commit.parents.iter().map(hex::encode)),
            "meta_range_id": if commit.tree == TreeId::EMPTY.0 { String::new() } else { hex::encode(&commit.tree) },
            "creation_date": given.map_or(NO_TIME.to_owned(), |commit| in_seconds(commit.time_ms.max(0) as u64)),
            "version": u8::from(given.is_some()),
        });
        table
    }
}
