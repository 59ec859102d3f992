//! The settings for table diffs.

use std::time::Duration;

use clap::Args;
use varve_tables::{DiffSettings, Plugin};

use super::values::work_timeout;

#[derive(Args)]
pub struct Tables {
    /// The programs that compare tables of other types than delta and iceberg [default: none]
    #[arg(long, env = "VARVE_DIFFERS", value_name = "TYPE=PROGRAM,TYPE=PROGRAM", value_delimiter = ',')]
    differs: Vec<Plugin>,
    /// How long one table diff may take, of any type
    #[arg(long, env = "VARVE_DIFFER_TIMEOUT", value_name = "DURATION", default_value = "1m", value_parser = work_timeout)]
    differ_timeout: Duration,
}

impl Tables {
    pub fn settings(&self) -> DiffSettings {
        DiffSettings { plugins: self.differs.clone(), timeout: self.differ_timeout }
    }
}
