//! Saving a file that a gateway makes as it sends it, and `varve inventory`, which does only that.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use reqwest::RequestBuilder;
use serde::Serialize;

use crate::args::{self, Output, OutputFile};
use crate::output;
use crate::remote::{self, Server};
use crate::terminal::Progress;

#[derive(Serialize)]
struct Saved<'a> {
    file: &'a Path,
    size_bytes: u64,
}

async fn receive(request: RequestBuilder, mut out: impl Write) -> anyhow::Result<u64> {
    let (mut response, mut bytes, progress) = (remote::send(request).await?, 0, Progress::default());
    while let Some(chunk) = response.chunk().await? {
        out.write_all(&chunk)?;
        bytes += chunk.len() as u64;
        if io::stderr().is_terminal() {
            progress.show("Received", || output::size(bytes));
        }
    }
    Ok(out.flush().map(|()| bytes)?)
}

impl OutputFile {
    /// The file appears only when it is whole.
    pub async fn save(
        &self,
        server: &Server,
        request: impl Fn() -> RequestBuilder,
        name: &str,
        output: &Output,
    ) -> anyhow::Result<()> {
        let path = self.path.as_deref().unwrap_or(Path::new(name));
        if path == "-" {
            ensure!(!io::stdout().is_terminal(), "a Parquet file is not text: send it to a file or a pipe");
            return receive(request(), io::stdout()).await.map(drop);
        }
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let attempt = || async {
            let mut new = tempfile::Builder::new();
            let unfinished =
                new.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666)).tempfile_in(directory)?;
            let bytes = receive(request(), unfinished.as_file()).await?;
            Ok(unfinished.persist(path).map(|_| bytes).map_err(|failed| failed.error)?)
        };
        // A pipe or a device must not be replaced by a file, and can take back nothing for a second try.
        let bytes = match path.metadata().is_ok_and(|found| !found.is_file()) {
            true => async { receive(request(), File::options().write(true).open(path)?).await }.await,
            false => server.patiently(attempt).await,
        };
        let bytes = match bytes {
            Err(error) if remote::status_of(&error).is_some() => return Err(error),
            other => other.with_context(|| format!("cannot write {path:?}"))?,
        };
        output.show(&Saved { file: path, size_bytes: bytes }, |_| {
            format!("Wrote {} ({})", path.display(), output::size(bytes))
        })
    }
}

pub async fn inventory(args::Inventory { address, file, client, output }: args::Inventory) -> anyhow::Result<()> {
    let server = Server::gateway(&client).await?;
    let (repository, commit, prefix) = address.resolve(&server).await?;
    let request = || repository.download(&["refs", &commit.id, "inventory"], &[("prefix", &prefix)]);
    let id: varve_model::CommitId = commit.id.parse()?;
    file.save(&server, request, &format!("{}-{}.parquet", repository.name, &id.to_string()[..12]), &output).await
}
