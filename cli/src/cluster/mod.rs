//! `varve cluster`: one command for each call of the `Admin` service, and those that need the encryption secret.

mod backups;
mod connection;
mod keys;
mod members;
mod recover;
mod set_members;
mod status;
mod verify;

pub use self::connection::Cluster;
use crate::args::ClusterCommand;

pub async fn run(command: ClusterCommand) -> anyhow::Result<()> {
    use ClusterCommand as C;
    match command {
        C::Status(operator) => status::run(&operator).await,
        C::AddLearner { address, operator } => members::add_learner(&address, &operator).await,
        C::Promote(args) => members::promote(&args).await,
        C::Remove(args) => members::remove(&args).await,
        C::SetMembers(args) => set_members::run(&args).await,
        C::TransferLeader { member, operator } => members::transfer_leader(member, &operator).await,
        C::Snapshot { member, operator } => members::snapshot(member, &operator).await,
        C::Verify(operator) => verify::run(&operator).await,
        C::Backup(args) => backups::take(&args).await,
        C::Backups(args) => backups::list(&args).await,
        C::Restore(args) => backups::restore(&args).await,
        C::Recover(args) => recover::run(&args).await,
        C::RecoverAdmin(args) => keys::recover_admin(&args).await,
        C::Reencrypt(args) => keys::reencrypt(&args).await,
    }
}
