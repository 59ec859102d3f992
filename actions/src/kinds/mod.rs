//! Running one hook of each type.

mod airflow;
mod exchange;
mod script;
mod slots;
mod webhook;

pub use self::slots::Slots;
use crate::file::Kind;
use crate::output::Output;
use crate::run::Context;

pub enum Failure {
    /// The hook's verdict, or a fault of its own. The text may hold secrets.
    Refused(String),
    /// Varve kept it from finishing. The text is logged, so it is never the hook's.
    Outage(&'static str),
}

impl<T: Into<String>> From<T> for Failure {
    fn from(message: T) -> Self {
        Self::Refused(message.into())
    }
}

type Result<T = ()> = std::result::Result<T, Failure>;

pub async fn run(context: Context<'_>, output: &mut Output) -> Result {
    match &context.hook.kind {
        Kind::Webhook(hook) => webhook::run(context, hook, output).await,
        Kind::Airflow(hook) => airflow::run(context, hook, output).await,
        Kind::Lua(hook) => script::run(context, hook, output).await,
    }
}
