//! A differ that is a program of the operator's. It is started for one request, and killed after it, so that whatever goes
//! wrong in it goes wrong only there. `differ.proto` is the contract.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::str::FromStr;
use std::time::Duration;

use futures::TryStreamExt;
use rustix::fs::Access;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use varve_engine::Listed;
use varve_model::Invalid;

use super::folder::{File, Folder};
use super::{Comparing, DELTA, ICEBERG};
use crate::differ::differ_client::DifferClient;
use crate::differ::{self as pb, FromDiffer, TableDiff, ToDiffer, from_differ, listing, table_diff, to_differ};
use crate::limits::DIFF_BYTES;
use crate::{Error, Result};

const SOCKET_VARIABLE: &str = "VARVE_DIFFER_SOCKET";
/// It gets no other variable of the gateway's, since those hold keys.
const INHERITED: [&str; 3] = ["PATH", "LANG", "LD_LIBRARY_PATH"];
const CONTENT_BYTES: u64 = 1 << 20;
const CONNECT_EVERY: Duration = Duration::from_millis(5);
/// How much of the end of its standard error is logged when it fails.
const LAST_WORDS_BYTES: usize = 2048;
/// How long a differ whose call has broken is given to exit, so that its status can be told.
const DYING: Duration = Duration::from_millis(200);

/// `TYPE=PROGRAM`
#[derive(Debug, Clone)]
pub struct Plugin {
    r#type: String,
    program: PathBuf,
}

impl FromStr for Plugin {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let refuse = |rule: &str| Invalid::value("differ", text, rule);
        let (r#type, program) = text.trim().split_once('=').ok_or_else(|| refuse("it must be TYPE=PROGRAM"))?;
        let is_name = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte);
        if r#type.is_empty() || !r#type.bytes().all(is_name) || [DELTA, ICEBERG].contains(&r#type) {
            return Err(refuse(
                "its type must have lower-case letters, digits, '-' and '_', and not be delta or iceberg",
            ));
        }
        let can_run = |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
        let program = std::path::absolute(program).ok().filter(can_run);
        Ok(Self {
            r#type: r#type.to_owned(),
            program: program.ok_or_else(|| refuse("its program must be an executable file"))?,
        })
    }
}

/// The program, and whatever it has started, is killed when this is dropped.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.map(|leader| kill_process_group(leader, Signal::KILL));
    }
}

/// Why a call gave no diff.
enum Stop {
    Refused(Error),
    Broken(String),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Status> for Stop {
    fn from(status: Status) -> Self {
        let message = status.message()[..status.message().floor_char_boundary(LAST_WORDS_BYTES)].to_owned();
        match status.code() {
            Code::NotFound => Error::NotATable(message).into(),
            Code::InvalidArgument => Error::from(Invalid(message)).into(),
            Code::DataLoss => Error::Unreadable(message).into(),
            code => Self::Broken(format!("its call ended with {code:?}: {message:?}")),
        }
    }
}

impl Plugin {
    pub fn r#type(&self) -> &str {
        &self.r#type
    }

