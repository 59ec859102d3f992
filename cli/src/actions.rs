//! `varve actions validate`.

use std::io::{self, Read};
use std::path::Path;

use anyhow::ensure;
use varve_actions::{FILE_BYTES, Remark};

use crate::args::ActionsCommand;
use crate::output;

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(FILE_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn run(ActionsCommand::Validate { files }: ActionsCommand) -> anyhow::Result<()> {
    let mut invalid = 0;
    for path in &files {
        // In the form that editors and CI services link to.
        let show = |kind: &str, Remark { line, text }: Remark| {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            output::print(&format!("{}{line}: {kind}: {text}", path.display()));
        };
        let bytes = read(path).map_err(|error| Remark { line: None, text: format!("cannot read it: {error}") });
        match bytes.and_then(|bytes| varve_actions::validate(&bytes)) {
            Ok(warnings) => {
                warnings.into_iter().for_each(|warning| show("warning", warning));
                output::print(&format!("{}: valid", path.display()));
            }
            Err(fault) => {
                show("error", fault);
                invalid += 1;
            }
        }
    }
    ensure!(invalid == 0, "invalid action files: {invalid} of {}", files.len());
    Ok(())
}
