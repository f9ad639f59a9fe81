//! The flags that name certificates: those of HTTPS, and those by which a cluster's roles know each other.

use std::path::PathBuf;

use clap::Args;
use url::Url;

use crate::model::{Code, Result};
use crate::runtime::tls::{PemFiles, Tls};

#[derive(Args)]
pub struct Https {
    /// Serve HTTPS with this chain of certificates, in PEM; it is read again when it changes
    #[arg(long, env = "JOIND_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert
    #[arg(long, env = "JOIND_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(Args)]
pub struct ClusterTls {
    /// The certificate that this process shows to the cluster, in PEM; it is read again when it changes
    #[arg(long, env = "JOIND_CLUSTER_CERT", value_name = "FILE", requires_all = ["cluster_key", "cluster_ca"])]
    cluster_cert: Option<PathBuf>,
    /// The private key of --cluster-cert
    #[arg(long, env = "JOIND_CLUSTER_KEY", value_name = "FILE", requires = "cluster_cert")]
    cluster_key: Option<PathBuf>,
    /// The certificate of the authority that signs those of the cluster's processes
    #[arg(long, env = "JOIND_CLUSTER_CA", value_name = "FILE", requires = "cluster_cert")]
    cluster_ca: Option<PathBuf>,
}

fn watch(cert: Option<PathBuf>, key: Option<PathBuf>, ca: Option<PathBuf>) -> Result<Option<Tls>> {
    cert.zip(key)
        .map(|(cert, key)| Tls::watch(PemFiles { cert, key, ca }))
        .transpose()
}

impl Https {
    pub fn watch(&self) -> Result<Option<Tls>> {
        watch(self.tls_cert.clone(), self.tls_key.clone(), None)
    }
}

impl ClusterTls {
    pub fn watch(&self) -> Result<Option<Tls>> {
        watch(
            self.cluster_cert.clone(),
            self.cluster_key.clone(),
            self.cluster_ca.clone(),
        )
    }

    /// For a process that calls the scheduler, whose address must say whether that speaks TLS.
    pub fn watch_for(&self, scheduler: &Url) -> Result<Option<Tls>> {
        match (scheduler.scheme() == "https", self.cluster_cert.is_some()) {
            (true, false) => Err(Code::Unavailable.because(format!(
                "The scheduler at {scheduler} asks for a certificate. Add --cluster-cert, --cluster-key and --cluster-ca."
            ))),
            (false, true) => Err(Code::Unavailable.because(format!(
                "With --cluster-cert, the scheduler is not called at {scheduler}. Write https:// in that address."
            ))),
            _ => self.watch(),
        }
    }
}
