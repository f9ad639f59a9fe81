//! A certificate and its key, from files that are read again when they change.
//!
//! New files serve the next handshake, and open connections go on. Files that cannot be used change nothing.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::model::{Code, Error, Result};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
/// The first byte that a client of TLS sends.
const HANDSHAKE_RECORD: u8 = 22;

pub struct PemFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// For the mutual TLS of a cluster: who must have signed each peer's certificate.
    pub ca: Option<PathBuf>,
}

/// What the files held at one moment.
#[derive(Clone, PartialEq)]
pub struct Pem {
    pub cert: Vec<u8>,
    pub key: Vec<u8>,
    pub ca: Option<Vec<u8>>,
}

struct Loaded {
    pem: Pem,
    acceptor: TlsAcceptor,
}

#[derive(Clone)]
pub struct Tls(Arc<Mutex<Loaded>>);

/// `Right` has a client that did not begin a handshake, with all that it sent still unread.
pub type Accepted = Either<TlsStream<TcpStream>, TcpStream>;

fn unusable(path: &Path, cause: impl Display, advice: &str) -> Error {
    Code::Unavailable.because(format!("{} cannot be used for TLS: {cause}. {advice}", path.display()))
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the clients of S3 and PostgreSQL bring it already"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// There is at least one.
fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    const ADVICE: &str = "Give a file of certificates in PEM.";
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let found = found.map_err(|error| unusable(path, error, ADVICE))?;
    if found.is_empty() {
        return Err(unusable(path, "it has no certificate", ADVICE));
    }
    Ok(found)
}

impl PemFiles {
    fn read(&self) -> Result<Pem> {
        let read = |path: &PathBuf| {
            std::fs::read(path).map_err(|error| unusable(path, error, "Give a file that this user may read."))
        };
        Ok(Pem {
            cert: read(&self.cert)?,
            key: read(&self.key)?,
            ca: self.ca.as_ref().map(read).transpose()?,
        })
    }

    fn load(&self, pem: Pem) -> Result<Loaded> {
        let chain = certificates(&self.cert, &pem.cert)?;
        let key = PrivateKeyDer::from_pem_slice(&pem.key)
            .map_err(|error| unusable(&self.key, error, "Give a private key in PEM, without a passphrase."))?;
        if let Err(error) = provider().key_provider.load_private_key(key.clone_key()) {
            let advice = "Give a key of RSA with 2048 to 4096 bits, of ECDSA with P-256 or P-384, or of Ed25519.";
            return Err(unusable(&self.key, error, advice));
        }
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(Error::internal)?;
        let builder = match self.ca.as_ref().zip(pem.ca.as_ref()) {
            None => builder.with_no_client_auth(),
            Some((path, ca)) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(path, ca)?);
                let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider())
                    .build()
                    .map_err(|error| unusable(path, error, "Give the certificate of the cluster's authority."))?;
                // Its peers would refuse it, and could tell this process little of why.
                if let Err(error) = verifier.verify_client_cert(&chain[0], &chain[1..], UnixTime::now()) {
                    let advice = format!("Have {} sign one for servers and clients alike.", path.display());
                    return Err(unusable(&self.cert, error, &advice));
                }
                builder.with_client_cert_verifier(verifier)
            }
        };
        let mut config = builder.with_single_cert(chain, key).map_err(|error| {
            let advice = format!("Put the certificate of the key {} first in it.", self.key.display());
            unusable(&self.cert, error, &advice)
        })?;
        if self.ca.is_some() {
            // The cluster speaks gRPC, whose clients insist on this.
            config.alpn_protocols = vec![b"h2".to_vec()];
        }
        Ok(Loaded {
            pem,
            acceptor: TlsAcceptor::from(Arc::new(config)),
        })
    }
}

impl Tls {
    /// Reads the files now, and watches them for as long as the process lives.
    pub fn watch(files: PemFiles) -> Result<Self> {
        let tls = Self(Arc::new(Mutex::new(files.load(files.read()?)?)));
        let watched = tls.clone();
        std::thread::Builder::new().spawn(move || watched.keep_reloading(&files))?;
        Ok(tls)
    }

    /// It compares contents, since a renewal may swap a link, or keep a file's time.
    fn keep_reloading(&self, files: &PemFiles) {
        let mut seen = Some(self.pem());
        loop {
            std::thread::sleep(RELOAD_INTERVAL);
            let read = files.read();
            if read.as_ref().ok() == seen.as_ref() {
                continue;
            }
            seen = read.as_ref().ok().cloned();
            match read.and_then(|pem| files.load(pem)) {
                Ok(loaded) => {
                    *self.0.lock() = loaded;
                    tracing::info!(file = %files.cert.display(), "the new certificate is in use");
                }
                Err(error) => tracing::warn!(%error, "the old certificate stays in use"),
            }
        }
    }

    /// The files that are in use.
    pub fn pem(&self) -> Pem {
        self.0.lock().pem.clone()
    }

    /// It waits for as long as the client takes.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<Accepted> {
        let mut first = [0_u8];
        if stream.peek(&mut first).await? == 0 || first[0] != HANDSHAKE_RECORD {
            return Ok(Either::Right(stream));
        }
        let acceptor = self.0.lock().acceptor.clone();
        Ok(Either::Left(acceptor.accept(stream).await?))
    }
}
