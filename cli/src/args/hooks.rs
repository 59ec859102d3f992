//! The settings for hooks, and `varve actions`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, value_parser};
use varve_actions::{AllowedHost, EnvPrefix, Secrets, Settings};
use varve_model::BranchName;

use super::values::{name, retention, work_timeout};
use super::{Limit, Repo};
use crate::remote::Relative;

#[derive(Args)]
pub struct Hooks {
    /// The hosts that hooks may call, each HOST, HOST:PORT, *.DOMAIN or * [default: none]
    #[arg(long, env = "VARVE_HOOK_ALLOWED_HOSTS", value_name = "HOST,HOST", value_delimiter = ',')]
    hook_allowed_hosts: Vec<AllowedHost>,
    /// What the environment variables that action files may name start with
    #[arg(long, env = "VARVE_HOOK_ENV_PREFIX", value_name = "PREFIX", default_value = "LAKEFSACTION_")]
    hook_env_prefix: EnvPrefix,
    /// How long all the pre-hooks of one event may take
    #[arg(long, env = "VARVE_PRE_HOOK_TIMEOUT", value_name = "DURATION", default_value = "1h", value_parser = work_timeout)]
    pre_hook_timeout: Duration,
    /// How long one Lua script may run
    #[arg(long, env = "VARVE_HOOK_TIMEOUT", value_name = "DURATION", default_value = "1m", value_parser = work_timeout)]
    hook_timeout: Duration,
    /// How much memory it may use
    #[arg(long, env = "VARVE_HOOK_MEMORY_MIB", value_name = "MIB", default_value_t = 256)]
    #[arg(value_parser = value_parser!(u32).range(4..=65_536))]
    hook_memory_mib: u32,
    /// How much it may print
    #[arg(long, env = "VARVE_HOOK_OUTPUT_MIB", value_name = "MIB", default_value_t = 8)]
    #[arg(value_parser = value_parser!(u32).range(1..=256))]
    hook_output_mib: u32,
    /// How many scripts run at once
    #[arg(long, env = "VARVE_HOOK_PROCESSES", value_name = "COUNT", default_value_t = 8)]
    #[arg(value_parser = value_parser!(u16).range(1..=1024))]
    hook_processes: u16,
    /// How long a run and its hooks' outputs are kept
    #[arg(long, env = "VARVE_HOOK_RUN_RETENTION", value_name = "DURATION", default_value = "30d", value_parser = retention)]
    pub hook_run_retention: Duration,
    /// As lakeFS does, give pre-hooks the branch as their source_ref, in place of the commit that would land
    #[arg(long, env = "VARVE_HOOK_BRANCH_AS_SOURCE_REF")]
    hook_branch_as_source_ref: bool,
    /// Let changes through this gateway set off no hooks, to get past one that can never pass
    #[arg(long, env = "VARVE_SKIP_HOOKS")]
    skip_hooks: bool,
}

impl Hooks {
    pub fn settings(&self) -> Settings {
        let environment =
            std::env::vars_os().filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()));
        let endpoints = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].map(std::env::var);
        Settings {
            allowed_hosts: self.hook_allowed_hosts.clone(),
            secrets: Secrets::among(environment, self.hook_env_prefix.clone()),
            pre_hook_timeout: self.pre_hook_timeout,
            skip: self.skip_hooks,
            timeout: self.hook_timeout,
            memory_bytes: (self.hook_memory_mib as usize) << 20,
            output_bytes: (self.hook_output_mib as usize) << 20,
            processes: self.hook_processes.into(),
            branch_as_source_ref: self.hook_branch_as_source_ref,
            s3_endpoint: endpoints.into_iter().flatten().find(|endpoint| !endpoint.is_empty()),
        }
    }
}

#[derive(Subcommand)]
pub enum ActionsCommand {
    /// Check action files, with no server
    Validate {
        /// A file as it would be under _lakefs_actions/, or - for the standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    #[command(flatten)]
    Runs(RunsCommand),
}

#[derive(Subcommand)]
pub enum RunsCommand {
    /// List the runs of hooks, newest first
    Runs {
        #[command(flatten)]
        repo: Repo,
        /// Only those of this branch
        #[arg(long)]
        branch: Option<BranchName>,
        /// Only those about this commit
        #[arg(long, value_name = "REF")]
        commit: Option<Relative>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Describe a run, and how each of its hooks ended
    Show(Run),
    /// Print what the hooks of a run wrote
    Logs(Run),
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub repo: Repo,
    /// The run's id [default: the latest]
    #[arg(value_parser = name)]
    pub run: Option<String>,
}
