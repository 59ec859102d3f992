//! Making a new cluster out of one member of a cluster that has lost its quorum for good.

use std::io;

use varve_proto::membership::Voters;
use varve_proto::{Applied, Member, Membership};

use crate::records::{Records, View};
use crate::transaction::Transaction;
use crate::types::encode_entry;
use crate::{LogStore, State, keys};

/// Leaves `node_id` as the only member. After a crash at any step, it can be done again.
pub fn stand_alone(log: &LogStore, state: &State, node_id: u64) -> io::Result<()> {
    let applied = || state.read(|view| Ok(view.get::<Applied>(keys::APPLIED)?.unwrap_or_default()));
    // Any entry here may have been acknowledged, with this node as part of its quorum.
    loop {
        let entries = log.entries_from(applied()?.last.map_or(0, |id| id.index + 1))?;
        if entries.is_empty() {
            break;
        }
        state.apply_together(entries.into_iter().map(encode_entry).collect())?;
    }

    let Applied { last, membership, .. } = applied()?;
    let last = last.ok_or_else(|| io::Error::other("this node holds nothing to make a cluster from"))?;
    let me = membership.into_iter().flat_map(|known| known.members).find(|member| member.id == node_id);
    let members = vec![me.unwrap_or(Member { id: node_id, address: String::new() })];
    let membership = Some(Membership { configs: vec![Voters { ids: vec![node_id] }], members });

    let database = state.current();
    let mut txn = Transaction::new(View::new(&database.db));
    txn.put(keys::APPLIED, &Applied { last: Some(last), membership_id: Some(last), membership });
    txn.delete(keys::VERIFICATION.into());
    txn.clear(keys::removed().all())?;
    database.db.write(txn.into_batch()).map_err(io::Error::other)?;
    database.sync()?;
    // The log no longer leads to this state, so a new member must get it by snapshot.
    log.purge_now(last)
}
