use std::io::{self, Read};
use std::path::Path;

/// The start of a file that the command line names, or of standard input for `-`.
pub fn read(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(most_bytes).read_to_end(&mut bytes).map(|_| bytes)
}
