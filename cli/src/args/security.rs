//! The settings for secrets, TLS, logins and the audit log.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use varve_auth::{GroupMapping, Issuer, Provider, ProviderSettings};
use varve_engine::{AuditSchedule, EncryptionSecrets};
use varve_model::Network;
use varve_proto::rpc::ClusterCredentials;
use varve_tls::{Acceptor, Certificate, Mutual};

use super::values::{OptionalSecret, Secret, archive_interval, login_lifetime, retention};

#[derive(Args)]
pub struct ClusterAccess {
    /// Authenticates every call to a node
    #[arg(long, env = "VARVE_CLUSTER_SECRET", value_name = "SECRET", hide_env_values = true)]
    cluster_secret: Option<Secret>,
    /// During a rotation, another secret that a node accepts
    #[arg(long, env = "VARVE_OTHER_CLUSTER_SECRET", value_name = "SECRET", hide_env_values = true)]
    other_cluster_secret: Option<OptionalSecret>,
    /// This process's certificate for mutual TLS with and between the nodes, in PEM [default: no TLS]
    #[arg(long, env = "VARVE_GRPC_TLS_CERT", value_name = "FILE")]
    grpc_tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "VARVE_GRPC_TLS_KEY", value_name = "FILE")]
    grpc_tls_key: Option<PathBuf>,
    /// The authorities that sign such certificates
    #[arg(long, env = "VARVE_GRPC_TLS_CA", value_name = "FILE")]
    grpc_tls_ca: Option<PathBuf>,
    /// The name that a node's certificate must have [default: the host in its address]
    #[arg(long, env = "VARVE_GRPC_TLS_NAME", value_name = "NAME")]
    grpc_tls_name: Option<String>,
}

impl ClusterAccess {
    pub fn credentials(&self) -> anyhow::Result<ClusterCredentials> {
        let missing = "the cluster secret is missing: set VARVE_CLUSTER_SECRET to the same random text for every node and gateway";
        let other = self.other_cluster_secret.as_ref().and_then(|other| other.0.as_deref());
        let mut credentials =
            ClusterCredentials::new(&self.cluster_secret.as_ref().context(missing)?.0).also_accepting(other);
        credentials.tls = match (self.grpc_tls_cert.clone(), self.grpc_tls_key.clone(), self.grpc_tls_ca.clone()) {
            (Some(chain), Some(key), Some(authorities)) => {
                Some(Arc::new(Mutual::new(Certificate { chain, key }, authorities, self.grpc_tls_name.as_deref())?))
            }
            (None, None, None) if self.grpc_tls_name.is_none() => None,
            _ => bail!("mutual TLS needs all of --grpc-tls-cert, --grpc-tls-key and --grpc-tls-ca"),
        };
        Ok(credentials)
    }
}

#[derive(Args)]
pub struct Encryption {
    /// Encrypts stored keys, and signs tokens and URLs. `serve` generates one if it is not given
    #[arg(long, env = "VARVE_ENCRYPTION_SECRET", value_name = "SECRET", hide_env_values = true)]
    encryption_secret: Option<Secret>,
    /// During a rotation, another secret whose keys, tokens and URLs are accepted
    #[arg(long, env = "VARVE_OTHER_ENCRYPTION_SECRET", value_name = "SECRET", hide_env_values = true)]
    other_encryption_secret: Option<OptionalSecret>,
}

impl Encryption {
    /// `fallback` gives the main one, if no setting does.
    pub fn secrets(&self, fallback: impl FnOnce() -> anyhow::Result<String>) -> anyhow::Result<EncryptionSecrets> {
        let main = self.encryption_secret.clone().map_or_else(fallback, |secret| Ok(secret.0))?;
        Ok(EncryptionSecrets { main, other: self.other_encryption_secret.clone().and_then(|other| other.0) })
    }
}

#[derive(Args)]
pub struct Listener {
    /// The certificate to serve HTTPS with, in PEM, with any intermediates after it [default: plain HTTP]
    #[arg(long, env = "VARVE_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "VARVE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The addresses or ranges of load balancers whose X-Forwarded-For is believed
    #[arg(long, env = "VARVE_TRUSTED_PROXIES", value_name = "CIDR,CIDR", value_delimiter = ',')]
    pub trusted_proxies: Vec<Network>,
}

