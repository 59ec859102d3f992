//! The commands that need the encryption secret.

use anyhow::Context;
use serde::Serialize;
use varve_auth::{Auth, KeyPair};

use super::connection::Cluster;
use crate::args::{KeyOperator, RecoverAdmin};
use crate::{blockstore, gateway, serve};

async fn with_auth<T>(
    args: &KeyOperator,
    work: impl AsyncFnOnce(&Auth) -> varve_engine::Result<T>,
) -> anyhow::Result<T> {
    let cluster = Cluster::open(&args.operator).await?;
    let secrets = args.secrets.secrets(|| {
        let Some(directory) = args.operator.local_data_dir() else { return gateway::missing_secret() };
        serve::read_secret(directory).context(serve::NO_SECRET)
    })?;
    // These commands touch no file, so they ask for no blockstore and no cloud's credentials.
    let unused = tempfile::tempdir()?;
    let engine = cluster.engine(blockstore::open(&blockstore::inside(unused.path())?, Default::default())?).await?;
    Ok(work(&Auth::new(engine, secrets.into())).await?)
}

#[derive(Serialize)]
struct NewKey<'a> {
    user: &'a str,
    access_key_id: &'a str,
    secret_access_key: &'a str,
}

pub async fn recover_admin(RecoverAdmin { user, revoke_all_keys, keys }: &RecoverAdmin) -> anyhow::Result<()> {
    let pair = KeyPair::generate();
    with_auth(keys, async |auth| auth.recover_admin(user, &pair, *revoke_all_keys).await).await?;
    let report = NewKey { user, access_key_id: pair.id(), secret_access_key: pair.secret() };
    keys.operator.output.show(&report, |NewKey { user, access_key_id, secret_access_key }| {
        format!(
            "{user:?} is an admin. No policy can keep this key from managing users, so replace it when you are done:\n\n  \
             export VARVE_ACCESS_KEY_ID={access_key_id}\n  \
             export VARVE_SECRET_ACCESS_KEY={secret_access_key}"
        )
    })
}

#[derive(Serialize)]
struct Reencrypted {
    keys: usize,
}

pub async fn reencrypt(args: &KeyOperator) -> anyhow::Result<()> {
    let keys = with_auth(args, async |auth| auth.reencrypt_keys().await).await?;
    args.operator.output.show(&Reencrypted { keys }, |_| {
        format!("Every access key is now stored under VARVE_ENCRYPTION_SECRET ({keys} changed). Older backups need the other secret.")
    })
}
