use crate::KeyRange;

/// The most paths or ranges, and the most bytes in them unless there is only one.
const ITEMS: usize = 8;
const BYTES: usize = 2048;

/// Where a commit changed its tree, in little space. With it, the history of a path reads no trees for the commits
/// that have nothing to do with that path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outline {
    /// Exactly these.
    Paths(Vec<String>),
    /// Some of the paths in these, which are in order and apart.
    Ranges(Vec<KeyRange>),
}

impl Default for Outline {
    fn default() -> Self {
        Self::Paths(Vec::new())
    }
}

impl Outline {
    /// Whether the commit changed a path in the range, or `None` if only its trees can tell.
    pub fn touches(&self, wanted: &KeyRange) -> Option<bool> {
        match self {
            Self::Paths(paths) => Some(paths.iter().any(|path| wanted.contains(path))),
            Self::Ranges(ranges) => {
                ranges.iter().all(|range| range.end <= wanted.start || wanted.end <= range.start).then_some(false)
            }
        }
    }

    pub fn add_path(&mut self, path: String) {
        match self {
            Self::Paths(paths)
                if paths.len() < ITEMS && paths.iter().chain([&path]).map(String::len).sum::<usize>() <= BYTES =>
            {
                paths.push(path);
            }
            _ => self.add_span(path.as_bytes(), path.as_bytes()),
        }
    }

    /// Any key from `first` to `last` may have changed.
    pub fn add_span(&mut self, first: &[u8], last: &[u8]) {
        let ranges = match std::mem::take(self) {
            Self::Paths(paths) => paths.iter().map(|path| KeyRange::only(path)).collect(),
            Self::Ranges(ranges) => ranges,
        };
        let span = KeyRange { start: first.to_vec(), end: [last, &[0]].concat() };
        let mut ranges = KeyRange::union(ranges.into_iter().chain([span]));
        let bytes = |ranges: &[KeyRange]| ranges.iter().map(|range| range.start.len() + range.end.len()).sum::<usize>();
        while ranges.len() > ITEMS || (ranges.len() > 1 && bytes(&ranges) > BYTES) {
            // The narrowest gap is the one whose two sides have most in common.
            let shared =
                |&at: &usize| ranges[at - 1].end.iter().zip(&ranges[at].start).take_while(|(a, b)| a == b).count();
            let at = (1..ranges.len()).max_by_key(shared).expect("there are two ranges or more");
            ranges[at - 1].end = ranges.remove(at).end;
        }
        *self = Self::Ranges(ranges);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(paths: impl IntoIterator<Item = String>) -> Outline {
        let mut outline = Outline::default();
        paths.into_iter().for_each(|path| outline.add_path(path));
        outline
    }

    #[test]
    fn a_few_paths_are_kept_exactly() {
        let outline = of(["a", "a\0", "b/c"].map(Into::into));
        let touches = |paths| outline.touches(&paths);
        assert_eq!([KeyRange::only("a\0"), KeyRange::prefix("b/")].map(touches), [Some(true); 2]);
        assert_eq!([KeyRange::only("b"), KeyRange::prefix("b/c/")].map(touches), [Some(false); 2]);
    }

    #[test]
    fn many_paths_keep_the_wide_gaps_between_them() {
        let outline =
            of(["a", "m", "z"].iter().flat_map(|table| (100..200).map(move |part| format!("{table}/{part}"))));
        assert!(matches!(&outline, Outline::Ranges(ranges) if ranges.len() == ITEMS));
        assert_eq!(outline.touches(&KeyRange::only("m/150")), None);
        assert_eq!(outline.touches(&KeyRange::prefix("n/")), Some(false));
    }

    #[test]
    fn long_paths_leave_it_small() {
        let outline = of((0..8).map(|number| number.to_string().repeat(1000)));
        assert!(matches!(outline, Outline::Ranges(ranges) if ranges.len() == 1));
    }
}
