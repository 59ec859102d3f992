//! Writing and copying one object.

use varve_blockstore::Error::{NotFound, Unavailable};
use varve_model::{Attributes, Entry, Named, now_ms};

use crate::landing::ATTEMPTS;
use crate::staging::Staging;
use crate::{Content, Engine, Error, Object, Precondition, Repository, Result, Target};

impl Engine {
    /// Stores a file that nothing names yet. Returns its address, size and MD5.
    pub(crate) async fn store_new(&self, repository: &Repository, content: Content) -> Result<(String, u64, [u8; 16])> {
        let (address, length) = (repository.namespace.new_address(), content.length);
        let (body, measured) = content.measure()?;
        match repository.namespace.upload(&address, body, length).await {
            // In a directory, a sweep can take the file while it is being written.
            Err(error @ (Unavailable(_) | NotFound(_))) if self.blockstore.kind() == "local" => {
                let floor_ms = self.repository_record(repository.name()).await.map_or(0, |it| it.upload_floor_ms);
                let is_swept = Named::parse(&address).is_some_and(|named| named.time_ms < floor_ms);
                return Err(if is_swept { Error::Overtaken } else { error.into() });
            }
            other => other?,
        }
        measured.get().await.map(|(size, md5)| (address, size, md5))
    }

    /// Stores the bytes durably, and then stages them.
    pub async fn put(
        &self,
        target: &Target,
        content: Content,
        attributes: Attributes,
        precondition: &Precondition,
    ) -> Result<Object> {
        attributes.check()?;
        target.check(precondition).await?;
        let (namespace, checksum) = (&target.repository.namespace, content.checksum.clone());
        let (address, size, md5) = self.store_new(&target.repository, content).await?;
        let (etag, checksum) = (hex::encode(md5), checksum.get().cloned());
        let entry = Entry { address, size, etag, modified_ms: now_ms(), attributes, checksum, ..Entry::default() };
        if let Err(error) = self.stage(target, Staging::of(Some(&entry), precondition)).await {
            // After a refusal nothing can point at the file. If this fails, it is only garbage.
            if !error.outcome_is_unknown() {
                let _ = namespace.delete(&entry.address).await;
            }
            return Err(error);
        }
        Ok(Object::new(target.repository.clone(), entry))
    }

    /// Stages the same address, and moves no bytes, so the source must be in the same repository. After an error, see
    /// [`Self::find_again`].
    pub async fn copy(
        &self,
        source: &Object,
        target: &Target,
        attributes: Attributes,
        precondition: &Precondition,
    ) -> Result<Object> {
        attributes.check()?;
        let entry = Entry { modified_ms: now_ms(), attributes, ..source.entry.clone() };
        let provenance = Some(&source.provenance_in(&target.repository)?);
        self.stage(target, Staging { provenance, ..Staging::of(Some(&entry), precondition) }).await?;
        Ok(Object::new(target.repository.clone(), entry))
    }

    /// With the source's own attributes. If garbage collection overtakes it, it looks the source up again.
    pub async fn copy_whole(&self, mut source: Object, target: &Target, precondition: &Precondition) -> Result<Object> {
        loop {
            match self.copy(&source, target, source.entry.attributes.clone(), precondition).await {
                Ok(copy) => return Ok(copy),
                Err(error) => source = self.find_again(&source, error).await?,
            }
        }
    }

    /// Changes an object's attributes. It never brings back bytes that another write has replaced meanwhile.
    pub async fn update_attributes(
        &self,
        mut target: Target,
        change: impl Fn(&Entry) -> Result<Attributes> + Send + Sync,
    ) -> Result<Object> {
        for _ in 0..ATTEMPTS {
            let entry = target.current().await?.ok_or_else(|| Error::ObjectNotFound(target.path.to_string()))?;
            let (attributes, unchanged) = (change(&entry)?, Precondition::Entry(entry.clone()));
            let source = Object::at(&target, entry);
            match self.copy(&source, &target, attributes, &unchanged).await {
                Err(Error::PreconditionFailed { .. } | Error::EarlierEpoch) => {}
                other => return other,
            }
            target = self.look_again(&target).await?;
        }
        Err(Error::Stale)
    }
}
