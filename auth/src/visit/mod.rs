//! One request: the `proof` of who sent it, the `judging` of what it asks for, and the record of what became of it.

mod judging;
mod proof;

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use parking_lot::Mutex;
use varve_engine::{Actor, AuditEvent, AuditStep, Trail, Trigger};

use crate::{Auth, Caller, Need, Refusal};

/// What the audit log calls a login, and an operation that is open to every user. No policy governs it.
const AUTHENTICATE: &str = "auth:Authenticate";
/// A record's error until its request has ended.
pub const NO_ANSWER: &str = "no answer";
const DETAIL_BYTES: usize = 4096;

type Result<T> = std::result::Result<T, Refusal>;

#[derive(Clone)]
struct Known {
    caller: Arc<Caller>,
    /// It came from the leader during this visit.
    is_fresh: bool,
}

#[derive(Default)]
enum Standing {
    #[default]
    Nobody,
    /// It has named this key, and its signature has yet to be checked.
    Claims(Known),
    Is(Known),
}

pub struct Visit {
    pub(crate) auth: Arc<Auth>,
    pub(crate) source: IpAddr,
    /// How many hooks deep it is. A client's own request is 0.
    depth: u32,
    trail: Trail,
    standing: Mutex<Standing>,
    /// What has been allowed so far.
    granted: Mutex<Vec<Need>>,
}

/// A need that was met.
pub struct Permit(usize);

impl Auth {
    pub fn visit(self: &Arc<Self>, source: IpAddr, request_id: String) -> Visit {
        let error = NO_ANSWER.to_owned();
        let trail =
            self.engine.trail(AuditEvent { request_id, source: source.to_string(), error, ..Default::default() });
        Visit { auth: self.clone(), source, depth: 0, trail, standing: Mutex::default(), granted: Mutex::default() }
    }

    /// For a call that a script makes, as the user whose change set it off. It is recorded under the run's id.
    pub async fn visit_for_hook(self: &Arc<Self>, trigger: &Trigger, run_id: &str) -> Result<Visit> {
        let source = trigger.source.parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let visit = Visit { depth: trigger.depth + 1, ..self.visit(source, run_id.to_owned()) };
        visit.prove_holder(&trigger.holder.clone().unwrap_or_default()).await.map(|()| visit)
    }
}

impl Visit {
    /// For a call that this request makes in its turn, which must prove its caller for itself.
    pub fn another(&self) -> Self {
        let request_id = self.trail.event().request_id.clone();
        self.auth.visit(self.source, request_id)
    }

    /// Whether a script makes it. Its caller is then known from the start.
    pub fn is_from_hook(&self) -> bool {
        self.depth > 0
    }

    fn known(&self) -> Result<Known> {
        match &*self.standing.lock() {
            Standing::Is(known) => Ok(known.clone()),
            _ => Err(Refusal::Unproved("the request is not authenticated".into())),
        }
    }

    pub fn caller(&self) -> Result<Arc<Caller>> {
        Ok(self.known()?.caller)
    }

    pub(crate) async fn record_login(&self) -> Result<()> {
        self.trail.require_room().await?;
        self.record(AuditStep { action: AUTHENTICATE.into(), resource: "*".into(), ..Default::default() });
        Ok(())
    }

    pub(crate) fn take_back_login(&self) {
        self.trail.event().steps.clear();
    }

    fn record(&self, step: AuditStep) -> Permit {
        let mut event = self.trail.event();
        event.steps.push(step);
        Permit(event.steps.len() - 1)
    }

    /// Whether anything has been allowed or refused.
    pub fn is_judged(&self) -> bool {
        !self.trail.event().steps.is_empty()
    }

    /// The caller, for the engine. `force` lets it change a read-only repository.
    pub fn actor(self: &Arc<Self>, force: bool) -> Actor {
        let user = self.trail.event().user.clone();
        Actor::new(&user, force, Some(self.clone()))
    }

    pub(crate) fn act_as(&self, user: &str) {
        user.clone_into(&mut self.trail.event().user);
    }

    pub fn name_operation(&self, operation: &str) {
        operation.clone_into(&mut self.trail.event().operation);
    }

    /// Adds to the record what its resource does not tell.
    pub fn describe(&self, detail: impl Display) {
        let mut detail = detail.to_string();
        detail.truncate(detail.floor_char_boundary(DETAIL_BYTES));
        self.trail.event().detail = detail;
    }

    /// For one of several things that were allowed, which has ended so, however the request may end.
    pub fn settle(&self, Permit(step): Permit, error: Option<&str>) {
        self.trail.event().steps[step].error = Some(error.unwrap_or_default().to_owned());
    }

    /// For work whose outcome the request's status does not tell.
    pub fn settle_all(&self, error: &str) {
        self.trail.event().steps.iter_mut().for_each(|step| step.error = Some(error.to_owned()));
    }

    /// `error` is empty if the request succeeded.
    pub fn finish(&self, error: &str) {
        error.clone_into(&mut self.trail.event().error);
    }
}
