//! Serves a simulated BMC over TCP and TLS.

use std::net::SocketAddr;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use super::bmc::Server;

/// The socket of one BMC.
pub struct Listener(TcpListener);

/// Closes the socket and its connections when dropped.
pub type Serving = JoinSet<()>;

impl Listener {
    pub async fn bind(address: SocketAddr) -> Self {
        let listener = TcpListener::bind(address).await;
        Self(listener.unwrap_or_else(|error| panic!("cannot bind a BMC to {address}: {error}")))
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn serve(self, bmc: Server) -> Serving {
        let mut serving = JoinSet::new();
        serving.spawn(accept(self.0, bmc));
        serving
    }
}

async fn accept(listener: TcpListener, bmc: Server) {
    // Dropping the set closes the open connections with the listener.
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(Duration::from_millis(10)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let bmc = bmc.clone();
        connections.spawn(async move {
            let _open = bmc.accept();
            tokio::select! {
                () = shake_hands_and_serve(stream, peer, &bmc) => {}
                () = bmc.hang_up() => {}
            }
        });
    }
}

async fn shake_hands_and_serve(stream: TcpStream, peer: SocketAddr, bmc: &Server) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = bmc.tls() else {
        return serve_connection(stream, peer, bmc).await;
    };
    bmc.delay_handshake().await;
    if let Ok(stream) = TlsAcceptor::from(tls).accept(stream).await {
        serve_connection(stream, peer, bmc).await;
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    bmc: &Server,
) {
    let service = service_fn(|request| bmc.handle(request, peer));
    // A client that leaves, or a fault that hangs up, ends the connection with an error.
    let _ = http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await;
}
