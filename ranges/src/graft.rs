use varve_model::{KeyRange, TreeId};

use crate::builder::Builder;
use crate::{Result, Trees};

impl Trees {
    /// Returns `stock` with what it holds in the ranges replaced by what `scion` holds there. Only the files at
    /// the ends of each range are read and written.
    pub async fn graft(&self, stock: TreeId, scion: TreeId, ranges: &[KeyRange]) -> Result<TreeId> {
        let ranges = KeyRange::union(ranges.iter().cloned());
        if stock == scion || ranges == [KeyRange::all()] {
            return Ok(scion);
        }
        let (mut builder, mut rest) = (Builder::new(self), KeyRange::all());
        for range in ranges {
            builder.copy(stock, KeyRange { start: rest.start, end: range.start.clone() }).await?;
            rest.start = range.end.clone();
            builder.copy(scion, range).await?;
        }
        builder.copy(stock, rest).await?;
        builder.finish().await
    }
}
