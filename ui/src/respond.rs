//! From a request to its page or its action, and from that to a response.

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use http::{HeaderValue, Method, StatusCode};
use serde_json::{Value, json};
use varve_model::RepositoryName;

use crate::api::Client;
use crate::browsing::{Browsing, Reception};
use crate::failure::{Failure, Result};
use crate::fields::{Fields, decode, with_query};
use crate::pages::{self, Page};
use crate::session::{self, NOTICE, THEME, cookie, redirect, session_token};
use crate::{ROOT, actions, assets, raw, templates};

/// Room for a page of the longest paths, encoded twice.
const FORM_BYTES: usize = 4 << 20;
/// Anyone may send one.
const LOGIN_BYTES: usize = 16 << 10;

/// Which page a response is, for metrics and logs.
#[derive(Clone, Copy)]
pub struct PageName(pub &'static str);

/// Why a request was taken for another site's. It reached no API, so nothing has recorded it.
#[derive(Clone)]
pub struct Forgery(pub String);

/// For a request that the gateway itself cannot take.
pub fn refusal(status: StatusCode, message: &str) -> Response {
    guarded(render(None, status, "error", json!({ "error": Failure::new(status, message), "status": status.as_u16() })))
}

pub async fn handle(Reception { api, viewer, origin, has_provider }: Reception, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let token = session_token(&head.headers).filter(|_| viewer.is_some()).unwrap_or_default().to_owned();
    let mut browsing = Browsing {
        client: Client { api, token, origin },
        viewer,
        has_provider,
        headers: head.headers,
        path: head.uri.path().trim_end_matches('/').to_owned(),
        query: Fields::default(),
        repository: String::new(),
        described: Value::Null,
    };
    let mut name = "unknown";
    let answer = async {
        browsing.query = Fields::parse(head.uri.query().unwrap_or_default())?;
        route(&mut browsing, &head.method, body, &mut name).await
    };
    let answer = answer.await;
    let forgery = answer.as_ref().err().filter(|it| it.is_forgery).map(|it| Forgery(it.message.clone()));
    let mut response = match answer {
        Ok(response) => response,
        // The script asked, and shows the reason itself.
        Err(failure) if browsing.headers.contains_key("x-csrf-token") => {
            (failure.status, axum::Json(failure)).into_response()
        }
        Err(failure) if failure.needs_login() => browsing.to_login(&browsing.here()),
        Err(failure) => {
            let context = json!({ "status": failure.status.as_u16(), "error": failure });
            render(Some(&browsing), failure.status, "error", context)
        }
    };
    response.extensions_mut().insert(PageName(name));
    if let Some(forgery) = forgery {
        response.extensions_mut().insert(forgery);
    }
    guarded(response)
}

fn not_found() -> Failure {
    Failure::new(StatusCode::NOT_FOUND, "there is no such page")
}

async fn route(browsing: &mut Browsing, method: &Method, body: Body, name: &mut &'static str) -> Result<Response> {
    let path = browsing.path.clone();
    let segments = Vec::from_iter(path.split('/').skip(2));
    if !method.is_safe() {
        browsing.require_own_origin()?;
    }
    let (within, last) = match segments[..] {
        ["assets", file] => {
            *name = "assets";
            return assets::serve(file, browsing.query.get("v")).ok_or_else(not_found);
        }
        ["login"] | ["login", "provider"] => {
            *name = "login";
            return log_in(browsing, segments.len() > 1, method, body).await;
        }
        _ if browsing.viewer.is_none() => return Err(Failure::new(StatusCode::UNAUTHORIZED, "your login has ended")),
        [] | ["repositories"] => ("", "repositories"),
        ["account"] => ("", "account"),
        ["admin", page] => ("admin", page),
        ["repositories", repository] | ["repositories", repository, _] => {
            browsing.repository = repository.parse::<RepositoryName>()?.to_string();
            ("repository", segments.get(2).copied().unwrap_or("objects"))
        }
        _ => return Err(not_found()),
    };
    if let Some(file) = raw::File::named(within, last) {
        *name = "file";
        return file.answer(browsing, method, body).await;
    }
    let page = pages::named(within, last).ok_or_else(not_found)?;
    *name = page.name;
    if !browsing.repository.is_empty() {
        browsing.described = browsing.get(&[], &[]).await?;
    }
    match *method {
        Method::GET | Method::HEAD => show(browsing, page, StatusCode::OK, json!({})).await,
        Method::POST => act(browsing, page, read_form(body, FORM_BYTES).await?).await,
        _ => Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, "a page takes only GET and POST")),
    }
}

