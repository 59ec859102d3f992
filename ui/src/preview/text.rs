//! The start of a file, as text.

use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use serde_json::{Value, json};

use super::START_BYTES;

pub const LINES: usize = 2000;
const LINE_BYTES: usize = 4000;
const GZIP_MARK: &[u8] = &[0x1f, 0x8b];

pub struct Text {
    pub content: String,
    pub encoding: &'static str,
    pub is_whole: bool,
}

pub fn shortened(text: &str, most_bytes: usize) -> String {
    if text.len() > most_bytes {
        format!("{}…", &text[..text.floor_char_boundary(most_bytes)])
    } else {
        text.to_owned()
    }
}

impl Text {
    /// `None` if it is not text.
    pub fn decode(stored: &[u8], mut is_whole: bool) -> Option<Self> {
        let mut unpacked = Vec::new();
        let mut bytes = stored;
        if bytes.starts_with(GZIP_MARK) {
            // A start alone ends in an error, after all that it holds has been read.
            let ended = flate2::read::MultiGzDecoder::new(bytes).take(START_BYTES).read_to_end(&mut unpacked);
            is_whole &= ended.is_ok_and(|bytes| (bytes as u64) < START_BYTES);
            bytes = Some(&unpacked[..]).filter(|unpacked| is_whole || !unpacked.is_empty())?;
        }
        let guess = || {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(bytes, is_whole);
            detector.guess(None, Utf8Detection::Allow)
        };
        let (content, encoding, _) = Encoding::for_bom(bytes).map_or_else(guess, |(marked, _)| marked).decode(bytes);
        // A line that was cut off could be taken for a whole one.
        let end = content.rfind(['\n', '\r']).filter(|_| !is_whole).map_or(content.len(), |at| at + 1);
        (!content.contains('\0')).then(|| Self {
            content: content[..end].to_owned(),
            encoding: encoding.name(),
            is_whole,
        })
    }

    pub fn preview(&self) -> Value {
        let breaks = if self.content.contains('\n') { '\n' } else { '\r' };
        let mut lines = self.content.split_terminator(breaks).map(|line| line.trim_end_matches('\r'));
        let shown = Vec::from_iter(lines.by_ref().take(LINES).map(|line| json!([["", shortened(line, LINE_BYTES)]])));
        json!({ "kind": "lines", "lines": shown, "is_cut": !self.is_whole || lines.next().is_some() })
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn decoded(bytes: &[u8], is_whole: bool) -> Option<(String, bool)> {
        Text::decode(bytes, is_whole).map(|text| (text.content, text.is_whole))
    }

    #[test]
    fn it_reads_what_programs_save() {
        let text = "Größe;Straße\nMüller;Köln über Düsseldorf\n";
        let utf_16: Vec<_> = format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let marked = format!("\u{FEFF}{text}");
        for bytes in [text.as_bytes(), marked.as_bytes(), &utf_16, &encoding_rs::WINDOWS_1252.encode(text).0] {
            assert_eq!(decoded(bytes, true), Some((text.to_owned(), true)));
        }
        assert_eq!(decoded(&"湖\n湖湖".as_bytes()[..8], false), Some(("湖\n".to_owned(), false)));
        assert_eq!(decoded(b"\x89PNG\r\n\x1a\n\0\0", true), None);
    }

    #[test]
    fn it_unpacks_only_so_much() {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        packer.write_all("1,2\n".repeat(1 << 20).as_bytes()).unwrap();
        let (content, is_whole) = decoded(&packer.finish().unwrap(), true).unwrap();
        assert_eq!((content.len() as u64, is_whole), (START_BYTES, false));
        assert_eq!(decoded(b"\x1f\x8bnot gzip", true), None);
    }
}
