//! Mutual TLS in front of Ballista's ports.
//!
//! Ballista's servers bind their own sockets, and have no hook for TLS. So they listen on loopback, and this passes on
//! to them the connections of peers that have shown a certificate.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::either::Either;
use uuid::Uuid;

use crate::runtime::tls::Tls;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// After so long a silence, the kernel asks whether a peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const BUFFER_BYTES: usize = 64 << 10;

/// An executor tells the scheduler the ports that it has bound, so it must have the proxy's, on another address.
/// A random one of 127.0.0.0/8 leaves them free for the proxy and for other executors.
pub fn spare_loopback() -> IpAddr {
    let random = Uuid::new_v4().into_bytes();
    Ipv4Addr::new(127, random[0].max(1), random[1], 1).into()
}

/// The addresses that `ip` stands for. A socket on 0.0.0.0 itself would take its port on the spare address too.
pub fn addresses_of(ip: IpAddr) -> io::Result<BTreeSet<IpAddr>> {
    if !ip.is_unspecified() {
        return Ok(BTreeSet::from([ip]));
    }
    Ok(if_addrs::get_if_addrs()?
        .iter()
        .filter(|interface| !interface.is_link_local())
        .map(|interface| interface.ip())
        .filter(|own| own.is_ipv4() || ip.is_ipv6())
        .collect())
}

/// Listens for as long as the process lives.
pub async fn start(listen: SocketAddr, backend: SocketAddr, tls: Tls) -> io::Result<()> {
    debug_assert!(backend.ip().is_loopback());
    let listener = TcpListener::bind(listen).await?;
    tokio::spawn(accept_all(listener, backend, tls));
    Ok(())
}

async fn accept_all(listener: TcpListener, backend: SocketAddr, tls: Tls) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let tls = tls.clone();
                tokio::spawn(async move {
                    if let Err(error) = pass_on(stream, backend, tls).await {
                        tracing::warn!(%peer, %error, "a peer is refused");
                    }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "a connection could not be accepted");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn pass_on(stream: TcpStream, backend: SocketAddr, tls: Tls) -> io::Result<()> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    let silent = |_| io::Error::other("it made no TLS handshake; check that it has --cluster-cert");
    let accepted = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await;
    let mut peer = match accepted.map_err(silent)?? {
        Either::Left(peer) => peer,
        // The scheduler tries a new executor's port without TLS, and wants no answer, but no reset either.
        Either::Right(mut plain) => {
            let mut sink = tokio::io::sink();
            let drained = tokio::time::timeout(HANDSHAKE_TIMEOUT, tokio::io::copy(&mut plain, &mut sink)).await;
            return drained.map(drop).map_err(silent);
        }
    };
    let mut ballista = TcpStream::connect(backend).await?;
    ballista.set_nodelay(true)?;
    // Each end learns of a broken connection by itself.
    _ = tokio::io::copy_bidirectional_with_sizes(&mut peer, &mut ballista, BUFFER_BYTES, BUFFER_BYTES).await;
    Ok(())
}
