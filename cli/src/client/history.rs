//! `varve log`, `show` and `reflog`.

use futures::TryStreamExt;
use varve_model::lanes::Lanes;

use super::changes::Comparison;
use super::{Session, graph};
use crate::args::{Log, Reflog, Show};
use crate::exit::Exit;
use crate::output::{DIM, YELLOW, emit, fields, paint, passage, plain, short};
use crate::remote::{Pages, Place, Record, each};

pub fn subject(commit: &Record) -> &str {
    commit.text("message").lines().next().unwrap_or_default()
}

fn one_line(commit: &Record) -> String {
    let by = [commit.text("committer"), &commit.time("creation_date")].join(", ");
    let by = paint(DIM, format_args!("({})", by.trim_start_matches(", ")));
    format!("{} {} {by}\n", short(commit.text("id")), plain(subject(commit)))
}

fn in_full(commit: &Record) -> String {
    let parents = Vec::from_iter(commit.texts("parents").into_iter().map(|id| &id[..id.floor_char_boundary(12)]));
    let described = [
        ("Merge", plain(if parents.len() > 1 { parents.join(" ") } else { String::new() })),
        ("Author", plain(commit.text("committer"))),
        ("Date", plain(commit.time("creation_date"))),
    ];
    let metadata = commit.pairs("metadata").into_iter().map(|pair| ("Metadata", plain(pair)));
    let (id, described) = (paint(YELLOW, commit.text("id")), fields(described.into_iter().chain(metadata)));
    format!("commit {id}\n{described}\n\n{}", passage("    ", Default::default(), commit.text("message")))
}

impl Place {
    /// The commits that changed it, whether it is an object or a folder.
    pub fn log(&self, query: &[(&str, &str)], limit: Option<u32>) -> Pages<Record> {
        let folder = self.folder();
        let query = [query, &[("objects", &self.path), ("prefixes", &folder)]].concat();
        self.repository.list(&["refs", &self.reference, "commits"], &query, limit)
    }
}

pub async fn log(session: &Session, args: Log) -> anyhow::Result<()> {
    let place = args.address.locate(&session.server).await?;
    if args.graph && !place.path.is_empty() {
        return Err(Exit::Usage.error("the commits of one path make no graph", "leave out the path, or use --oneline"));
    }
    let query = [("first_parent", &*args.first_parent.to_string()), ("since", args.since.as_deref().unwrap_or(""))];
    let (mut lanes, mut gap) = (Lanes::default(), "");
    let mut text = |commit: &Record| {
        if args.graph {
            let mut parents = commit.texts("parents");
            parents.truncate(if args.first_parent { 1 } else { usize::MAX });
            let (start, bends) = graph::draw(&lanes.place(commit.text("id"), &parents));
            format!("{start}{}{}", one_line(commit), bends.map(|bends| bends + "\n").unwrap_or_default())
        } else if args.oneline {
            one_line(commit)
        } else {
            format!("{}{}", std::mem::replace(&mut gap, "\n"), in_full(commit))
        }
    };
    if session.stream(place.log(&query, args.limit.limit), |page| page.iter().map(&mut text).collect()).await? == 0 {
        session.remark("No commits match.");
    }
    Ok(())
}

pub async fn show(session: &Session, Show { address, detail }: Show) -> anyhow::Result<()> {
    let place = address.locate(&session.server).await?;
    let mut commit: Record = place.repository.get(&["commits", &place.reference], &[]).await?;
    let Some(parent) = commit.texts("parents").first().map(|&parent| parent.to_owned()) else {
        return show_first(session, &place, commit).await;
    };
    let (before, after) = (Place { reference: parent, ..place }, commit.text("id").to_owned());
    let comparison = Comparison { before, after, destination: None };
    if session.output.json {
        commit.set("changes", comparison.changes(&detail).try_collect::<Vec<_>>().await?);
        return session.done(commit.0, String::new());
    }
    emit(in_full(&commit) + "\n")?;
    comparison.print(session, &detail).await.map(drop)
}

/// It has nothing to be compared with. Only one that was migrated can hold objects.
async fn show_first(session: &Session, place: &Place, mut commit: Record) -> anyhow::Result<()> {
    let whole = Place { reference: commit.text("id").to_owned(), path: String::new(), ..place.clone() };
    let has_objects = each(whole.listing(&[], Some(1))).try_next().await?.is_some();
    commit.set("changes", (!has_objects).then_some([(); 0]));
    session.output.show(&commit, |commit| in_full(commit).trim_end().to_owned())?;
    if has_objects {
        session.remark(&format!("It has no parent. `varve ls -r {whole}` lists its objects."));
    }
    Ok(())
}

pub async fn reflog(session: &Session, Reflog { on, limit }: Reflog) -> anyhow::Result<()> {
    let route = ["branches", on.branch.reference()?, "reflog"];
    let pages = on.branch.repository(&session.server).list(&route, &[], limit.limit);
    let row = |it: &Record| {
        let then = plain(format_args!("{}@{}", it.text("branch"), it.text("time")));
        let [before, after] = ["previous_commit_id", "commit_id"].map(|field| short(it.text(field)));
        [then, plain(it.text("operation")), before, after, plain(it.text("user"))]
    };
    session.table(pages, (["REF", "OPERATION", "FROM", "TO", "BY"], "Nothing is recorded for that branch."), row).await
}
