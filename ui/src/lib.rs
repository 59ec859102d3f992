//! The web UI: pages that the server renders, and a little script.
//!
//! It is a client of the REST API and the catalog, which the gateway lets it call in process. It has no other way to the
//! data, so each thing that a page shows or a form does is judged and recorded as any API call is.
//!
//! - A `session` is a login token in an HttpOnly cookie. The APIs take no cookie, so only these routes need guarding
//!   against other sites: a change must come from this origin, and carry a token that is derived from the session.
//! - `pages` fetch JSON and hand it to `templates`, which escape all of it. Only `preview::markdown` makes HTML of its own.
//! - A form posts to the page that it is on, and names one of the `actions`. If that is refused, the page is shown again
//!   with the reason, and with what was typed.
//! - Refs and paths are opaque, and browsers clean a URL's path, so they always go in the query.
//! - A stored object reaches the browser as itself only through `raw`, sandboxed.

mod actions;
mod api;
mod assets;
mod browsing;
mod failure;
mod fields;
mod pages;
mod preview;
mod raw;
mod respond;
mod session;
mod templates;

pub use api::Api;
pub use browsing::{Reception, Rights, Viewer};
pub use preview::parquet_reader;
pub use respond::{Forgery, PageName, handle, refusal};
pub use session::{cookie, end_provider_login, session_token};

pub const ROOT: &str = "/ui";

pub fn is_own(path: &str) -> bool {
    path.strip_prefix(ROOT).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']))
}
