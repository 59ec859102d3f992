use std::collections::VecDeque;

use futures::TryStreamExt;

use super::{Object, PAGE_ITEMS, Place};

/// Finds a folder's objects, by paths that come in order. It lists only the stretches where some are asked for.
pub struct Lookup<'a> {
    folder: &'a Place,
    page: VecDeque<Object>,
    is_at_end: bool,
}

impl<'a> Lookup<'a> {
    pub fn new(folder: &'a Place) -> Self {
        Self { folder, page: VecDeque::new(), is_at_end: false }
    }

    pub async fn find(&mut self, path: &str) -> anyhow::Result<Option<Object>> {
        let Place { repository, reference, path: folder } = self.folder;
        // What comes after this starts at the path, or just before it.
        let mut after = path[..path.floor_char_boundary(path.len().saturating_sub(1))].to_owned();
        loop {
            while let Some(passed) = self.page.pop_front_if(|object| object.path.as_str() < path) {
                after = after.max(passed.path);
            }
            if !self.page.is_empty() || self.is_at_end {
                return Ok(self.page.pop_front_if(|object| object.path == path));
            }
            self.page = repository.object_pages(reference, folder, &after).try_next().await?.unwrap_or_default().into();
            self.is_at_end = self.page.len() < PAGE_ITEMS;
        }
    }
}
