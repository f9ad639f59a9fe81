//! How the cluster's processes call each other. Ballista gives each call an `http://` address, which its hooks may change.

use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::EndpointOverrideFn;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::runtime::tls::Tls;

/// How long one process waits for another to take a connection, or to answer a ping.
const PEER_TIMEOUT: Duration = Duration::from_secs(20);

/// The same host and port, with mutual TLS. An endpoint's scheme cannot be changed, so this has none of its settings.
pub fn secured(endpoint: &Endpoint, tls: &Tls) -> Result<Endpoint, tonic::transport::Error> {
    let pem = tls.pem();
    let config = ClientTlsConfig::new()
        .ca_certificates(pem.ca.map(Certificate::from_pem))
        .identity(Identity::from_pem(pem.cert, pem.key))
        .timeout(PEER_TIMEOUT);
    let authority = endpoint.uri().authority().map_or("", |authority| authority.as_str());
    Endpoint::from_shared(format!("https://{authority}"))?.tls_config(config)
}

/// For the calls between the scheduler and its executors.
pub fn control(tls: Tls) -> EndpointOverrideFn {
    Arc::new(move |endpoint: Endpoint| {
        let defaults = GrpcClientConfig::default();
        Ok(create_grpc_client_endpoint(secured(&endpoint, &tls)?, Some(&defaults))?)
    })
}

/// For fetching an executor's rows. Without these timeouts, Ballista waits for ever for one that is cut off.
pub fn shuffle(tls: Option<Tls>) -> EndpointOverrideFn {
    Arc::new(move |mut endpoint: Endpoint| {
        if let Some(tls) = &tls {
            let defaults = GrpcClientConfig::default();
            endpoint = secured(&endpoint, tls)?
                .initial_connection_window_size(Some(defaults.initial_connection_window_size))
                .initial_stream_window_size(Some(defaults.initial_stream_window_size));
        }
        let endpoint = endpoint.connect_timeout(PEER_TIMEOUT).keep_alive_timeout(PEER_TIMEOUT);
        Ok(endpoint.http2_keep_alive_interval(PEER_TIMEOUT))
    })
}
