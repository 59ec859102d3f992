//! One run: its actions side by side, and the hooks of each in turn.

use std::sync::LazyLock;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};
use varve_engine::{ActionFile, Error, HookRun, HookStatus, Repository, Result, Run, RunOrder};
use varve_model::now_ms;
use varve_telemetry::Step;
use varve_telemetry::metrics::{Histograms, histograms};

use crate::file::{Action, Hook};
use crate::kinds::Failure;
use crate::output::Output;
use crate::shelf::Loaded;
use crate::{Actions, kinds};

const ACTIONS_AT_ONCE: usize = 8;
/// Of one hook's message, and of all of a run's.
const MESSAGE_BYTES: usize = 4096;
const ERROR_BYTES: usize = 8192;

static HOOK_SECONDS: LazyLock<Histograms> =
    LazyLock::new(|| histograms("varve_hook_duration_seconds", "How long hooks took", &["type"]));

/// A hook, and the event that it runs for.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub actions: &'a Actions,
    pub repository: &'a Repository,
    pub order: &'a RunOrder,
    pub file: &'a ActionFile,
    pub action: &'a Action,
    pub hook: &'a Hook,
    /// Post-hooks keep nobody waiting, and have none.
    deadline: Option<Instant>,
}

/// What became of an action's hooks, and the message of the first that failed, unless an outage stopped them.
type Outcome = (Vec<HookRun>, Result<Option<String>>);

fn shortened(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push('…');
    }
    text
}

pub async fn run(actions: &Actions, repository: &Repository, order: &RunOrder, is_last_try: bool) -> Result<Run> {
    let (start_ms, deadline) =
        (now_ms(), (!is_post(order)).then(|| Instant::now() + actions.settings.pre_hook_timeout));
    let run_action = async |index: usize, loaded: Result<Loaded>| -> Outcome {
        let Loaded { file, action } = match loaded {
            Ok(loaded) => loaded,
            Err(unreadable) => return (Vec::new(), Ok(Some(unreadable.to_string()))),
        };
        let (mut hooks, mut error) = (Vec::new(), None);
        for (number, hook) in action.hooks.iter().enumerate() {
            let (id, name) = (format!("{index:04}_{number:04}"), hook.id.clone());
            let mut record = HookRun { id, name, action: action.name.clone(), ..HookRun::default() };
            if hook.condition.holds(error.is_some()) {
                let context = Context { actions, repository, order, file: &file, action: &action, hook, deadline };
                match context.run(&mut record, is_last_try).await {
                    Ok(message) => error = error.or(message),
                    outage => return (hooks, outage),
                }
            }
            hooks.push(record);
        }
        (hooks, Ok(error))
    };
    let loaded = actions.shelf.each(repository, &order.files).await?.into_iter().enumerate();
    let started: Vec<_> = loaded.map(|(index, loaded)| run_action(index, loaded)).collect();
    let mut outcomes: Vec<_> = stream::iter(started).buffer_unordered(ACTIONS_AT_ONCE).collect().await;
    outcomes.sort_by_key(|(hooks, _)| hooks.first().map(|hook| hook.id.clone()));
    let (hooks, errors): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    let (hooks, errors) = (hooks.concat(), errors.into_iter().collect::<Result<Vec<_>>>());
    // No record will lead to them. A post-hook's next try writes over its own.
    if errors.is_err() && !is_post(order) {
        let _ = repository.delete_hook_outputs(&order.id, &hooks).await;
    }
    Ok(Run {
        id: order.id.clone(),
        event: order.event.clone(),
        branch: order.branch.clone(),
        tag: order.tag.clone(),
        commit_id: if order.candidate_id.is_empty() { &order.commit_id } else { &order.candidate_id }.clone(),
        user: user(order).to_owned(),
        start_ms,
        end_ms: now_ms().max(start_ms),
        error: shortened(Vec::from_iter(errors?.into_iter().flatten()).join("; "), ERROR_BYTES),
        hooks,
    })
}

pub fn is_post(order: &RunOrder) -> bool {
    order.event.starts_with("post-")
}

pub fn user(order: &RunOrder) -> &str {
    order.trigger.as_ref().and_then(|trigger| trigger.holder.as_ref()).map_or("", |holder| &holder.user)
}

impl Context<'_> {
    /// Returns its message, if it fails.
    async fn run(self, record: &mut HookRun, is_last_try: bool) -> Result<Option<String>> {
        let (kind, mut output, began) = (self.hook.kind.name(), Output::default(), Instant::now());
        record.start_ms = now_ms();
        let step = Step::part(&format!("{kind} hook"));
        let running = step.around(kinds::run(self, &mut output));
        let late = |_| Err("the pre-hooks ran for longer than --pre-hook-timeout".into());
        let failure = match self.deadline {
            Some(deadline) => timeout_at(deadline, running).await.unwrap_or_else(late).err(),
            None => running.await.err(),
        };
        HOOK_SECONDS.with_label_values(&[kind]).observe(began.elapsed().as_secs_f64());
        let shown =
            |text: &str| shortened(String::from_utf8_lossy(&output.redact(text.as_bytes())).into(), MESSAGE_BYTES);
        let message = match failure {
            None => None,
            Some(Failure::Outage(cause)) if !is_last_try => {
                return Err(Error::Unavailable(format!("the hook '{}' could not finish: {cause}", self.hook.id)));
            }
            Some(Failure::Outage(cause)) => Some(cause.to_owned()),
            Some(Failure::Refused(message)) => Some(shown(&message)),
        };
        message.iter().for_each(|message| output.line(format_args!("Error: {message}")));
        record.set_status(if message.is_some() { HookStatus::Failed } else { HookStatus::Completed });
        (record.end_ms, record.has_output) = (now_ms().max(record.start_ms), output.len() > 0);
        // The hook has had its effects, and is not run again for the sake of this.
        if record.has_output
            && let Err(error) =
                self.repository.store_hook_output(&self.order.id, &record.id, output.finish().into()).await
        {
            tracing::warn!(run = self.order.id, "a hook's output is lost: {error}");
        }
        let HookRun { id, action, name, .. } = record;
        Ok(message.map(|message| format!("hook run id '{id}' failed on action '{action}' hook '{name}': {message}")))
    }
}
