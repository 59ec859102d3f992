//! Everything in a repository's state that holds objects. A record that comes to hold any must be added here.

use std::io;

use varve_model::CommitId;
use varve_proto::roots::Tree;
use varve_proto::{Branch, Change, Commit, Draft, ReadRoots, Roots, RunOrder, Upload};

use crate::keys::{self, Keys};
use crate::records::{Budget, Records, View, decode};

#[derive(Clone, Copy)]
enum Holder {
    Draft,
    Branch,
    Commit,
    Candidate,
    RunOrder,
    Staged,
    Upload,
}

fn tables(repository: u64) -> [(Keys, Holder); 7] {
    let mut tables = [
        (keys::drafts(repository), Holder::Draft),
        (keys::branches(repository), Holder::Branch),
        (keys::commits(repository), Holder::Commit),
        (keys::all_candidates(repository), Holder::Candidate),
        (keys::run_orders(repository), Holder::RunOrder),
        (keys::all_staged(repository), Holder::Staged),
        (keys::uploads(repository), Holder::Upload),
    ];
    tables.sort_by_key(|(table, _)| table.key(""));
    tables
}

pub fn read(view: &View<'_>, query: &ReadRoots) -> io::Result<Roots> {
    let (mut roots, mut budget) = (Roots::default(), Budget::new(query.limit));
    for (table, holder) in tables(query.repository) {
        let all = table.all();
        for record in view.scan(all.start.max(query.from.clone())..all.end) {
            let (key, value) = record?;
            if !budget.admit(value.len()) {
                return Ok(Roots { resume: Some(key.into()), ..roots });
            }
            add(view, query.repository, holder, &value, &mut roots)?;
        }
    }
    Ok(roots)
}

fn add(view: &View<'_>, repository: u64, holder: Holder, record: &[u8], roots: &mut Roots) -> io::Result<()> {
    let (Roots { trees, addresses, .. }, tree) = (roots, |id| Tree { id, commit: Vec::new() });
    match holder {
        Holder::Draft => trees.push(tree(decode::<Draft>(record)?.tree)),
        Holder::Branch => {
            let Branch { base, head_tree, .. } = decode(record)?;
            trees.extend([base, head_tree].map(tree));
        }
        Holder::Commit => {
            let Commit { id, tree, expired, .. } = decode(record)?;
            trees.extend((!expired).then_some(Tree { id: tree, commit: id }));
        }
        Holder::Candidate => trees.push(tree(decode::<Commit>(record)?.tree)),
        // Its hooks read their scripts, and most of them the commit that they are about.
        Holder::RunOrder => {
            let RunOrder { commit_id, files, .. } = decode(record)?;
            let refs = files.iter().map(|file| &file.r#ref).chain([&commit_id]);
            let mut commits = Vec::from_iter(refs.filter_map(|text| text.parse::<CommitId>().ok()));
            commits.dedup();
            for id in commits {
                trees.extend(view.readable_commit(repository, &id.0)?.map(|commit| tree(commit.tree)));
            }
            addresses.extend(files.into_iter().map(|file| file.address));
        }
        Holder::Staged => addresses.extend(decode::<Change>(record)?.entry.map(|entry| entry.address)),
        Holder::Upload => addresses.push(decode::<Upload>(record)?.address),
    }
    Ok(())
}
