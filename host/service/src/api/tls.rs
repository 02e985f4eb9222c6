//! The operator's certificate. It is read again when its files change, so renewing it needs no restart.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use loadcell_plugin::Log;
use loadcell_plumbing::http::crypto_provider;

pub struct Tls {
    files: Files,
    modified_at: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
}

struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

impl Tls {
    pub fn read(certificate: PathBuf, key: PathBuf) -> Result<Self> {
        let files = Files { certificate, key };
        Ok(Self {
            modified_at: files.modified_at(),
            acceptor: files.acceptor()?,
            files,
        })
    }

    /// Files that cannot be used, as when only one of the two is renewed yet, leave the old ones in use.
    pub(super) fn acceptor(&mut self, log: &Log) -> TlsAcceptor {
        let modified_at = self.files.modified_at();
        if modified_at != self.modified_at {
            self.modified_at = modified_at;
            match self.files.acceptor() {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(error) => log(&format!(
                    "warning: the old certificate is still in use: {error:#}"
                )),
            }
        }
        self.acceptor.clone()
    }
}

impl Files {
    fn modified_at(&self) -> [Option<SystemTime>; 2] {
        [&self.certificate, &self.key].map(|path| path.metadata().ok()?.modified().ok())
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let no_chain = || {
            format!(
                "--tls-cert needs certificates in PEM, and {} gives none",
                self.certificate.display()
            )
        };
        let chain: Vec<_> = CertificateDer::pem_file_iter(&self.certificate)
            .and_then(Iterator::collect)
            .with_context(no_chain)?;
        ensure!(!chain.is_empty(), no_chain());
        let key = PrivateKeyDer::from_pem_file(&self.key).with_context(|| {
            format!(
                "--tls-key needs a private key in PEM, with no password, and {} gives none",
                self.key.display()
            )
        })?;
        let config = ServerConfig::builder_with_provider(crypto_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .context("--tls-key is not the key of the first certificate in --tls-cert")?;
        Ok(Arc::new(config).into())
    }
}
