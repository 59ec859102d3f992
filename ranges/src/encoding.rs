//! The numbers and text in a tree file. Numbers are LEB128, and bytes and maps start with their length.

use varve_model::Metadata;

/// The flags in the number that starts a piece of packed text. The rest of that number is the piece's length.
const MORE_PIECES: u64 = 1;
const HEXADECIMAL: u64 = 2;
const PIECE_FLAG_BITS: u32 = 2;
/// Fewer digits than this save less than the pieces that they would add.
const PACKED_DIGITS: usize = 8;

pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub fn put_map(out: &mut Vec<u8>, map: &Metadata) {
    put_number(out, map.len() as u64);
    map.iter().flat_map(|(key, value)| [key, value]).for_each(|text| put_bytes(out, text.as_bytes()));
}

/// Text in pieces, where a run of lower-case hexadecimal digits takes half its length. ETags and addresses are
/// mostly such runs, and they are most of what an entry does not share with its neighbours.
pub fn put_packed(out: &mut Vec<u8>, text: &str) {
    let (text, mut literal, mut at) = (text.as_bytes(), 0, 0);
    let start = |out: &mut Vec<u8>, length: usize, flags: u64, end: usize| {
        put_number(out, (length as u64) << PIECE_FLAG_BITS | flags | if end < text.len() { MORE_PIECES } else { 0 });
    };
    while at < text.len() {
        let digits = text[at..].iter().take_while(|&&byte| NIBBLES[usize::from(byte)] < 16).count();
        if digits < PACKED_DIGITS {
            at += digits + 1;
            continue;
        }
        let (from, to) = (at + digits % 2, at + digits);
        if literal < from {
            start(out, from - literal, 0, from);
            out.extend_from_slice(&text[literal..from]);
        }
        start(out, digits / 2, HEXADECIMAL, to);
        let pairs = text[from..to].as_chunks().0.iter();
        out.extend(pairs.map(|&[high, low]| NIBBLES[usize::from(high)] << 4 | NIBBLES[usize::from(low)]));
        (literal, at) = (to, to);
    }
    if literal < text.len() || text.is_empty() {
        start(out, text.len() - literal, 0, text.len());
        out.extend_from_slice(&text[literal..]);
    }
}

const DIGITS: &[u8; 16] = b"0123456789abcdef";
/// The value of each digit, and more than any for every other byte.
const NIBBLES: [u8; 256] = {
    let (mut nibbles, mut value) = ([u8::MAX; 256], 0);
    while value < DIGITS.len() {
        nibbles[DIGITS[value] as usize] = value as u8;
        value += 1;
    }
    nibbles
};

/// How many bytes the two have in common at their starts.
pub fn common_head(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks().0).take_while(|(a, b)| a == b).count();
    8 * words + a[8 * words..].iter().zip(&b[8 * words..]).take_while(|(a, b)| a == b).count()
}

/// The same at their ends.
pub fn common_tail(a: &[u8], b: &[u8]) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}

/// Each method returns `None` if the bytes are not what it expects.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        match *self.0 {
            [only @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                Some(only.into())
            }
            _ => prost::encoding::decode_varint(&mut self.0).ok(),
        }
    }

    #[inline]
    pub fn length(&mut self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    pub fn text(&mut self) -> Option<String> {
        str::from_utf8(self.bytes()?).ok().map(str::to_owned)
    }

    pub fn map(&mut self) -> Option<Metadata> {
        let mut map = Metadata::new();
        for _ in 0..self.number()? {
            map.insert(self.text()?, self.text()?);
        }
        Some(map)
    }

    pub fn packed(&mut self) -> Option<String> {
        let mut text = Vec::new();
        loop {
            let start = self.number()?;
            let (piece, more) = (self.take((start >> PIECE_FLAG_BITS).try_into().ok()?)?, start & MORE_PIECES != 0);
            // At most this much can follow, and room for it saves growing piece by piece.
            text.reserve(2 * piece.len() + if more && text.is_empty() { 2 * self.0.len().min(48) } else { 0 });
            if start & HEXADECIMAL == 0 {
                text.extend_from_slice(piece);
            } else {
                text.extend(piece.iter().flat_map(|byte| [byte >> 4, byte & 15].map(|half| DIGITS[usize::from(half)])));
            }
            if !more {
                return String::from_utf8(text).ok();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn packed(text: &str) -> Vec<u8> {
        let mut out = Vec::new();
        put_packed(&mut out, text);
        out
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn packed_text_is_read_back_and_ends_where_it_should(text in "([0-9a-f]{0,12}[-/Aé]{0,2}){0,5}") {
            let bytes = [packed(&text).as_slice(), b"next"].concat();
            let mut reader = Reader(&bytes);
            prop_assert_eq!((reader.packed(), reader.0), (Some(text), b"next".as_slice()));
        }
    }

    #[test]
    fn an_md5_takes_half_its_length() {
        assert_eq!(packed("9e107d9d372bb6826bd81d3542a419d6").len(), 17);
        assert_eq!(packed("x/0123456789a-2"), b"\x0dx/0\x17\x12\x34\x56\x78\x9a\x08-2");
    }
}