    pub(super) async fn diff(&self, folders: [Folder<'_>; 2], comparing: &Comparing) -> Result<TableDiff> {
        // So that a ref that is missing is never told as a table that is.
        futures::try_join!(folders[0].find("-"), folders[1].find("-"))?;
        let mut last_words = Vec::new();
        let cause = match self.run(&folders, comparing, &mut last_words).await {
            Ok(diff) => return Ok(diff),
            Err(Stop::Refused(error)) => return Err(error),
            Err(Stop::Broken(cause)) => cause,
        };
        let stderr = String::from_utf8_lossy(&last_words);
        tracing::warn!(differ = self.r#type, ?stderr, "a differ has failed: {cause}");
        Err(Error::DifferFailed(self.r#type.clone(), cause))
    }

    async fn run(
        &self,
        folders: &[Folder<'_>; 2],
        comparing: &Comparing,
        last_words: &mut Vec<u8>,
    ) -> Outcome<TableDiff> {
        let cannot_start = |error| Stop::Broken(format!("it cannot be started: {error}"));
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let home =
            tempfile::Builder::new().prefix("varve-differ-").permissions(private).tempdir().map_err(cannot_start)?;
        let (socket, mut command) = (home.path().join("socket"), Command::new(&self.program));
        command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env(SOCKET_VARIABLE, &socket).env("TMPDIR", home.path()).current_dir(home.path());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn().map_err(cannot_start)?;
        let _group = Group(child.id().and_then(|id| Pid::from_raw(id as i32)));
        // Waiting for the child would close its input.
        let (_input, errors) = (child.stdin.take(), child.stderr.take());
        let ended = |status: io::Result<ExitStatus>| {
            let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            Stop::Broken(format!("it ended before it had answered, with {status}"))
        };
        let call = async {
            let channel = tokio::select! {
                channel = connect(&socket) => channel?,
                status = child.wait() => return Err(ended(status)),
            };
            match self.call(channel, folders, comparing).await {
                Err(broken @ Stop::Broken(_)) => {
                    Err(tokio::time::timeout(DYING, child.wait()).await.map_or(broken, ended))
                }
                other => other,
            }
        };
        tokio::select! {
            biased;
            never = keep_end(errors, last_words) => never,
            outcome = call => outcome,
        }
    }

    async fn call(&self, channel: Channel, folders: &[Folder<'_>; 2], comparing: &Comparing) -> Outcome<TableDiff> {
        let (answers, outgoing) = mpsc::channel(1);
        // If it has stopped listening, the call's status says why.
        let send = async |kind| _ = answers.send(ToDiffer { kind: Some(kind) }).await;
        send(to_differ::Kind::Start(pb::Start {
            r#type: self.r#type.clone(),
            table_path: folders[0].table_path().to_owned(),
            after: comparing.after.clone(),
            amount: comparing.amount as u32,
        }))
        .await;
        let mut client = DifferClient::new(channel).max_decoding_message_size(DIFF_BYTES);
        let mut asked = client.diff(ReceiverStream::new(outgoing)).await?.into_inner();
        let folder = |side| match side {
            pb::Side::Left => Ok(&folders[0]),
            pb::Side::Right => Ok(&folders[1]),
            pb::Side::Unspecified => Err(Stop::Broken("it has named no side".into())),
        };
        while let Some(FromDiffer { kind: Some(kind) }) = asked.message().await? {
            match kind {
                from_differ::Kind::List(it) => send(list(folder(it.side())?, it).await?).await,
                from_differ::Kind::Read(it) => send(read(folder(it.side())?, it).await?).await,
                from_differ::Kind::Diff(diff) => return checked(diff, comparing.amount),
            }
        }
        Err(Stop::Broken("it has given no diff".into()))
    }
}

type Outcome<T> = std::result::Result<T, Stop>;

/// Waits for as long as the request may.
async fn connect(socket: &Path) -> Outcome<Channel> {
    let endpoint = Endpoint::from_shared(format!("unix://{}", socket.display()));
    let endpoint = endpoint.map_err(|error| Stop::Broken(format!("its socket cannot be named: {error}")))?;
    loop {
        match endpoint.connect().await {
            Ok(channel) => return Ok(channel),
            Err(_) => tokio::time::sleep(CONNECT_EVERY).await,
        }
    }
}

async fn keep_end<T>(errors: Option<ChildStderr>, end: &mut Vec<u8>) -> T {
    if let Some(mut errors) = errors {
        end.reserve(16 * LAST_WORDS_BYTES);
        while errors.read_buf(end).await.is_ok_and(|bytes| bytes > 0) {
            end.drain(..end.len().saturating_sub(LAST_WORDS_BYTES));
        }
    }
    std::future::pending().await
}

async fn list(folder: &Folder<'_>, pb::List { prefix, after, delimiter, .. }: pb::List) -> Result<to_differ::Kind> {
    let page = folder.list(&prefix, &after, &delimiter).await?;
    let file = |listed| match listed {
        Listed::CommonPrefix(path) => listing::File { path, is_folder: true, ..Default::default() },
        Listed::Key(path, varve_model::Entry { size, etag, modified_ms, .. }) => {
            listing::File { path, is_folder: false, size, checksum: etag, modified_ms }
        }
    };
    Ok(to_differ::Kind::Listing(pb::Listing { files: page.items.into_iter().map(file).collect(), more: page.more }))
}

async fn read(folder: &Folder<'_>, pb::Read { path, offset, length, .. }: pb::Read) -> Result<to_differ::Kind> {
    let Some(entry) = folder.find(&path).await? else { return Ok(to_differ::Kind::Content(pb::Content::default())) };
    let (file, length) = (File::new(path, entry), if length == 0 { CONTENT_BYTES } else { length.min(CONTENT_BYTES) });
    let chunks: Vec<_> =
        folder.read(&file, offset..offset.saturating_add(length).min(file.size)).await?.try_collect().await?;
    Ok(to_differ::Kind::Content(pb::Content {
        found: true,
        data: chunks.concat(),
        size: file.size,
        checksum: file.etag,
    }))
}

fn checked(diff: TableDiff, amount: usize) -> Outcome<TableDiff> {
    let faults = [
        (diff.r#type() == table_diff::Type::Unspecified, "has no type"),
        (diff.entries.len() > amount, "has more entries than were asked for"),
        (diff.more && diff.entries.is_empty(), "has no entry for the next page to follow"),
        (diff.entries.iter().any(|entry| entry.id.is_empty()), "has an entry with no id"),
        (
            diff.schema_changes.iter().any(|it| it.kind() == pb::schema_change::Kind::Unspecified),
            "has a change of no kind",
        ),
    ];
    match faults.into_iter().find(|(is_so, _)| *is_so) {
        Some((_, fault)) => Err(Stop::Broken(format!("its diff {fault}"))),
        None => Ok(diff),
    }
}
