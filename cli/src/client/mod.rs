//! The client's commands, one file for each family. Each prints text for a person or, with `--json`, what the API said.

mod actions;
mod audit;
mod blame;
mod changes;
mod commits;
mod graph;
mod history;
mod identities;
mod import;
mod login;
mod objects;
mod patch;
mod policies;
mod pulls;
mod refs;
mod removal;
mod repos;
mod table_diff;
mod usage;

use futures::{Stream, TryStreamExt};

pub use self::removal::delete_paths;
use crate::args::{self, ActionsCommand, Call, Calling, ClientCommand, Family, Output};
use crate::output::{Cell, Columns, emit, remark};
use crate::remote::{Record, Repository, Server};
use crate::transfer;

pub struct Session {
    pub server: Server,
    pub output: Output,
}

pub async fn run(command: ClientCommand) -> anyhow::Result<()> {
    use ClientCommand as C;
    match command {
        C::Login(calling) => login::log_in(calling).await,
        C::Logout(calling) => login::log_out(calling),
        C::Whoami(calling) => login::who_am_i(&Session::open(calling).await?).await,
        C::Repo(family) => in_family(family, repos::run).await,
        C::Branch(family) => in_family(family, refs::branch).await,
        C::Tag(family) => in_family(family, refs::tag).await,
        C::Ls(it) => call(it, objects::ls).await,
        C::Cat(it) => call(it, objects::cat).await,
        C::Stat(it) => call(it, objects::stat).await,
        C::Du(it) => call(it, usage::du).await,
        C::Cp(it) => call(it, transfer::cp).await,
        C::Sync(it) => call(it, transfer::sync).await,
        C::Mv(it) => call(it, transfer::mv).await,
        C::Rm(it) => call(it, removal::rm).await,
        C::Import(it) => call(it, import::run).await,
        C::Status(it) => call(it, changes::status).await,
        C::Diff(it) => call(it, changes::diff).await,
        C::Commit(it) => call(it, commits::commit).await,
        C::Log(it) => call(it, history::log).await,
        C::Show(it) => call(it, history::show).await,
        C::Blame(it) => call(it, blame::run).await,
        C::Merge(it) => call(it, commits::merge).await,
        C::Revert(it) => call(it, commits::revert).await,
        C::Rollback(it) => call(it, commits::roll_back).await,
        C::CherryPick(it) => call(it, commits::cherry_pick).await,
        C::Reset(it) => call(it, removal::reset).await,
        C::Reflog(it) => call(it, history::reflog).await,
        C::Pr(family) => in_family(family, pulls::run).await,
        C::Actions(Family { command: ActionsCommand::Validate { files }, calling }) => {
            actions::validate(&files, calling.output)
        }
        C::Actions(Family { command: ActionsCommand::Runs(command), calling }) => {
            in_family(Family { command, calling }, actions::run).await
        }
        C::User(family) => in_family(family, identities::user).await,
        C::Group(family) => in_family(family, identities::group).await,
        C::Key(family) => in_family(family, identities::key).await,
        C::Policy(family) => in_family(family, policies::run).await,
        C::Audit(it) => call(it, audit::run).await,
    }
}

async fn call<T: clap::Args>(
    Call { args, calling }: Call<T>,
    run: impl AsyncFnOnce(&Session, T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    Box::pin(run(&Session::open(calling).await?, args)).await
}

async fn in_family<T: clap::Subcommand>(
    Family { command, calling }: Family<T>,
    run: impl AsyncFnOnce(&Session, T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    Box::pin(run(&Session::open(calling).await?, command)).await
}

impl Session {
    async fn open(Calling { output, client }: Calling) -> anyhow::Result<Self> {
        Ok(Self { server: Server::gateway(&client).await?, output })
    }

    fn repository(&self, repo: &args::Repo) -> Repository {
        Repository::new(&self.server, repo.repository.as_str())
    }

    /// Says what a change has done.
    fn done(&self, record: serde_json::Value, text: String) -> anyhow::Result<()> {
        self.output.show(&record, |_| text)
    }

    /// Prints each page as it arrives, and returns the number of records. JSON is one array.
    async fn stream(
        &self,
        pages: impl Stream<Item = anyhow::Result<Vec<Record>>>,
        mut as_text: impl FnMut(&[Record]) -> String,
    ) -> anyhow::Result<u64> {
        let (mut pages, mut count) = (std::pin::pin!(pages), 0);
        while let Some(page) = pages.try_next().await? {
            if self.output.json {
                let line =
                    |(record, at): (&Record, u64)| format!("{}\n  {}", if at == 0 { '[' } else { ',' }, record.0);
                emit(page.iter().zip(count..).map(line).collect::<String>())?;
            } else if !page.is_empty() {
                emit(as_text(&page))?;
            }
            count += page.len() as u64;
        }
        if self.output.json {
            emit(if count == 0 { "[]\n" } else { "\n]\n" })?;
        }
        Ok(count)
    }

    /// `if_none` is what a person is told instead of an empty table.
    async fn table<const COUNT: usize>(
        &self,
        pages: impl Stream<Item = anyhow::Result<Vec<Record>>>,
        (heads, if_none): ([&str; COUNT], &str),
        row: impl Fn(&Record) -> [Cell; COUNT],
    ) -> anyhow::Result<()> {
        let mut columns = Columns::new(heads);
        if self.stream(pages, |page| columns.lines(page.iter().map(&row).collect())).await? == 0 {
            self.remark(if_none);
        }
        Ok(())
    }

    fn remark(&self, text: &str) {
        if !self.output.json {
            remark(text);
        }
    }
}