impl Listener {
    pub fn tls(&self) -> anyhow::Result<Option<Acceptor>> {
        match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(chain), Some(key)) => Ok(Some(Acceptor::for_http(Certificate { chain, key })?)),
            (None, None) => Ok(None),
            _ => bail!("--tls-cert and --tls-key must be set together"),
        }
    }
}

#[derive(Args)]
pub struct Logins {
    /// How long a login token works
    #[arg(long, env = "VARVE_LOGIN_LIFETIME", value_name = "DURATION", default_value = "12h", value_parser = login_lifetime)]
    pub login_lifetime: Duration,
    /// The URL of an OpenID Connect provider that users log in at [default: none]
    #[arg(long, env = "VARVE_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<Issuer>,
    /// Varve's client id there
    #[arg(long, env = "VARVE_OIDC_CLIENT_ID", value_name = "ID")]
    oidc_client_id: Option<String>,
    /// Its client secret, unless it is a public client
    #[arg(long, env = "VARVE_OIDC_CLIENT_SECRET", value_name = "SECRET", hide_env_values = true)]
    oidc_client_secret: Option<OptionalSecret>,
    /// The scopes to ask for, besides openid
    #[arg(
        long,
        env = "VARVE_OIDC_SCOPES",
        value_name = "SCOPE,SCOPE",
        value_delimiter = ',',
        default_value = "profile,email"
    )]
    oidc_scopes: Vec<String>,
    /// The claim that gives a user's name
    #[arg(long, env = "VARVE_OIDC_USER_CLAIM", value_name = "CLAIM", default_value = "email")]
    oidc_user_claim: String,
    /// The claim that gives a user's groups. Dots lead into objects
    #[arg(long, env = "VARVE_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
    /// Which values of that claim stand for which groups [default: each for the group of its name]
    #[arg(long, env = "VARVE_OIDC_GROUP_MAP", value_name = "THEIRS=OURS,…", value_delimiter = ',')]
    oidc_group_map: Vec<GroupMapping>,
    /// Groups for everyone who logs in there
    #[arg(long, env = "VARVE_OIDC_DEFAULT_GROUPS", value_name = "GROUP,GROUP", value_delimiter = ',')]
    oidc_default_groups: Vec<String>,
}

impl Logins {
    pub fn provider(&self) -> anyhow::Result<Option<Provider>> {
        let (issuer, client_id) = match (self.oidc_issuer.clone(), self.oidc_client_id.clone()) {
            (Some(issuer), Some(client_id)) => (issuer, client_id),
            (None, None) => return Ok(None),
            _ => bail!("--oidc-issuer and --oidc-client-id must be set together"),
        };
        Ok(Some(Provider::new(ProviderSettings {
            issuer,
            client_id,
            client_secret: self.oidc_client_secret.clone().and_then(|secret| secret.0),
            scopes: self.oidc_scopes.clone(),
            user_claim: self.oidc_user_claim.clone(),
            groups_claim: self.oidc_groups_claim.clone(),
            group_map: self.oidc_group_map.clone(),
            default_groups: self.oidc_default_groups.clone(),
        })?))
    }
}

#[derive(Args)]
pub struct Audit {
    /// How often audit records are moved to Parquet files in the blockstore
    #[arg(long, env = "VARVE_AUDIT_ARCHIVE_INTERVAL", value_name = "DURATION", default_value = "5m", value_parser = archive_interval)]
    audit_archive_interval: Duration,
    /// How long they are kept
    #[arg(long, env = "VARVE_AUDIT_RETENTION", value_name = "DURATION", default_value = "365d", value_parser = retention)]
    audit_retention: Duration,
}

impl Audit {
    pub fn schedule(&self) -> AuditSchedule {
        AuditSchedule { archive_interval: self.audit_archive_interval, retention: self.audit_retention }
    }
}