async fn read_form(body: Body, most_bytes: usize) -> Result<Fields> {
    let too_large = |_| Failure::invalid(format!("cannot read a form of up to {most_bytes} bytes"));
    let bytes = axum::body::to_bytes(body, most_bytes).await.map_err(too_large)?;
    Fields::parse(str::from_utf8(&bytes).map_err(|_| Failure::invalid("the form is not UTF-8"))?)
}

async fn log_in(browsing: &Browsing, at_provider: bool, method: &Method, body: Body) -> Result<Response> {
    let (attempt, key) = if at_provider {
        (browsing.begin_provider_login().await, String::new())
    } else if method == Method::POST {
        let form = read_form(body, LOGIN_BYTES).await?;
        (browsing.log_in(&form).await, form.typed("key"))
    } else if browsing.viewer.is_some() {
        return Ok(redirect(session::own_page(browsing.query.get("next"))));
    } else {
        return Ok(render(Some(browsing), StatusCode::OK, "login", json!({})));
    };
    Ok(attempt.unwrap_or_else(|failure| {
        render(Some(browsing), failure.status, "login", json!({ "error": failure, "form": { "key": key } }))
    }))
}

async fn act(browsing: &Browsing, page: &Page, form: Fields) -> Result<Response> {
    let outcome = match browsing.require_csrf_token(form.get("csrf")) {
        Ok(()) if form.get("do") == "log-out" => return Ok(browsing.log_out()),
        Ok(()) => Box::pin(actions::run(browsing, &form)).await,
        // What another site has filled in must not come back with a button that would send it.
        Err(failure) => return Err(failure),
    };
    match outcome {
        Ok(actions::Done::Go { to, notice }) => {
            let first_page =
                || with_query(&browsing.path, browsing.query.pairs().filter(|it| !it.0.ends_with("after")));
            Ok(session::redirect_saying(&to.unwrap_or_else(first_page), &browsing.client.origin, &notice))
        }
        // It is for this once, so it goes in no cookie and no URL.
        Ok(actions::Done::Reveal(key)) => show(browsing, page, StatusCode::OK, json!({ "new_key": key })).await,
        Err(failure) if failure.needs_login() => Err(failure),
        Err(failure) => {
            let mut fields = form.firsts();
            fields.entry("do").or_default();
            let typed = json!({ "error": failure, "form": fields, "posted": Vec::from_iter(form.pairs()) });
            show(browsing, page, failure.status, typed).await.map_err(|_| failure)
        }
    }
}

async fn show(browsing: &Browsing, page: &Page, status: StatusCode, more: Value) -> Result<Response> {
    Ok(render(Some(browsing), status, page.name, merged((page.gather)(browsing).await?, more)))
}

fn merged(mut context: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut context, more) {
        fields.extend(more);
    }
    context
}

/// What every template can count on.
fn surroundings(browsing: &Browsing) -> Value {
    let cookie = |name| cookie(&browsing.headers, name);
    json!({
        "viewer": browsing.viewer,
        "csrf": browsing.csrf_token(),
        "origin": browsing.client.origin,
        "has_provider": browsing.has_provider,
        "theme": cookie(THEME).filter(|theme| ["light", "dark"].contains(theme)),
        "notice": cookie(NOTICE).and_then(|notice| decode(notice).ok()),
        "here": browsing.path,
        "query": browsing.query.firsts(),
        "repo": browsing.described,
        "ref": browsing.reference("ref"),
    })
}

fn render(browsing: Option<&Browsing>, status: StatusCode, template: &str, context: Value) -> Response {
    let nonce = hex::encode(rand::random::<[u8; 16]>());
    let least = json!({ "nonce": nonce, "page": template, "form": { "do": "" }, "query": {}, "root": ROOT });
    let context = merged(merged(least, browsing.map(surroundings).unwrap_or_default()), context);
    let html = match templates::render(template, &context) {
        Ok(html) => html,
        Err(error) => {
            tracing::error!("cannot render the page {template}: {error}");
            return (StatusCode::INTERNAL_SERVER_ERROR, "this page cannot be shown").into_response();
        }
    };
    // Stored objects have this origin too, so it is no reason to trust a script or a style.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    let mut response = (status, [(CONTENT_SECURITY_POLICY, policy)], axum::response::Html(html)).into_response();
    if let Some(browsing) = browsing.filter(|browsing| cookie(&browsing.headers, NOTICE).is_some()) {
        session::set_cookie(&mut response, &browsing.client.origin, NOTICE, "", 0);
    }
    response
}

fn guarded(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    for isolation in ["cross-origin-opener-policy", "cross-origin-resource-policy"] {
        headers.insert(isolation, HeaderValue::from_static("same-origin"));
    }
    response
}
