use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Error;

/// Room for every public authority, several times over.
const FILE_BYTES: u64 = 4 << 20;

#[derive(PartialEq, Eq)]
pub struct File {
    pub path: PathBuf,
    content: Vec<u8>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut content = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(FILE_BYTES).read_to_end(&mut content));
        read.map_err(|error| Error(format!("cannot read {path:?}: {error}")))?;
        Ok(Self { path: path.to_owned(), content })
    }

    /// Editors on Windows put a byte order mark before the first line.
    fn text(&self) -> &[u8] {
        self.content.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&self.content)
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let found = CertificateDer::pem_slice_iter(self.text()).collect::<Result<Vec<_>, _>>().ok();
        found
            .filter(|found| !found.is_empty())
            .ok_or_else(|| Error(format!("{:?} is not certificates in PEM", self.path)))
    }

    /// The parser's own error could quote a line of the key.
    pub fn key(&self) -> Result<PrivateKeyDer<'static>, Error> {
        let refuse = |_| Error(format!("{:?} holds no unencrypted private key in PEM", self.path));
        PrivateKeyDer::from_pem_slice(self.text()).map_err(refuse)
    }

    pub fn roots(&self) -> Result<Arc<RootCertStore>, Error> {
        let mut roots = RootCertStore::empty();
        for certificate in self.certificates()? {
            roots.add(certificate).map_err(|error| Error(format!("cannot trust {:?}: {error}", self.path)))?;
        }
        Ok(Arc::new(roots))
    }
}
